"""A Parquet file or folder as one table, which reads the same whole and in batches."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import groupby, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkzoo.data.io.cells import Values
from shrinkzoo.data.io.columns import Table, distinct_names, is_unnamed
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.formats import decoding
from shrinkzoo.data.io.parquet.folder import open_folder
from shrinkzoo.data.io.parquet.member import KIND, Member, is_text
from shrinkzoo.data.io.parquet.schema import join_schemas, partial_columns
from shrinkzoo.data.io.typed import may_be_numbers, numbers_in_text, typed_table
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.memory import require_memory, require_room_for_table
from shrinkzoo.runtime.progress import notify

_BATCH_ROWS = 65_536
_TEXT_COPIES = 3


class Batch(NamedTuple):
    columns: pa.RecordBatch  # under the names that the files have
    rows: np.ndarray  # their positions in the table

    def take(self, places: np.ndarray) -> "Batch":
        return Batch(self.columns.take(places), self.rows[places])

    def slice(self, start: int, stop: int) -> "Batch":
        return Batch(self.columns[start:stop], self.rows[start:stop])


class _Group(NamedTuple):
    member: Member
    number: int  # among the row groups of its file
    start_in_file: int
    start: int  # the position of its first row in the table


class ParquetTable:
    """Only the metadata are read at first."""

    def __init__(self, source: Path | bytes) -> None:
        if isinstance(source, Path) and source.is_dir():
            members, keys, self._notices = open_folder(source)
        else:
            members = [Member.of(source, {})]
            keys = pa.schema([])
            self._notices = []
        self._members = [member for member in members if member.metadata.num_rows]
        if not self._members:
            raise InputError("It has no rows of data.")
        self._groups: list[_Group] = []
        self.num_rows = 0
        for member in self._members:
            first = self.num_rows
            for number, size in enumerate(member.group_sizes):
                self._groups.append(_Group(member, number, self.num_rows - first, self.num_rows))
                self.num_rows += size
        self.num_groups = len(self._groups)

        self._schema = join_schemas(self._members, keys)
        partial = listing(map(repr, partial_columns(self._members, self._schema)))
        if partial:
            self._notices.append(f"Some files lack {partial}, so their rows have missing values.")
        stored = self._schema.names
        self._name_of = dict(zip(stored, distinct_names(stored), strict=True))
        num_index = len(list(takewhile(is_unnamed, stored)))
        self.names = list(self._name_of.values())[num_index:]  # of the columns of data
        self._numbers: dict[tuple[str, ...], dict[str, Values]] = {}

    def tell(self) -> None:
        for notice in self._notices:
            notify(notice)

    def read(self, dialect: Dialect) -> Table:
        self.tell()
        pool = pa.default_memory_pool()  # holds on to freed memory, which NumPy cannot reuse
        frame = self._whole(self._schema)
        pool.release_unused()
        table = typed_table(frame, dialect)
        del frame
        pool.release_unused()
        return table

    def batches(self, names: list[str], size: int, groups: Iterable[int]) -> Iterator[Batch]:
        """These columns of these row groups, in batches of at most `size` rows."""
        return self._batches(self._select(names), size, groups)

    def frame_of(self, batches: list[Batch]) -> pd.DataFrame:
        """Their rows as `read` gives them by default, indexed by position."""
        rows = np.concatenate([batch.rows for batch in batches])
        frame = self._to_pandas([batch.columns for batch in batches], use_threads=False)
        frame = frame.rename(columns=self._name_of).set_axis(rows)
        names = tuple(frame.columns)
        for name, values in self._known_numbers(names).items():
            frame[name] = values[rows - self._groups[0].start]
        return frame

    def partitions(self, names: list[str], size: int) -> list["ParquetTable"]:
        """Runs of row groups within one file, for reading these columns. Each knows no other."""
        numbers = self._known_numbers(tuple(names))
        found = []
        for _, run in groupby(self._groups, lambda x: (id(x.member), x.start_in_file // size)):
            table = copy(self)
            table._groups = list(run)
            table._members = [table._groups[0].member]
            table.num_groups = len(table._groups)
            metadata = table._members[0].metadata
            table.num_rows = sum(metadata.row_group(x.number).num_rows for x in table._groups)
            rows = slice(table._groups[0].start, table._groups[0].start + table.num_rows)
            table._numbers = {tuple(names): {name: x[rows] for name, x in numbers.items()}}
            found += [table] * bool(table.num_rows)
        return found

    def _known_numbers(self, names: tuple[str, ...]) -> dict[str, Values]:
        if names not in self._numbers:
            self._numbers[names] = self._numbers_in_text(names)
        return self._numbers[names]

    def _numbers_in_text(self, names: Iterable[str]) -> dict[str, Values]:
        """Only a whole column shows whether it holds numbers, so any that may is read whole."""
        text = pa.schema([field for field in self._select(names) if is_text(field.type)])
        if not text:
            return {}
        numeric = set(text.names)
        for batch in self._batches(text, _BATCH_ROWS, range(self.num_groups)):
            frame = self._to_pandas([batch.columns])
            numeric = {name for name in numeric if may_be_numbers(frame[name])}
            if not numeric:
                return {}
        frame = self._whole(pa.schema([field for field in text if field.name in numeric]))
        return numbers_in_text(frame.rename(columns=self._name_of), Dialect())

    def _select(self, names: Iterable[str]) -> pa.Schema:
        wanted = set(names)
        return pa.schema([field for field in self._schema if self._name_of[field.name] in wanted])

    def _whole(self, schema: pa.Schema) -> pd.DataFrame:
        stated = sum(member.stated_bytes(set(schema.names)) for member in self._members)
        require_room_for_table(self.num_rows, len(schema), besides=stated, is_typed=True)
        batches = []
        text_bytes = 0
        for batch in self._coded_batches(schema, _BATCH_ROWS, range(self.num_groups)):
            text_bytes += _text_bytes(batch, schema)
            besides = _TEXT_COPIES * text_bytes
            require_room_for_table(self.num_rows, len(schema), besides=besides, is_typed=True)
            batches.append(_cast(batch, schema).columns)
        return self._to_pandas(batches)

    def _batches(self, schema: pa.Schema, size: int, groups: Iterable[int]) -> Iterator[Batch]:
        for batch in self._coded_batches(schema, size, groups):
            text_bytes = _text_bytes(batch, schema)
            require_memory(_TEXT_COPIES * text_bytes, "A batch of its text", "Drop that column.")
            yield _cast(batch, schema)

    def _coded_batches(
        self, schema: pa.Schema, size: int, groups: Iterable[int]
    ) -> Iterator[Batch]:
        """As the files hold them, with text still in dictionaries."""
        for group in (self._groups[number] for number in groups):
            row = group.start
            batches = group.member.batches(group.number, group.start_in_file, size, schema)
            while (columns := _next(batches)) is not None:
                yield Batch(columns, row + np.arange(len(columns)))
                row += len(columns)

    def _to_pandas(self, batches: list[pa.RecordBatch], use_threads: bool = True) -> pd.DataFrame:
        with decoding(KIND):
            table = pa.Table.from_batches(batches)
            frame = table.replace_schema_metadata(self._schema.metadata).to_pandas(
                use_threads=use_threads
            )
        return frame.set_axis(table.schema.names, axis=1)


def _next(batches: Iterator[pa.RecordBatch]) -> pa.RecordBatch | None:
    with decoding(KIND):
        return next(batches, None)


def _cast(batch: Batch, schema: pa.Schema) -> Batch:
    with decoding(KIND):
        return batch._replace(columns=batch.columns.cast(schema))


def _text_bytes(batch: Batch, schema: pa.Schema) -> int:
    """The size of its dictionaries of text, once each row has its own copy."""
    text = [batch.columns[field.name] for field in schema if is_text(field.type)]
    coded = [column for column in text if pa.types.is_dictionary(column.type)]
    return sum(pc.sum(pc.binary_length(x.dictionary).take(x.indices)).as_py() or 0 for x in coded)
