"""A user's training rows, checked and lined up."""

from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from shrinkzoo.choices import among
from shrinkzoo.data.bags import Grouping
from shrinkzoo.data.checks import as_column, as_offset, as_row_weights, as_table, find_gaps, refuse
from shrinkzoo.data.design.bars import mentions
from shrinkzoo.data.design.column_types import Survey, survey
from shrinkzoo.data.design.terms import count_missing
from shrinkzoo.data.observations import Observations
from shrinkzoo.errors import InputError

_GLANCE = 100  # rows, on which nearly every column is seen to differ from the events


class Sample(NamedTuple):
    table: pd.DataFrame  # a row per instance, bag after bag, if there are bags
    response: dict[str, pd.Series]  # per row or bag
    weights: np.ndarray  # likewise
    offset: np.ndarray | None  # likewise
    survey: Survey
    strict: bool  # whether a missing value in X is an error
    notices: list[str]
    grouping: Grouping | None = None
    bag_column: str | None = None
    kept: np.ndarray | None = None  # a mask of the given rows

    @classmethod
    def of(cls, given: Observations, formula: str | None, missing: str) -> Self:
        table = as_table(given.X)
        missing = among("missing", missing, ("impute", "drop", "error"))
        grouping = None if given.bags is None else Grouping.of(given.bags, given.X, table)
        response = response_columns(given, len(table), grouping)
        ids = grouping.copies_in(table) if grouping else []  # they often give the outcome away
        notices = [f"Set aside {name!r}, which holds the bag ids." for name in ids]
        copies = {} if grouping else _copies_of_response(table, response, formula)
        notices += [f"Set aside {name!r}, which holds the {held}." for name, held in copies.items()]
        others = table.drop(columns=[*ids, *copies])

        keep = has_response(response)
        if not keep.all():
            notices.append(
                f"Dropped the rows with a missing outcome: {np.sum(~keep):,} of {len(keep):,}."
            )
        found = survey(others if keep.all() else others[keep], formula, response["y"].name)
        notices += found.notices
        keep = _with_groups(others, found, keep, missing == "error", notices)
        if missing == "drop":
            keep = _complete(others, _used_columns(others, found), keep, grouping, notices)

        weights = as_row_weights(given.weights, given.X, keep)
        offset = as_offset(given.offset, given.X, keep)
        if not keep.all():
            table = table[keep]
            others = others[keep]
            response = {name: column[keep].infer_objects() for name, column in response.items()}
        sample = cls(
            table, response, weights, offset, found, missing == "error", notices, kept=keep
        )
        if grouping is None:
            return sample

        grouping = Grouping.of(grouping.ids[grouping.codes[keep]], None, others)
        if not weights[grouping.rows].any():
            raise InputError("There is nothing to fit: every bag is empty.")
        name = getattr(given.bags, "name", None)
        bag_column = next(iter(ids), None) if name is None else str(name)
        return sample.by_bag(grouping.canonical(others))._replace(bag_column=bag_column)

    @property
    def outcome(self) -> str | None:
        """Its name, if it has one."""
        name = self.response["y"].name
        return name if isinstance(name, str) and name else None

    def by_bag(self, grouping: Grouping) -> Self:
        return self._replace(
            table=self.table.iloc[grouping.rows],
            response={name: grouping.per_bag(x, name) for name, x in self.response.items()},
            weights=numbers_per_bag(grouping, self.weights, "weights"),
            offset=None
            if self.offset is None
            else numbers_per_bag(grouping, self.offset, "offset"),
            grouping=grouping,
        )

    def table_weights(self, multiplicity: np.ndarray | float) -> np.ndarray:
        """Given how many observations each row or bag stands for.

        A bag's instances share its weight, or a few large bags would set every centre and scale.
        """
        weights = self.weights * multiplicity
        if not weights.any():
            raise InputError("There is nothing to fit: no row has any trials.")
        if self.grouping is None:
            return weights
        sizes = self.grouping.sizes
        return np.repeat(weights * sizes.mean() / sizes.clip(1), sizes)


