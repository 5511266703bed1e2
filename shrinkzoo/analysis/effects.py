"""The mean prediction over the training rows, with one column set to a value."""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.design.group_terms import GroupTerm
from shrinkzoo.data.design.intervention import Intervention
from shrinkzoo.data.design.sources import TrainingTable
from shrinkzoo.errors import InputError, positive, suggestion
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.design import DenseDesign, Membership
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.progress import notify

type Value = float | str

GRID = 21  # values, for a column that has more
_MOST_SUBGROUPS = 50  # of a column of numbers


class Subgroups(NamedTuple):
    levels: list[Any]  # [None] if the rows are not split
    shares: sparse.csc_array  # (levels, rows); each level's sum to one


class Scenarios:
    """Some training rows, in which one column can be changed."""

    def __init__(self, setup: Setup, rows: Rows, column: object) -> None:
        self.setup = setup
        self.rows = replace(rows, inputs=rows.inputs.unpadded())
        sources = [] if rows.sources is None else rows.sources.T
        self._table = TrainingTable(
            setup.features,
            setup.recipes,
            self.rows.inputs.columns,
            dict(zip(setup.source_columns, sources, strict=True)),
        )
        self.column = _used(setup, column)
        if self.column in setup.label_columns:
            raise InputError(
                f"{self.column!r} is a grouping factor. See group_effects(), or give it as by."
            )
        size = self.rows.inputs.shape[0]
        self.intervention = Intervention(setup.features, self._table, self.column, size)

    @property
    def observed(self) -> pd.Series:
        return self._table.column(self.column).dropna()

    @property
    def levels(self) -> list[str] | None:
        """None if the column is used as numbers alone."""
        readers = (x for x in self.setup.recipes if self.column in x.categories)
        return next((recipe.categories[self.column].levels for recipe in readers), None)

    def default_values(self) -> list[Value]:
        """Every level or distinct number, or else an even grid over the observed range."""
        if self.levels:
            return list(self.levels)
        distinct = np.unique(self.observed)
        return list(distinct if len(distinct) <= GRID else np.linspace(*distinct[[0, -1]], GRID))

    def checked(self, value: object) -> Value:
        """A number, or a level as the fit spells it."""
        if self.levels:
            recipe = next(x for x in self.setup.recipes if self.column in x.categories)
            given = pd.Series([value if np.ndim(value) == 0 else repr(value)])
            (place,) = recipe.categories[self.column].places(given, warn=False)
            if place < 0:
                advice = suggestion(value, self.levels)
                raise InputError(f"{value!r} is not a level of {self.column!r}. {advice}")
            return self.levels[place]
        if not (isinstance(value, Real | np.bool_) and abs(float(value)) < 1e100):
            raise InputError(f"{self.column!r} holds numbers, so it cannot be set to {value!r}.")
        return float(value)

    def notify_of_extrapolation(self, values: list[Value]) -> None:
        if self.levels or not self._table.has(self.column):
            return
        low, high = self.observed.agg(["min", "max"])
        if not all(low <= value <= high for value in values):
            notify(
                f"The observed {self.column!r} runs from {low:g} to {high:g}, so predictions "
                "outside that range are extrapolated."
            )

    def subgroups(self, by: object = None) -> Subgroups:
        """Rows in which `by` is missing belong to none."""
        codes, levels = np.zeros(len(self.rows), int), [None]
        if by is not None:
            codes, levels = pd.factorize(self._splitting(_used(self.setup, by)), sort=True)
        known = np.flatnonzero(codes >= 0)
        weights = self.rows.weights[known]
        shares = weights / np.bincount(codes[known], weights)[codes[known]]
        shape = len(levels), len(codes)
        return Subgroups(list(levels), sparse.csc_array((shares, (codes[known], known)), shape))

    def at(self, value: Value) -> Rows:
        """With no response, so that a binomial prediction is for one trial."""
        inputs = self.rows.inputs
        matrix = np.array(inputs.to_dense())
        matrix[:, self.intervention.places] = self.intervention.encode(value)
        if isinstance(inputs, Bags):
            return Rows(replace(inputs, instances=matrix), offset=self.rows.offset)
        pairs = zip(self.setup.group_terms.values(), inputs.memberships, strict=True)
        memberships = tuple(
            self._membership(term, value) if self.column in term.columns else membership
            for term, membership in pairs
        )
        return Rows(DenseDesign(matrix, memberships), offset=self.rows.offset)

    def averaged(self, predictive: Predictive, value: Value, subgroups: Subgroups) -> np.ndarray:
        """Draws of the mean prediction, as (draws, subgroups, labels)."""
        total = 0.0
        start = 0
        for block in predictive.blocks(predictive.likelihood.regression, self.at(value)):
            shares = subgroups.shares[:, start : start + len(block)]
            total = total + shares @ block.reshape(len(block), -1)
            start += len(block)
        return np.reshape(total, (len(subgroups.levels), predictive.num_draws, -1)).swapaxes(0, 1)

    def _membership(self, term: GroupTerm, value: Value) -> Membership:
        others = {name: self._column(name) for name in term.columns if name != self.column}
        table = pd.DataFrame(others, pd.RangeIndex(len(self.rows)))
        return Membership(*term.encode(table.assign(**{self.column: value})))

    def _column(self, name: str) -> pd.Series:
        """A predictor's column, or a grouping factor."""
        if name not in self.setup.label_columns:
            return self._table.column(name)
        pairs = zip(self.setup.group_terms.values(), self.rows.inputs.memberships, strict=True)
        term, membership = next(pair for pair in pairs if name in pair[0].factors)
        return term.factor(name, membership.groups)

    def _splitting(self, by: str) -> pd.Series:
        if self.setup.model.bagged:
            raise InputError("A prediction is for a whole bag, so it cannot be split by a column.")
        column = self._column(by)
        if column.dtype.kind == "f" and column.nunique() > _MOST_SUBGROUPS:
            raise InputError(
                f"by makes a subgroup of each distinct value, and {by!r} has {column.nunique():,}. "
                "Give a categorical column, or one with few values."
            )
        return column


