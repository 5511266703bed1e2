"""Delimited text that has no room in memory, copied a piece at a time to a Parquet file."""

import io
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from shrinkzoo.data.io import arff, containers, formats, libsvm
from shrinkzoo.data.io.cells import Values, interpret_like
from shrinkzoo.data.io.columns import Table, without_codes
from shrinkzoo.data.io.delimited import Text, split_lines
from shrinkzoo.data.io.dialect import Dialect, option
from shrinkzoo.data.io.grid import Grid, arrange_in_pieces
from shrinkzoo.data.io.untyped import cells_by_name, interpreted, without_sums
from shrinkzoo.errors import InputError

_PIECE_CELLS = 1_000_000
_HEAD_BYTES = 1 << 20


def is_delimited(path: Path, dialect: Dialect) -> bool:
    """Whether it is such text in a file, under at most one layer of compression."""
    if not path.is_file():
        return False
    head = _head(path)
    others = containers.is_archive, formats.is_parquet, formats.is_stata, formats.is_workbook
    if any(is_other(head) for is_other in others):
        return False
    lines = head.decode(errors="ignore").splitlines()[dialect.skip :]
    return bool(dialect.separator) or not (arff.is_arff(lines) or libsvm.is_libsvm(lines))


def pieces_of(path: Path, dialect: Dialect) -> Iterator[pd.DataFrame]:
    """The first piece settles which columns there are, and what kind of value each holds."""
    encoding = _encoding(path, dialect)
    with path.open("rb") as file, formats.decoding(f"text in {encoding} throughout"):
        lines = io.TextIOWrapper(containers.unpacking(file), encoding, newline="")
        records, separator, may_split_numbers = split_lines(lines, dialect)
        grids = arrange_in_pieces(records, dialect, may_split_numbers, _PIECE_CELLS)
        first = last = interpreted(next(grids), dialect, separator)
        dialect = replace(dialect, decimal=first.decimal)
        sums = []
        for grid in grids:
            yield last.frame
            sums.append(last.frame.select_dtypes("number").sum().to_frame().T)
            last = _continued(first, grid, dialect)
        yield without_sums(last, sums).frame


def write_pieces(pieces: Iterator[pd.DataFrame], path: Path) -> None:
    """All numbers as floats, since a later piece may have fractions or missing values."""
    first = next(pieces)
    kinds = {"b": pa.bool_(), "O": pa.large_string()}
    schema = pa.schema([(x, kinds.get(y.kind, pa.float64())) for x, y in first.dtypes.items()])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for piece in chain([first], pieces):
            writer.write_table(pa.Table.from_pandas(piece, schema, False, safe=False))


def _head(path: Path) -> bytes:
    with path.open("rb") as file, formats.decoding("a compressed table"):
        return containers.unpacking(file).read(_HEAD_BYTES)


def _encoding(path: Path, dialect: Dialect) -> str:
    """From whole lines, so that no character is cut in two."""
    head = _head(path)
    end = head.rfind(b"\n") + 1 or len(head)
    return Text.of(head[: end + (b"\0" in head) * (end % 2)], dialect).encoding


def _continued(first: Table, grid: Grid, dialect: Dialect) -> Table:
    cells = cells_by_name(grid)
    values = {
        name: _like(first.frame[name], cells[name], grid, dialect) for name in first.frame.columns
    }
    return Table(without_codes(pd.DataFrame(values), dialect), grid.row_numbers)


def _like(example: pd.Series, cells: pa.Array, grid: Grid, dialect: Dialect) -> Values:
    values = interpret_like(example, cells, dialect)
    if values is not None:
        return values
    place = bisect(
        range(len(cells)),
        False,
        key=lambda x: interpret_like(example, cells[: x + 1], dialect) is None,
    )
    cell = cells[place].as_py()
    raise InputError(
        f"It is too large to read whole, and {cell!r} in row {grid.row_numbers[place]} is unlike "
        f"the earlier values of {example.name!r}. Correct that, take it as missing with "
        f"{option('gaps', cell)}, or save the table as Parquet."
    )