def response_columns(
    given: Observations, num_rows: int, grouping: Grouping | None
) -> dict[str, pd.Series]:
    """With a value, or a missing one, for each row of X."""
    columns = {}
    for name, values in given.response.items():
        if name != "y" and isinstance(values, str):
            raise InputError(
                f"{name} must hold a number for each row, as in {name}=frame[{values!r}]."
            )
        is_one_for_all = name != "y" and isinstance(values, Real)
        values = np.full(num_rows, values) if is_one_for_all else values
        columns[name] = as_column(values, name, given.X, num_rows, allow_missing=True)
    return {name: grouping.filled(x) for name, x in columns.items()} if grouping else columns


def has_response(columns: dict[str, pd.Series]) -> np.ndarray:
    """Which rows have all of it. At least one must."""
    known = np.logical_and.reduce([column.notna().to_numpy() for column in columns.values()])
    if not known.any():
        raise InputError(f"{' or '.join(columns)} is missing in every row.")
    return known


def numbers_per_bag(grouping: Grouping, values: np.ndarray, name: str) -> np.ndarray:
    return grouping.per_bag(pd.Series(values), name).to_numpy()


def _copies_of_response(
    table: pd.DataFrame, response: dict[str, pd.Series], formula: str | None
) -> dict[str, str]:
    """The columns that hold the events or the trials, and which, unless the formula names them."""
    copies: dict[str, str] = {}
    if "events" in response:
        copies |= dict.fromkeys(_recodings(table, response["events"]), "events")
    if "trials" in response:
        trials = response["trials"]
        name = str(trials.name)
        if name in table and table[name].set_axis(trials.index).equals(trials):
            copies[name] = "trials"
    written = formula if isinstance(formula, str) else ""  # `survey` refuses any other
    return {name: held for name, held in copies.items() if not mentions(written, name)}


def _recodings(table: pd.DataFrame, events: pd.Series) -> list[str]:
    """The columns with one value for the events and another for the censored times."""
    rows = np.flatnonzero(events.notna())
    if events.nunique() != 2:
        return []

    def matches(column: pd.Series, rows: np.ndarray) -> bool:
        return np.array_equal(*(pd.factorize(x.array[rows])[0] for x in (column, events)))

    return [name for name, x in table.items() if matches(x, rows[:_GLANCE]) and matches(x, rows)]


def _used_columns(table: pd.DataFrame, found: Survey) -> list[str]:
    """With those of any group-level slopes."""
    bars = found.formula.bars if found.formula else []
    slopes = (name for bar in bars for name in survey(table, bar.effects, others=False).kinds)
    return list(dict.fromkeys([*found.kinds, *slopes]))


def _with_groups(
    table: pd.DataFrame, found: Survey, keep: np.ndarray, strict: bool, notices: list[str]
) -> np.ndarray:
    """Of the rows in `keep`, those whose groups are known. A group cannot be imputed."""
    for name in found.formula.grouping_columns if found.formula else ():
        lacking = find_gaps(table[[name]])[:, 0] & keep
        if strict or lacking.sum() == keep.sum():
            refuse(lacking, table.index, f"Column {name!r} has missing values")
        if lacking.any():
            notices.append(
                f"Dropped the rows with no group in {name!r}: {lacking.sum():,} of {len(keep):,}."
            )
        keep = keep & ~lacking
    return keep


def _complete(
    table: pd.DataFrame,
    used: list[str],
    keep: np.ndarray,
    grouping: Grouping | None,
    notices: list[str],
) -> np.ndarray:
    """Of the rows in `keep`, those with no missing value in a column that is used."""
    missing = find_gaps(table[used]) & keep[:, None]
    if grouping:  # the row that marks an empty bag lacks nothing
        missing[grouping.marks_empty(table)] = False
    dropped = missing.any(1)
    if not dropped.any():
        return keep
    counts = count_missing(used, missing)
    if dropped.sum() == keep.sum():
        raise InputError(f"Every row has a missing value: {counts}. Drop a column, or impute.")
    notices.append(
        f"Dropped the rows with missing values, {dropped.sum():,} of {len(keep):,}: {counts}."
    )
    return keep & ~dropped
