"""Tables that stay on disk, and are read a part at a time."""

import math
import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.errors import InputError, suggestion

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

_ROW = "__index_level_row__"  # no column that is read has such a name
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

    def plus(self, other: "Part") -> "Part":
        pairs = zip(self, other, strict=True)
        return Part(*(pd.concat([x, more]) if np.ndim(x) else x for x, more in pairs))

    @property
    def counted(self) -> np.ndarray:
        """A mask of the rows that have an outcome, and a weight other than zero."""
        return np.asarray(self.y.notna() & (self.weights is None or self.weights != 0))


class DiskTable(ABC):
    num_rows: int
    num_columns: int
    reads_in_order: bool
    named: bool  # whether its columns have names

    @abstractmethod
    def whole(self) -> Part: ...

    @abstractmethod
    def sample(self, size: int) -> Part:
        """So many rows, from all over the table."""

    @abstractmethod
    def parts(self, size: int, rng: np.random.Generator) -> Iterator[Part]:
        """Every row once, in parts of this size but for the last."""


def on_disk(X: Any, y: Any, weights: Any, offset: Any) -> DiskTable | None:
    """The table, if X is a path or a memory-mapped matrix, and else None."""
    if isinstance(X, str | os.PathLike):
        return Parquet(X, y, weights, offset)
    return Mapped(X, y, weights, offset) if isinstance(X, np.memmap) and X.ndim == 2 else None


class Mapped(DiskTable):
    """A memory-mapped matrix, with arrays for the outcome and any weights and offset."""

    reads_in_order = False
    named = False

    def __init__(self, X: np.memmap, *columns: Any) -> None:
        self.num_rows, self.num_columns = X.shape
        self._arrays: list[Any] = [
            X,
            *(x if x is None or np.isscalar(x) else np.asanyarray(x) for x in columns),
        ]
        for name, array in zip(Part._fields, self._arrays, strict=True):
            if np.ndim(array) and len(array) != len(X):
                raise InputError(f"X has {len(X):,} rows, but {name} has {len(array):,}.")
        if np.ndim(self._arrays[1]) == 0 or any(np.size(x) > len(X) for x in self._arrays[1:]):
            raise InputError("y, and any weights and offset, must each be one column.")

    def whole(self) -> Part:
        return Part(*self._arrays)

    def sample(self, size: int) -> Part:
        return self._take(_spread(self.num_rows, size))

    def parts(self, size: int, rng: np.random.Generator) -> Iterator[Part]:
        # The rows are dealt out as runs of neighbours, with the runs in random order.
        num_runs = math.ceil(self.num_rows / _RUN)
        starts = rng.permutation(num_runs) * _RUN
        stops = np.minimum(starts + _RUN, self.num_rows)
        dealt = np.cumsum(stops - starts)  # by the end of each run
        for first in range(0, self.num_rows, size):
            places = np.arange(first, min(first + size, self.num_rows))
            runs = dealt.searchsorted(places, side="right")
            rows = stops[runs] - (dealt[runs] - places)
            yield self._take(np.sort(rows))

    def _take(self, rows: np.ndarray) -> Part:
        X, *columns = (_gather(x, rows) if np.ndim(x) else x for x in self._arrays)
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
class Parquet(DiskTable):
    """A Parquet file. The outcome, and any weights and offset, are names of its columns."""

    reads_in_order = True
    named = True
    path: Any
    y: Any
    weights: Any = None
    offset: Any = None
    drop: Iterable[str] = ()

    @cached_property
    def _file(self) -> "pq.ParquetFile":
        import pyarrow.parquet as pq

        try:
            return pq.ParquetFile(self.path, buffer_size=2**18, pre_buffer=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"As a path, X must be a Parquet file; read any other with read_table. {error}"
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        """Another process opens the file for itself."""
        return {name: value for name, value in vars(self).items() if name != "_file"}

    def __post_init__(self) -> None:
        self.path = Path(self.path).expanduser().absolute()
        names = [x for x in self._file.schema_arrow.names if not x.startswith("__index_level_")]
        optional = [name for name in (self.weights, self.offset) if name is not None]
        for name in (self.y, *optional, *self.drop):
            if not isinstance(name, str) or name not in names:
                advice = suggestion(name, names) if isinstance(name, str) else "Give its name."
                raise InputError(f"{self.path} has no column {str(name)[:60]!r}. {advice}")
        self._columns = [name for name in names if name not in self.drop]
        self.num_rows = self._file.metadata.num_rows
        self.num_columns = len(self._columns)
        if not self.num_rows:
            raise InputError(f"{self.path} has no rows.")

    def whole(self) -> Part:
        return self._part(self._file.read(self._columns).to_batches())

    def sample(self, size: int) -> Part:
        rows = _spread(self.num_rows, size)
        batches = []
        for batch in self._batches(size, range(self._file.num_row_groups)):
            start = batch[_ROW][0].as_py()
            first, last = rows.searchsorted([start, start + len(batch)])
            batches.append(batch.take(rows[first:last] - start))
        return self._part(batches)

    def parts(self, size: int, rng: np.random.Generator) -> Iterator[Part]:
        held = []
        count = 0
        for batch in self._batches(size, rng.permutation(self._file.num_row_groups)):
            held.append(batch[: size - count])
            count += len(batch)
            if count >= size:
                yield self._part(held)
                count -= size
                held = [batch[len(batch) - count :]]
        if count:
            yield self._part(held)

    def _batches(self, size: int, groups: Iterable[int]) -> Iterator["pa.RecordBatch"]:
        """These row groups in batches of at most `size`, with each row's position in `_ROW`."""
        import pyarrow as pa

        layout = self._file.metadata
        starts = np.cumsum(
            [0, *(layout.row_group(x).num_rows for x in range(layout.num_row_groups))]
        )
        for group in map(int, groups):
            start = starts[group]
            for batch in self._file.iter_batches(size, [group], self._columns, use_threads=False):
                yield batch.append_column(_ROW, pa.array(start + np.arange(len(batch))))
                start += len(batch)

    def _part(self, batches: list["pa.RecordBatch"]) -> Part:
        import pyarrow as pa

        frame: pd.DataFrame = pa.Table.from_batches(batches).to_pandas(ignore_metadata=True)
        if _ROW in frame:
            frame.index = pd.Index(frame.pop(_ROW).to_numpy())
        names = (self.y, self.weights, self.offset)
        columns = (None if name is None else frame[name] for name in names)
        return Part(frame.drop(columns=[name for name in names if name]), *columns)


def _spread(num_rows: int, size: int) -> np.ndarray:
    """Sorted positions of random rows: evenly spaced ones may keep step with a cycle."""
    return np.sort(np.random.default_rng(0).choice(num_rows, size, replace=False, shuffle=False))
