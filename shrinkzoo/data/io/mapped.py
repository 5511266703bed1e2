"""A memory-mapped matrix as a table on disk."""

import math
import mmap
from collections.abc import Iterator
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.alignment import warn_unless_aligned
from shrinkzoo.data.backends import as_numpy_backed
from shrinkzoo.data.io.disk import Part, Streamable, ordering
from shrinkzoo.errors import InputError
from shrinkzoo.runtime.memory import blocks

_RUN = 256  # neighbouring rows that are read together
_PIECE_BYTES = 2**27  # of a mapped array, read before its pages are given back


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
        starts = ordering(num_runs, rng) * _RUN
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
