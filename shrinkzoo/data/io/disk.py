"""Tables that stay on disk, and are read a part at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd


class Part(NamedTuple):
    """Rows of a table. Unless they are all of it, they are in pandas, indexed by position."""

    X: Any
    y: Any
    weights: Any
    offset: Any

    def take(self, rows: np.ndarray | list[int]) -> "Part":
        return Part(*(x.iloc[rows] if np.ndim(x) else x for x in self))

    @staticmethod
    def joined(parts: list["Part"]) -> "Part":
        return Part(*(pd.concat(x) if np.ndim(x[0]) else x[0] for x in zip(*parts, strict=True)))

    @property
    def counted(self) -> np.ndarray:
        """A mask of the rows that have an outcome, and a weight other than zero."""
        return np.asarray(self.y.notna() & (self.weights is None or self.weights != 0))


class DiskTable(ABC):
    @abstractmethod
    def whole(self) -> Part: ...


class Streamable(DiskTable):
    """A table whose size is known without reading it, and that can be read in parts."""

    num_rows: int
    num_columns: int
    reads_in_order: bool
    named: bool  # whether its columns have names

    @abstractmethod
    def parts(self, size: int, rng: np.random.Generator | None = None) -> Iterator[Part]:
        """Every row once, in parts of this size but for the last. In order, without an `rng`."""

    @abstractmethod
    def partitions(self, size: int) -> list[Self]:
        """Tables of about so many rows, each of which another process can read by itself.

        Their rows keep the positions that they have in this one.
        """

    def tell(self) -> None:
        """Give any notices about it."""
        return


def ordering(count: int, rng: np.random.Generator | None) -> np.ndarray:
    return np.arange(count) if rng is None else rng.permutation(count)
