"""One of the files of a Parquet table."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shrinkzoo.data.io.formats import decoding

KIND = "a Parquet table"
_LIST_ITEM_BYTES = 24
_COLUMNS_AT_ONCE = 5000


class Member(NamedTuple):
    source: Path | bytes
    metadata: pq.FileMetaData
    schema: pa.Schema
    keys: dict[str, Any]  # the values of the partition columns
    ranges: dict[str, range]  # pandas keeps an evenly spaced index in the metadata alone

    @classmethod
    def of(cls, source: Path | bytes, keys: dict[str, Any]) -> "Member":
        with decoding(KIND), pq.ParquetFile(_readable(source)) as file:
            metadata = file.metadata
            schema = file.schema_arrow
            ranges = {
                str(index["name"]): range(index["start"], index["stop"], index["step"])
                for index in (schema.pandas_metadata or {}).get("index_columns", [])
                if isinstance(index, dict) and index["name"] is not None
            }
        ranges = {name: x for name, x in ranges.items() if len(x) == metadata.num_rows}
        return cls(source, metadata, schema, keys, ranges)

    @property
    def group_sizes(self) -> list[int]:
        return [self.metadata.row_group(x).num_rows for x in range(self.metadata.num_row_groups)]

    def stated_bytes(self, names: set[str]) -> int:
        """What the metadata show of these columns' text, and of lists, which have no fixed size."""
        total = 0
        for group in map(self.metadata.row_group, range(self.metadata.num_row_groups)):
            for column in map(group.column, range(group.num_columns)):
                if column.physical_type == "BYTE_ARRAY" and column.path_in_schema in names:
                    total += 2 * column.total_uncompressed_size
                total += _LIST_ITEM_BYTES * max(0, column.num_values - group.num_rows)
        return total

    def batches(
        self, group: int, start: int, size: int, schema: pa.Schema
    ) -> Iterator[pa.RecordBatch]:
        """A row group, whose first row is `start` in this file, with the table's columns."""
        stored = [name for name in schema.names if self.schema.get_field_index(name) >= 0]
        # Text is left as a dictionary at first, so that its size is known before it is spelled out.
        text = [name for name in stored if is_text(self.schema.field(name).type)]
        options = {"read_dictionary": text, "buffer_size": 2**18, "pre_buffer": False}
        with pq.ParquetFile(_readable(self.source), metadata=self.metadata, **options) as file:
            for batch in _read(file, group, stored, size):
                rows = range(start, start + len(batch))
                columns = [self._column(field, batch, rows) for field in schema]
                yield pa.record_batch(columns, names=schema.names)
                start += len(batch)

    def _column(self, field: pa.Field, batch: pa.RecordBatch, rows: range) -> pa.Array:
        if batch.schema.get_field_index(field.name) >= 0:
            return batch[field.name]
        if field.name in self.ranges:
            labels = self.ranges[field.name][rows.start : rows.stop]
            return pa.array(np.arange(labels.start, labels.stop, labels.step))
        return pa.repeat(pa.scalar(self.keys.get(field.name), field.type), len(rows))


def _read(
    file: pq.ParquetFile, group: int, names: list[str], size: int
) -> Iterator[pa.RecordBatch]:
    """A row group's columns. Each takes buffers while it is read, so very many go in turns."""
    if len(names) <= _COLUMNS_AT_ONCE or not 0 < file.metadata.row_group(group).num_rows <= size:
        yield from file.iter_batches(size, [group], names, use_threads=False)
        return
    turns = batched(names, _COLUMNS_AT_ONCE)
    tables = [file.read_row_group(group, list(turn), use_threads=False) for turn in turns]
    columns = [column for table in tables for column in table.columns]
    yield from pa.table(columns, [x for table in tables for x in table.column_names]).to_batches()


def _readable(source: Path | bytes) -> Any:
    return pa.BufferReader(source) if isinstance(source, bytes) else source


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())
