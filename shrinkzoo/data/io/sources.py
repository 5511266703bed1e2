"""A file or a folder as a table on disk."""

import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.disk import DiskTable, Part, Streamable, ordering
from shrinkzoo.data.io.mapped import Mapped
from shrinkzoo.data.io.reading import parquet_path, read, reading
from shrinkzoo.errors import InputError, TooLargeError, suggestion
from shrinkzoo.runtime.progress import notify

if TYPE_CHECKING:
    from shrinkzoo.data.io.parquet.table import Batch


def on_disk(X: Any, y: Any, weights: Any, offset: Any) -> DiskTable | None:
    """The table, if X is a path or a memory-mapped matrix, and else None."""
    if isinstance(X, str | os.PathLike):
        return (Parquet if parquet_path(X) else File)(X, y, weights, offset)
    return Mapped(X, y, weights, offset) if isinstance(X, np.memmap) and X.ndim == 2 else None


@dataclass
class File(DiskTable):
    """Whatever `read_table` reads. The outcome, and any weights and offset, name its columns."""

    path: Any
    y: Any
    weights: Any = None
    offset: Any = None
    drop: Iterable[str] = ()

    def whole(self) -> Part:
        frame = read(self.path, self.dialect).frame
        self.require_columns(list(frame.columns))
        return self._split(frame)

    @property
    def dialect(self) -> Dialect:
        return Dialect(target=self.y if isinstance(self.y, str) else None)

    def require_columns(self, names: list[str]) -> None:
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
        self.require_columns(self._table.names)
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
        for batch in self._batches(size, ordering(self._table.num_groups, rng)):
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


@dataclass
class _Loaded(DiskTable):
    part: Part

    def whole(self) -> Part:
        return self.part


def opened(table: DiskTable) -> DiskTable:
    """Streamable, or else in memory. Only reading a text file shows which it can be."""
    if not isinstance(table, File) or isinstance(table, Streamable):
        return table
    try:
        return _Loaded(table.whole())
    except TooLargeError as error:
        refusal = TooLargeError(*error.args)  # without the frames that hold what was read
    copy_on_disk = spooled(table, table.dialect)
    if copy_on_disk is None:
        raise refusal
    return copy_on_disk


def spooled(file: File, dialect: Dialect) -> Parquet | None:
    """A temporary copy that can be streamed, if the file is delimited text."""
    from shrinkzoo.data.io import spooling

    source = Path(file.path).expanduser()
    with reading(source):
        if not spooling.is_delimited(source, dialect):
            return None
        pieces = spooling.pieces_of(source, dialect)
        first = next(pieces)
    file.require_columns(list(first.columns))
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(TemporaryDirectory(prefix="shrinkzoo-"))
        notify(f"{source} has no room in memory, so it is copied to {folder} as Parquet.")
        with reading(source):
            spooling.write_pieces(chain([first], pieces), Path(folder, source.name))
        table = Parquet(Path(folder, source.name), file.y, file.weights, file.offset, file.drop)
        weakref.finalize(table, cleanup.pop_all().close)
    return table
