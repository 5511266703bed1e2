"""Which rows of a table form which bag."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_column, find_gaps, is_numeric
from shrinkzoo.errors import InputError, listing


@dataclass(frozen=True)
class Grouping:
    ids: pd.Index  # of the bags
    codes: np.ndarray  # each row's position in `ids`
    rows: np.ndarray  # those that are instances, one bag after another

    @classmethod
    def of(cls, bags: Any, X: Any, frame: pd.DataFrame) -> Self:
        """Bags in order of first appearance. One whose only row is wholly missing is empty."""
        if isinstance(bags, str):
            raise InputError(f"bags must hold a bag id for each row, as in bags=frame[{bags!r}].")
        codes, ids = pd.factorize(as_column(bags, "bags", X, len(frame)))
        every = cls(pd.Index(ids, name="bag"), codes, np.argsort(codes, kind="stable"))
        return replace(every, rows=every.rows[~every.marks_empty(frame)[every.rows]])

    def marks_empty(self, frame: pd.DataFrame) -> np.ndarray:
        """A mask of the rows that stand for an empty bag."""
        is_alone = np.bincount(self.codes)[self.codes] == 1
        return is_alone & find_gaps(frame).all(1)

    def copies_in(self, frame: pd.DataFrame) -> list[str]:
        """The columns that repeat the bag ids."""
        ids = self.ids[self.codes].astype(object)
        return [name for name in frame if ids.equals(pd.Index(frame[name], dtype=object))]

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes[self.rows], minlength=len(self.ids))

    def canonical(self, frame: pd.DataFrame) -> Self:
        """Bags sorted by id and instances by value, so that the order of rows has no effect."""
        order = np.argsort([str(bag) for bag in self.ids], kind="stable")
        codes = np.argsort(order)[self.codes]
        ranks = [
            pd.factorize(column if is_numeric(column) else column.astype(str), sort=True)[0]
            for _, column in frame.iloc[self.rows].items()
        ]
        rows = self.rows[np.lexsort([*ranks, codes[self.rows]])]
        return type(self)(self.ids[order], codes, rows)

    def filled(self, column: pd.Series) -> pd.Series:
        """The column with missing values filled from the same bag: one row may speak for all."""
        first_in_bag = column.groupby(self.codes).transform("first")
        return column.where(column.notna(), first_in_bag.array)

    def per_bag(self, column: pd.Series, name: str) -> pd.Series:
        """The one value that all rows of each bag have."""
        _, firsts = np.unique(self.codes, return_index=True)
        values, _ = pd.factorize(column)
        mixed = np.unique(self.codes[values != values[firsts][self.codes]])
        if len(mixed):
            shown = listing(map(repr, column[self.codes == mixed[0]].drop_duplicates().tolist()))
            others = f" So do {len(mixed) - 1:,} other bags." if len(mixed) > 1 else ""
            raise InputError(
                f"Bag {self.ids[mixed].tolist()[0]!r} has more than one value of {name}: {shown}."
                f"{others} All rows of a bag must have the same."
            )
        return column.iloc[firsts].set_axis(self.ids)
