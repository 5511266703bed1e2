"""From a workbook to the records of one sheet."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from shrinkzoo.data.io.dialect import Dialect, option
from shrinkzoo.data.io.excel import Cells, Sheet, open_workbook
from shrinkzoo.data.io.formats import decoding
from shrinkzoo.data.io.heading import Record
from shrinkzoo.errors import InputError, listing, suggestion
from shrinkzoo.runtime.memory import require_room_for_table
from shrinkzoo.runtime.progress import notify

_FAR = 100  # empty rows or columns in a run
_MOST_STRAYS = 5  # cells


class _Extent(NamedTuple):
    """The last row and column of a sheet, less any few cells that lie far beyond the others."""

    rows: int
    columns: int

    @classmethod
    def of(cls, cells: Cells) -> "_Extent":
        by_row = {number: len(row) for number, row in cells.rows.items()}
        by_column = Counter(column for row in cells.rows.values() for column in row)
        return cls(_last_near(by_row), _last_near(by_column))


def _last_near(counts: Mapping[int, int]) -> int:
    """From the number of cells in each row, or in each column."""
    places = sorted(counts, reverse=True)
    last = max(places, default=0)
    most = min(_MOST_STRAYS, sum(counts.values()) / 3)
    beyond = 0
    for place, before in pairwise(places):
        beyond += counts[place]
        if beyond > most:
            break
        if place - before > _FAR:
            last = before
    return last


def sheet_records(data: bytes, dialect: Dialect) -> Iterator[Record]:
    """The filled rows of the sheet that was asked for, or else of the only one with a table."""
    with decoding("an Excel workbook", quiet=True):
        sheets = open_workbook(data)
        cells = _only_table(sheets) if dialect.sheet is None else _named(sheets, dialect.sheet)
    extent = _Extent.of(cells)
    rows = _within(cells, extent)
    columns = _kept_columns({column for row in rows.values() for column in row})
    spans = [
        (x.column, range(x.rows.start, min(x.rows.stop, extent.rows + 1))) for x in cells.merges
    ]
    filled = min(extent.rows, len(rows) + sum(len(span) for _, span in spans))
    require_room_for_table(filled, len(columns))
    for column, span in spans:
        value = rows.get(span.start, {}).get(column)
        for number in span if value is not None else ():
            rows.setdefault(number, {})[column] = value
    places = {column: place for place, column in enumerate(columns)}
    for number in sorted(rows):
        record = [""] * len(columns)
        for column, value in rows.pop(number).items():
            record[places[column]] = _as_text(value, dialect.decimal or ".")
        yield number, record


def _named(sheets: dict[str, Sheet], wanted: str | int) -> Cells:
    by_name = {str(number): sheet for number, sheet in enumerate(sheets.values(), 1)}
    by_name |= {name.lower(): sheet for name, sheet in sheets.items()}
    if str(wanted).lower() not in by_name:
        raise InputError(f"It has no sheet {wanted!r}. {suggestion(wanted, sheets)}")
    return by_name[str(wanted).lower()].read()


def _only_table(sheets: dict[str, Sheet]) -> Cells:
    """The visible sheet of several rows and columns or, if there is none, the fullest sheet."""
    read = {name: sheet.read() for name, sheet in sheets.items() if sheet.visible}
    tables = [name for name, cells in read.items() if min(_Extent.of(cells)) > 1]
    if len(tables) > 1:
        raise InputError(
            f"It has the sheets {listing(map(repr, tables))}. Choose one, as with "
            f"{option('sheet', tables[0])}."
        )
    if tables:
        return read[tables[0]]
    hidden = [sheet.read() for sheet in sheets.values() if not sheet.visible]
    return max([*read.values(), *hidden], key=lambda cells: sum(map(len, cells.rows.values())))


def _within(cells: Cells, extent: _Extent) -> dict[int, dict[int, object]]:
    """The rows, from which the cells beyond the extent have been taken."""
    strays = [
        (number, column)
        for number, row in cells.rows.items()
        for column in row
        if number > extent.rows or column > extent.columns
    ]
    for number, column in strays:
        del cells.rows[number][column]
    if strays:
        places = listing(f"row {number} of column {column}" for number, column in strays)
        notify(f"Left out what lies far from the table, in {places}.")
    return cells.rows


def _kept_columns(filled: set[int]) -> list[int]:
    """With the empty ones between them, as a column may be known by its place; but no long run."""
    columns: list[int] = []
    for before, column in pairwise([0, *sorted(filled)]):
        columns += [column] if column - before > _FAR else range(before + 1, column + 1)
    return columns


def _as_text(cell: object, decimal: str) -> str:
    """A cell as text. A float gets a spelling that cannot be taken for grouped thousands."""
    if not isinstance(cell, float):
        return str(cell)
    text = str(int(cell) if cell.is_integer() else cell)
    if text[-4:-3] == "." and "e" not in text:
        text += "0"
    return text.replace(".", decimal)
