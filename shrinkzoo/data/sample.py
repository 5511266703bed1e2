"""A user's X, y, bags and weights, checked and lined up."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.bags import Grouping
from shrinkzoo.data.checks import as_column, as_offset, as_row_weights, as_table
from shrinkzoo.errors import InputError


class Sample(NamedTuple):
    table: pd.DataFrame  # a row per instance, bag after bag, if there are bags
    y: pd.Series  # per row or bag
    weights: np.ndarray  # likewise
    offset: np.ndarray | None  # likewise
    grouping: Grouping | None = None
    bag_column: str | None = None
    id_columns: tuple[str, ...] = ()  # those of X that repeat the bag ids, and are made constant

    @classmethod
    def of(cls, X: Any, y: Any, bags: Any, weights: Any, offset: Any) -> Self:
        table = as_table(X)
        y, weights = as_column(y, "y", X, len(table)), as_row_weights(weights, X, len(table))
        shift = as_offset(offset, X, len(table))
        if bags is None:
            return cls(table, y, weights, shift)
        copies = tuple(name for name in table if np.array_equal(table[name], np.ravel(bags)))
        name = getattr(bags, "name", None)
        name = next(iter(copies), None) if name is None else str(name)
        grouping = Grouping.of(bags, X, table.drop(columns=list(copies)))
        table = table.assign(**dict.fromkeys(copies, 0))  # ids often give the label away
        if not weights[grouping.rows].any():
            raise InputError("There is nothing to fit: every bag is empty.")
        grouping = grouping.canonical(table)
        y, weights = (
            grouping.per_bag(y, "y"),
            grouping.per_bag(pd.Series(weights), "weights").to_numpy(),
        )
        shift = None if shift is None else grouping.per_bag(pd.Series(shift), "offset").to_numpy()
        return cls(table.iloc[grouping.rows], y, weights, shift, grouping, name, copies)

    @property
    def table_weights(self) -> np.ndarray:
        return np.repeat(self.weights, self.grouping.sizes) if self.grouping else self.weights
