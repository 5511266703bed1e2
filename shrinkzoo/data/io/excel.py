"""The cells of .xlsx and .xls workbooks. Only filled ones are kept, however far apart they lie."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import nan
from typing import Any, NamedTuple

from shrinkzoo.data.io.formats import ZIP


class Merge(NamedTuple):
    """A cell that spans several rows. Rows and columns count from 1."""

    column: int
    rows: range


class Cells(NamedTuple):
    rows: dict[int, dict[int, object]]  # by row, and then by column
    merges: list[Merge]


class Sheet(NamedTuple):
    visible: bool
    read: Callable[[], Cells]


def open_workbook(data: bytes) -> dict[str, Sheet]:
    return _open_xlsx(data) if data.startswith(ZIP) else _open_xls(data)


def _open_xlsx(data: bytes) -> dict[str, Sheet]:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
    return {
        page.title: Sheet(page.sheet_state == "visible", partial(_read_xlsx, book, page))
        for page in book.worksheets
    }


def _read_xlsx(book: Any, page: Any) -> Cells:
    # openpyxl's public iterators make a cell for each empty place, of which there may be billions.
    from openpyxl.worksheet._reader import WorkSheetParser

    rows = {}
    with page._get_source() as source:
        parser = WorkSheetParser(
            source,
            page._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for number, cells in parser.parse():
            row = {
                cell["column"]: nan if cell["data_type"] == "e" else cell["value"]
                for cell in cells
                if cell["value"] not in (None, "")
            }
            if row:
                rows[number] = row
    spans = parser.merged_cells.mergeCell if parser.merged_cells else []
    tall = [span for span in spans if span.min_col == span.max_col]
    return Cells(rows, [Merge(x.min_col, range(x.min_row, x.max_row + 1)) for x in tall])


def _open_xls(data: bytes) -> dict[str, Sheet]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=data,
        formatting_info=True,  # without which it gives no merged cells
        ragged_rows=True,
        logfile=io.StringIO(),
    )
    return {
        page.name: Sheet(not page.visibility, partial(_read_xls, book, page))
        for page in book.sheets()
    }


def _read_xls(book: Any, page: Any) -> Cells:
    rows = {}
    for index in range(page.nrows):
        cells = zip(page.row_types(index), page.row_values(index), strict=True)
        row = {
            column: _xls_value(kind, value, book.datemode)
            for column, (kind, value) in enumerate(cells, start=1)
            if value != ""
        }
        if row:
            rows[index + 1] = row
    merges = [
        Merge(right, range(top + 1, bottom + 1))
        for top, bottom, left, right in page.merged_cells
        if right == left + 1
    ]
    return Cells(rows, merges)


def _xls_value(kind: int, value: Any, datemode: int) -> object:
    import xlrd

    if kind == xlrd.XL_CELL_DATE:
        with suppress(OverflowError):
            moment = xlrd.xldate_as_datetime(value, datemode)
            return moment.time() if 0 <= value < 1 else moment
    if kind == xlrd.XL_CELL_ERROR:
        return nan
    return bool(value) if kind == xlrd.XL_CELL_BOOLEAN else value
