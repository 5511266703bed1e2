"""What a file holds, told by its first bytes and not by its name."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from shrinkzoo.data.io.dialect import Dialect, option
from shrinkzoo.errors import InputError, listing, suggestion
from shrinkzoo.runtime.memory import require_memory
from shrinkzoo.runtime.parallel import ignoring_warnings

type Record = tuple[int, list[str]]  # a row's number, as a spreadsheet counts, and its cells

_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_GROWTH = 6  # from a table's text to the peak of reading it
_PIECE = 1 << 26


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Turn any failure into an InputError: each library has many for a damaged file."""
    try:
        with ignoring_warnings():
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"It is damaged, or is not {kind}: {error}") from error


def unpack(file: IO[bytes]) -> bytes:
    """The bytes inside any compression, and any archive of one file."""
    data = _drain(file)
    with decoding("a compressed table"):
        for _ in range(3):
            inner = _open(data)
            if inner is None:
                break
            data = _drain(inner)
    return data


def _drain(file: IO[bytes]) -> bytes:
    """All its bytes, read in pieces so that too large a table is refused in time."""
    pieces: list[bytes] = []
    while piece := file.read(_PIECE):
        pieces.append(piece)
        require_memory(_GROWTH * sum(map(len, pieces)), "Reading it", "Save fewer rows or columns.")
    return b"".join(pieces)


def _open(data: bytes) -> IO[bytes] | None:
    """The file inside one layer of compression or archive, or None if `data` is neither."""
    for start, opener in _STREAMS.items():
        if data.startswith(start):
            return opener(io.BytesIO(data))
    if data[257:262] == b"ustar":
        tar = tarfile.TarFile(fileobj=io.BytesIO(data))
        return tar.extractfile(_only([member.name for member in tar if member.isfile()]))
    if data.startswith(_ZIP):
        archive = zipfile.ZipFile(io.BytesIO(data))
        names = [name for name in archive.namelist() if not name.endswith("/")]
        if "mimetype" in names:
            raise InputError("It is an OpenDocument file. Save it as CSV or Excel.")
        is_xlsx = "[Content_Types].xml" in names
        return None if is_xlsx else archive.open(_only(names))
    return None


def _only(names: list[str]) -> str:
    """The name of an archive's one file, hidden ones aside."""
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if len(names) != 1:
        raise InputError(f"It holds {listing(names) or 'no file'}. Unpack the one you want.")
    return names[0]


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:1000])


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_EXCEL))


def _read_sheets(data: bytes) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Each sheet's cells by its name, and the names of the hidden sheets."""
    merged = _has_merged_cells(data)
    options = {"read_only": False} if merged else {}  # slower, but only this mode shows merges
    with pd.ExcelFile(io.BytesIO(data), engine_kwargs=options) as file:
        sheets = file.parse(None, header=None, dtype=object, na_filter=False)
        pages = getattr(file.book, "worksheets", [])
        if merged:
            for page in pages:
                _fill_merged(sheets[page.title], page.merged_cells.ranges)
        return sheets, [page.title for page in pages if page.sheet_state != "visible"]


def _has_merged_cells(data: bytes) -> bool:
    if not data.startswith(_ZIP):
        return False
    archive = zipfile.ZipFile(io.BytesIO(data))
    parts = (name for name in archive.namelist() if "worksheets/" in name)
    return any(b"mergeCell " in archive.read(name) for name in parts)


def _fill_merged(sheet: pd.DataFrame, spans: Iterable[Any]) -> None:
    """Copy a cell that is merged over several rows into each of them."""
    for span in spans:
        rows = sheet.iloc[span.min_row - 1 : span.max_row]
        if span.min_col == span.max_col <= rows.shape[1] and len(rows):
            column = span.min_col - 1
            sheet.iloc[rows.index, column] = rows.iloc[0, column]


def sheet_records(data: bytes, dialect: Dialect) -> Iterator[Record]:
    """The rows of the sheet that was asked for, or else of the only one with a table."""
    with decoding("an Excel workbook"):
        sheets, hidden = _read_sheets(data)
    sheet = dialect.sheet
    if sheet is None:
        tables = [x for x, cells in sheets.items() if min(cells.shape) > 1 and x not in hidden]
        if len(tables) > 1:
            raise InputError(
                f"It has the sheets {listing(map(repr, tables))}. Choose one, as with "
                f"{option('sheet', tables[0])}."
            )
        sheet = tables[0] if tables else max(sheets, key=lambda name: sheets[name].size)
    by_name = {str(number): cells for number, cells in enumerate(sheets.values(), 1)}
    by_name |= {name.lower(): cells for name, cells in sheets.items()}
    if str(sheet).lower() not in by_name:
        raise InputError(f"It has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
    for number, cells in enumerate(by_name[str(sheet).lower()].to_numpy(), start=1):
        yield number, [_as_text(cell, dialect.decimal or ".") for cell in cells]


def _as_text(cell: object, decimal: str) -> str:
    """A cell as text. A float gets a spelling that cannot be taken for grouped thousands."""
    text = str(cell)
    if not isinstance(cell, float):
        return text
    if text[-4:-3] == "." and "e" not in text:
        text += "0"
    return text.replace(".", decimal)