def effects(
    result: FitResult, column: object, values: Any, by: object, prob: float
) -> pd.DataFrame:
    prob = positive("prob", prob, below=1)
    scenarios = Scenarios(result.setup, result.rows.counted(), column)
    if values is None:
        values = scenarios.default_values()
    else:
        listed = [values] if np.ndim(np.array(values, object)) == 0 else list(values)
        values = [scenarios.checked(value) for value in listed]
        if not values:
            raise InputError("values must list at least one value.")
        scenarios.notify_of_extrapolation(values)
    table = curve(scenarios, Predictive.of(result), values, by, prob)
    _notify_beyond_follow_up(result, table["mean"].max())
    return table


def curve(
    scenarios: Scenarios, predictive: Predictive, values: list[Value], by: object, prob: float
) -> pd.DataFrame:
    subgroups = scenarios.subgroups(by)
    draws = np.stack([scenarios.averaged(predictive, x, subgroups) for x in values], axis=-1)
    return _table(draws, _keys(scenarios.setup, by, subgroups) | {"value": values}, prob)


def contrast(
    result: FitResult, column: object, a: object, b: object, by: object, prob: float
) -> pd.DataFrame:
    prob = positive("prob", prob, below=1)
    scenarios = Scenarios(result.setup, result.rows.counted(), column)
    values = [scenarios.checked(a), scenarios.checked(b)]
    scenarios.notify_of_extrapolation(values)
    subgroups = scenarios.subgroups(by)
    predictive = Predictive.of(result)
    at_a, at_b = (scenarios.averaged(predictive, value, subgroups) for value in values)
    _notify_beyond_follow_up(result, max(at_a.mean(0).max(), at_b.mean(0).max()))
    return _table(at_b - at_a, _keys(result.setup, by, subgroups), prob)


def _used(setup: Setup, column: object) -> str:
    name = str(column)
    used = [*(x for recipe in setup.recipes for x in recipe.columns), *setup.label_columns]
    if name in used:
        return name
    if name in setup.features.columns:
        raise InputError(
            f"The model does not use {name!r}: the formula leaves it out, or it was set aside."
        )
    raise InputError(f"{column!r} is not a column of X. {suggestion(name, used)}")


def _keys(setup: Setup, by: object, subgroups: Subgroups) -> dict[str, list[Any]]:
    """What tells the table's rows apart, by the names of its columns."""
    keys = {}
    if by is not None:
        is_taken = by in ("label", "value", "mean", "sd", "lower", "upper")
        keys[f"({by})" if is_taken else str(by)] = subgroups.levels
    labels = setup.likelihood.regression_labels(setup.encoding)
    return keys | ({"label": labels} if len(labels) > 1 else {})


def _table(draws: np.ndarray, keys: dict[str, list[Any]], prob: float) -> pd.DataFrame:
    draws = draws.reshape(len(draws), -1)
    figures = np.full((4, draws.shape[1]), np.nan)
    figures[0] = draws.mean(0)
    if len(draws) > 1:
        figures[1] = draws.std(0, ddof=1)
        figures[2:] = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    table = pd.DataFrame(figures.T, columns=["mean", "sd", "lower", "upper"])
    if not keys:
        return table
    index = pd.MultiIndex.from_product(list(keys.values()), names=list(keys))
    return table.set_axis(index).reset_index()


def _notify_beyond_follow_up(result: FitResult, longest_mean: float) -> None:
    last = result.rows.counted().response["y"].max()
    if result.setup.likelihood.censored and longest_mean > last:
        notify(
            f"Some median times lie beyond the longest follow-up of {last:g}, so these means are "
            "extrapolated. survival() gives probabilities within the follow-up."
        )
