"""Tables that stay on disk, and are read a part at a time."""

import math
import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.alignment import warn_unless_aligned
from shrinkzoo.data.backends import as_numpy_backed
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.reading import parquet_path, read, reading
from shrinkzoo.errors import InputError, suggestion
from shrinkzoo.runtime.memory import blocks

if TYPE_CHECKING:
    from shrinkzoo.data.io.parquet.table import Batch

_RUN = 256  # neighbouring rows that are read together
_PIECE_BYTES = 2**27  # of a mapped array, read before its pages are given back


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


def on_disk(X: Any, y: Any, weights: Any, offset: Any) -> DiskTable | None:
    """The table, if X is a path or a memory-mapped matrix, and else None."""
    if isinstance(X, str | os.PathLike):
        return (Parquet if parquet_path(X) else File)(X, y, weights, offset)
    return Mapped(X, y, weights, offset) if isinstance(X, np.memmap) and X.ndim == 2 else None


class Mapped(Streamable):
    """A memory-mapped matrix, with arrays for the outcome and any weights and offset."""

    reads_in_order = False
    named = False
    _first = 0  # the position of its first row

    def __init__(self, X: np.memmap, *columns: Any) -> None:
        self.num_rows, self.num_columns = X.shape
        self._arrays: list[Any] = [
            X,
            *(
                x if x is None or np.isscalar(x) else np.asanyarray(as_numpy_backed(x))
                for x in columns
            ),
        ]
        for name, array in zip(Part._fields, self._arrays, strict=True):
            if np.ndim(array) and len(array) != len(X):
                raise InputError(f"X has {len(X):,} rows, but {name} has {len(array):,}.")
        if np.ndim(self._arrays[1]) == 0 or any(np.size(x) > len(X) for x in self._arrays[1:]):
            raise InputError("y, and any weights and offset, must each be one column.")
        warn_unless_aligned(dict(zip(Part._fields[1:], columns, strict=True)))

    def whole(self) -> Part:
        return Part(*self._arrays)

    def partitions(self, size: int) -> list[Self]:
        found = []
        for rows in blocks(self.num_rows, 1, size):
            found.append(copy(self))
            found[-1]._arrays = [x[rows] if np.ndim(x) else x for x in self._arrays]
            found[-1].num_rows = rows.stop - rows.start
            found[-1]._first = rows.start
        return found

    def parts(self, size: int, rng: np.random.Generator | None = None) -> Iterator[Part]:
        # The rows are dealt out as runs of neighbours, with the runs in random order.
        num_runs = math.ceil(self.num_rows / _RUN)
        starts = _ordering(num_runs, rng) * _RUN
        stops = np.minimum(starts + _RUN, self.num_rows)
        dealt = np.cumsum(stops - starts)  # by the end of each run
        for first in range(0, self.num_rows, size):
            places = np.arange(first, min(first + size, self.num_rows))
            runs = dealt.searchsorted(places, side="right")
            rows = stops[runs] - (dealt[runs] - places)
            yield self._take(np.sort(rows))

    def _take(self, rows: np.ndarray) -> Part:
        X, *columns = (_gather(x, rows) if np.ndim(x) else x for x in self._arrays)
        rows = self._first + rows
        frame = pd.DataFrame(X, rows, [f"x{place}" for place in range(X.shape[1])], copy=False)
        return Part(frame, *(pd.Series(x.ravel(), rows) if np.ndim(x) else x for x in columns))


def _gather(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, in pieces whose pages are given back, or they would count as our memory."""
    pieces = []
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    releases = isinstance(base, mmap.mmap) and getattr(array, "mode", "c") != "c"
    stretch = rows * array.strides[0] // _PIECE_BYTES
    for piece in np.split(rows, np.flatnonzero(np.diff(stretch)) + 1):
        pieces.append(np.asarray(array[piece]))
        if releases and hasattr(mmap, "MADV_DONTNEED"):
            base.madvise(mmap.MADV_DONTNEED)
    return np.concatenate(pieces)


@dataclass
class File(DiskTable):
    """Whatever `read_table` reads. The outcome, and any weights and offset, name its columns."""

    path: Any
    y: Any
    weights: Any = None
    offset: Any = None
    drop: Iterable[str] = ()

    def whole(self) -> Part:
        target = self.y if isinstance(self.y, str) else None
        frame = read(self.path, Dialect(target=target)).frame
        self._require_columns(list(frame.columns))
        return self._split(frame)

    def _require_columns(self, names: list[str]) -> None:
        optional = [name for name in (self.weights, self.offset) if name is not None]
        for name in (self.y, *optional, *self.drop):
            if not isinstance(name, str) or name not in names:
                advice = suggestion(name, names) if isinstance(name, str) else "Give its name."
                raise InputError(f"{self.path} has no column {str(name)[:60]!r}. {advice}")

    def _split(self, frame: pd.DataFrame) -> Part:
        names = (self.y, self.weights, self.offset)
        columns = (None if name is None else frame[name] for name in names)
        others = [*filter(None, names), *self.drop]
        return Part(frame.drop(columns=others, errors="ignore"), *columns)


@dataclass
class Parquet(File, Streamable):
    """A Parquet file, or a folder of them."""

    reads_in_order = True
    named = True

    def __post_init__(self) -> None:
        from shrinkzoo.data.io.parquet.table import ParquetTable

        self.path = Path(self.path).expanduser().absolute()
        with reading(self.path):
            self._table = ParquetTable(self.path)
        self._require_columns(self._table.names)
        self._names = [name for name in self._table.names if name not in self.drop]
        self.num_rows = self._table.num_rows
        self.num_columns = len(self._names)

    def tell(self) -> None:
        self._table.tell()

    def partitions(self, size: int) -> list[Self]:
        found = []
        with reading(self.path):
            tables = self._table.partitions(self._names, size)
        for table in tables:
            found.append(copy(self))
            found[-1]._table = table
            found[-1].num_rows = table.num_rows
        return found

    def parts(self, size: int, rng: np.random.Generator | None = None) -> Iterator[Part]:
        held = []
        count = 0
        for batch in self._batches(size, _ordering(self._table.num_groups, rng)):
            held.append(batch.slice(0, size - count))
            length = len(batch.rows)
            count += length
            if count >= size:
                yield self._part(held)
                count -= size
                held = [batch.slice(length - count, length)]
        if count:
            yield self._part(held)

    def _batches(self, size: int, groups: Iterable[int]) -> Iterator["Batch"]:
        with reading(self.path):
            yield from self._table.batches(self._names, size, groups)

    def _part(self, batches: list["Batch"]) -> Part:
        with reading(self.path):
            return self._split(self._table.frame_of(batches))


def _ordering(count: int, rng: np.random.Generator | None) -> np.ndarray:
    return np.arange(count) if rng is None else rng.permutation(count)
