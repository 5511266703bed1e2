"""Which rows of a table form which bag."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_column, as_matrix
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
        empty = frame.isna().all(axis=1).to_numpy() & (np.bincount(codes)[codes] == 1)
        rows = np.argsort(codes, kind="stable")
        return cls(pd.Index(ids, name="bag"), codes, rows[~empty[rows]])

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes[self.rows], minlength=len(self.ids))

    def canonical(self, frame: pd.DataFrame) -> Self:
        """Bags sorted by id and instances by value, so that the order of rows has no effect."""
        order = np.argsort([str(bag) for bag in self.ids], kind="stable")
        codes, values = np.argsort(order)[self.codes], as_matrix(frame.iloc[self.rows])
        rows = self.rows[np.lexsort([*values.T, codes[self.rows]])]
        return type(self)(self.ids[order], codes, rows)

    def per_bag(self, column: pd.Series, name: str) -> pd.Series:
        """The one value that all rows of each bag have."""
        first = column.iloc[np.unique(self.codes, return_index=True)[1]]
        mixed = np.unique(self.codes[column.to_numpy() != first.to_numpy()[self.codes]])
        if len(mixed):
            values = listing(map(repr, column[self.codes == mixed[0]].drop_duplicates().tolist()))
            others = f" So do {len(mixed) - 1:,} other bags." * (len(mixed) > 1)
            raise InputError(
                f"Bag {self.ids[mixed].tolist()[0]!r} has more than one value of {name}: {values}."
                f"{others} All rows of a bag must have the same."
            )
        return first.set_axis(self.ids)
