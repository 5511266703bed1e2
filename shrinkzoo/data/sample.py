"""A user's X, y, bags and weights, checked and lined up."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from shrinkzoo.choices import among
from shrinkzoo.data.bags import Grouping
from shrinkzoo.data.checks import as_column, as_offset, as_row_weights, as_table, find_gaps
from shrinkzoo.data.design.column_types import Survey, survey
from shrinkzoo.data.design.terms import count_gaps
from shrinkzoo.errors import InputError


class Sample(NamedTuple):
    table: pd.DataFrame  # a row per instance, bag after bag, if there are bags
    y: pd.Series  # per row or bag
    weights: np.ndarray  # likewise
    offset: np.ndarray | None  # likewise
    survey: Survey
    strict: bool  # whether a gap in X is an error
    notices: list[str]
    grouping: Grouping | None = None
    bag_column: str | None = None

    @classmethod
    def of(
        cls, X: Any, y: Any, bags: Any, weights: Any, offset: Any, formula: Any, missing: Any
    ) -> Self:
        table, missing = as_table(X), among("missing", missing, ("impute", "drop", "error"))
        y = as_column(y, "y", X, len(table), gaps=True)
        grouping = None if bags is None else Grouping.of(bags, X, table)
        ids = [] if grouping is None else grouping.copies_in(table)  # they often give y away
        notices = [f"Set aside {name!r}, which holds the bag ids." for name in ids]
        y = grouping.filled(y) if grouping else y
        keep, others = y.notna().to_numpy(), table.drop(columns=ids)
        if not keep.any():
            raise InputError("y is missing in every row.")
        if not keep.all():
            notices.append(f"Dropped the rows without a y: {np.sum(~keep):,} of {len(keep):,}.")
        found = survey(others if keep.all() else others[keep], formula, y.name)
        notices += found.notices
        if missing == "drop":
            keep = _complete(others, list(found.kinds), keep, grouping, notices)

        weights = as_row_weights(weights, X, keep)
        shift, strict = as_offset(offset, X, keep), missing == "error"
        if not keep.all():
            table, others, y = table[keep], others[keep], y[keep].infer_objects()
        if grouping is None:
            return cls(table, y, weights, shift, found, strict, notices)
        grouping = Grouping.of(grouping.ids[grouping.codes[keep]], None, others)
        if not weights[grouping.rows].any():
            raise InputError("There is nothing to fit: every bag is empty.")
        grouping, name = grouping.canonical(others), getattr(bags, "name", None)
        return cls(
            table.iloc[grouping.rows],
            grouping.per_bag(y, "y"),
            grouping.per_bag(pd.Series(weights), "weights").to_numpy(),
            None if shift is None else grouping.per_bag(pd.Series(shift), "offset").to_numpy(),
            found,
            strict,
            notices,
            grouping,
            next(iter(ids), None) if name is None else str(name),
        )

    @property
    def table_weights(self) -> np.ndarray:
        return np.repeat(self.weights, self.grouping.sizes) if self.grouping else self.weights


def _complete(
    table: pd.DataFrame,
    used: list[str],
    keep: np.ndarray,
    grouping: Grouping | None,
    notices: list[str],
) -> np.ndarray:
    """Of the rows in `keep`, those with no gap in a column that is used."""
    gaps = find_gaps(table[used]) & keep[:, None]
    if grouping:  # the row of an empty bag has no gaps to speak of
        gaps[grouping.marks_empty(table)] = False
    if not (dropped := gaps.any(1)).any():
        return keep
    counts = count_gaps(used, gaps)
    if dropped.sum() == keep.sum():
        raise InputError(f"Every row has a gap: {counts}. Drop a column, or impute.")
    notices.append(f"Dropped the rows with gaps, {dropped.sum():,} of {len(keep):,}: {counts}.")
    return keep & ~dropped
