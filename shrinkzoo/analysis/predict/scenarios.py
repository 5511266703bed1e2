"""The training rows, with one column set to a value in all of them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.design.categories import Category
from shrinkzoo.data.design.group_terms import GroupTerm
from shrinkzoo.data.design.intervention import Intervention
from shrinkzoo.data.design.sources import TrainingTable
from shrinkzoo.data.spellings import TRUTHS
from shrinkzoo.errors import InputError, suggestion
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.design import DenseDesign, Design, Membership
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.progress import notify

type Value = float | str
type Prediction = Callable[[Mixture], Any]  # as `Likelihood.regression`

GRID = 21  # values, for a column that has more
_MOST_SUBGROUPS = 50  # of a column of numbers


class Subgroups(NamedTuple):
    by: str | None  # None if the rows are not split
    levels: list[Any]
    shares: sparse.csc_array  # (levels, rows); each level's sum to one


class Scenarios:
    """Some training rows, in which one column can be changed."""

    DISPLAY_DRAWS = 250

    @staticmethod
    def display_rows(setup: Setup) -> int:
        """How many a plot averages over. An image takes far longer to predict."""
        return 32 if setup.model.image else 256

    @classmethod
    def of(cls, result: FitResult, column: object) -> Self:
        return cls(result.setup, result.rows.counted(), column)

    def __init__(self, setup: Setup, rows: Rows, column: object) -> None:
        self.setup = setup
        self.rows = replace(rows, inputs=rows.inputs.unpadded())
        self._table = training_table(setup, self.rows)
        self.column = _used(setup, column)
        if self.column in setup.label_columns:
            raise InputError(
                f"{self.column!r} is a grouping factor. See group_effects(), or give it as by."
            )
        size = self.rows.inputs.shape[0]
        self.intervention = Intervention(setup.features, self._table, self.column, size)

    @property
    def has_observed(self) -> bool:
        return self._table.has(self.column)

    @property
    def observed(self) -> pd.Series:
        return self._table.column(self.column).dropna()

    @property
    def category(self) -> Category | None:
        """None if the column is used as numbers alone."""
        readers = (x for x in self.setup.recipes if self.column in x.categories)
        return next((recipe.categories[self.column] for recipe in readers), None)

    def sampled(self) -> "Scenarios":
        """With few enough rows for a quick picture. They are shuffled, as tables have cycles."""
        most = self.display_rows(self.setup)
        if len(self.rows) <= most:
            return self
        picked = np.random.default_rng(0).permutation(len(self.rows))[:most]
        return Scenarios(self.setup, self.rows.subset(picked), self.column)

    def values(self, given: Any = None) -> list[Value]:
        """Those that were given, checked; or else the defaults."""
        if given is None:
            return self._default_values()
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        values = [self._checked(value) for value in ([given] if is_one else given)]
        if not values:
            raise InputError("values must list at least one value.")
        self._notify_of_extrapolation(values)
        return values

    def _default_values(self) -> list[Value]:
        """Every level or distinct number, or else an even grid over the observed range."""
        if self.category:
            return list(self.category.levels)
        distinct = np.unique(self.observed)
        grid = np.linspace(distinct[0], distinct[-1], GRID)
        return list(distinct if len(distinct) <= GRID else grid)

    def _checked(self, value: Any) -> Value:
        """A number, or a level as the fit spells it."""
        category = self.category
        if category:
            given = pd.Series([value if np.ndim(value) == 0 else repr(value)])
            (place,) = category.places(given, warn=False)
            if place < 0:
                advice = suggestion(value, category.levels)
                raise InputError(f"{value!r} is not a level of {self.column!r}. {advice}")
            return category.levels[place]
        value = TRUTHS.get(value.lower(), value) if isinstance(value, str) else value
        with suppress(TypeError, ValueError):
            if np.ndim(value) == 0 and abs(float(value)) < 1e100:
                return float(value)
        raise InputError(f"{self.column!r} holds numbers, so it cannot be set to {value!r}.")

    def _notify_of_extrapolation(self, values: list[Value]) -> None:
        if self.category or not self.has_observed:
            return
        low, high = self.observed.agg(["min", "max"])
        if not all(low <= value <= high for value in values):
            notify(
                f"The observed {self.column!r} runs from {low:g} to {high:g}, so predictions "
                "outside that range are extrapolated."
            )

    def subgroups(self, by: object = None, coarse: bool = False) -> Subgroups:
        """Rows in which `by` is missing belong to none. If `coarse`, numbers are cut in two."""
        codes, levels = np.zeros(len(self.rows), int), [None]
        if by is not None:
            codes, levels = pd.factorize(self._splitting(_used(self.setup, by), coarse), sort=True)
        known = np.flatnonzero(codes >= 0)
        weights = self.rows.weights[known]
        shares = weights / np.bincount(codes[known], weights)[codes[known]]
        shape = len(levels), len(codes)
        matrix = sparse.csc_array((shares, (codes[known], known)), shape)
        return Subgroups(None if by is None else str(by), list(levels), matrix)

    def at(self, value: Value) -> Rows:
        """With no response, so that a binomial prediction is for one trial."""
        inputs = self.rows.inputs
        places = self.intervention.places
        columns = np.broadcast_to(self.intervention.encode(value), (inputs.shape[0], len(places)))
        if isinstance(inputs, Bags):
            matrix = DenseDesign(inputs.to_dense()).with_columns(places, columns).to_dense()
            return Rows(replace(inputs, instances=matrix), offset=self.rows.offset)
        assert isinstance(inputs, Design)
        design = inputs.with_columns(places, columns)
        if not inputs.memberships:
            return Rows(design, offset=self.rows.offset)
        pairs = zip(self.setup.group_terms.values(), inputs.memberships, strict=True)
        memberships = tuple(
            self._membership(term, value) if self.column in term.columns else membership
            for term, membership in pairs
        )
        return Rows(DenseDesign(design.to_dense(), memberships), offset=self.rows.offset)

    def averaged(
        self,
        predictive: Predictive,
        value: Value,
        subgroups: Subgroups,
        predict: Prediction | None = None,
    ) -> np.ndarray:
        """Draws of the mean prediction, as (draws, subgroups, labels)."""
        total = 0.0
        start = 0
        for block in predictive.blocks(predict or predictive.likelihood.regression, self.at(value)):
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

    def _splitting(self, by: str, coarse: bool) -> pd.Series:
        if self.setup.model.bagged:
            raise InputError("A prediction is for a whole bag, so it cannot be split by a column.")
        column = self._column(by)
        if coarse and column.dtype.kind == "f" and column.nunique() > 3:
            middle = min(column.median(), np.unique(column.dropna())[-2])
            halves = [f"up to {middle:.3g}", f"above {middle:.3g}"]
            return pd.cut(column, [-np.inf, middle, np.inf], labels=halves)
        if column.dtype.kind == "f" and column.nunique() > _MOST_SUBGROUPS:
            raise InputError(
                f"by makes a subgroup of each distinct value, and {by!r} has {column.nunique():,}. "
                "Give a categorical column, or one with few values."
            )
        return column


def training_table(setup: Setup, rows: Rows) -> TrainingTable:
    columns = [] if rows.sources is None else rows.sources.T
    sources = dict(zip(setup.source_columns, columns, strict=True))
    return TrainingTable(setup.features, setup.recipes, rows.inputs.columns, sources)


@once_per_result
def holds_its_table(result: FitResult) -> bool:
    """Whether any column can be varied over its observed values."""
    table = training_table(result.setup, result.rows)
    return all(table.has(name) for recipe in table.recipes for name in recipe.columns)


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
