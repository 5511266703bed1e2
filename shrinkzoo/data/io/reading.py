"""Tables from files, as people save them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_table, is_sparse_frame
from shrinkzoo.data.io import formats
from shrinkzoo.data.io.bundled import BUNDLED
from shrinkzoo.data.io.columns import Table
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.files import PathLike


def read_table(
    source: PathLike,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    skip: int | None = None,
    gaps: Iterable[str] | None = None,
) -> pd.DataFrame:
    """Read a data file, compressed or not; a folder of Parquet files; or a bundled table by name.

    A file may be delimited text, Excel, Parquet, Stata, ARFF or libsvm. The bundled tables are
    diabetes, iris, musk1 and penguins. Options that are left out are worked out from the file.
    Where that is ambiguous, the error names the one to give.

    Args:
        source: A path, or a bundled table's name.
        separator: One character, "tab" or "space".
        decimal: The decimal mark, "." or ",". The other one may then separate thousands.
        encoding: The encoding of a text file, such as "cp1250".
        sheet: The sheet of a workbook, by name or by number from 1.
        header: Whether the table's first row holds names. Without them they are x0, x1, ...
        skip: The number of rows above the table.
        gaps: The spellings of a missing value, besides an empty cell, in place of the usual ones.

    Returns:
        The table, without any titles, notes, totals or blank rows around it. Each column of a
        text file or workbook holds numbers, truth values or text, and has a distinct name. A
        libsvm file that has no room as a dense table gives sparse columns.

    Raises:
        InputError: If an option is invalid; if the file is absent, damaged, empty, too large or
            not a table; or if it could be read in more than one way.

    Examples:
        >>> import shrinkzoo as sz
        >>> penguins = sz.read_table("penguins")
        >>> penguins.shape
        (344, 8)
        >>> int(penguins["sex"].isna().sum())
        11
    """
    table = read(source, Dialect(separator, decimal, encoding, sheet, header, skip, gaps))
    return _dense_if_room(table.frame) if table.sparse else table.frame


def _dense_if_room(frame: pd.DataFrame) -> pd.DataFrame:
    predictors = frame.iloc[:, :-1]
    if not is_sparse_frame(predictors):
        return frame
    with suppress(InputError):
        return pd.concat([as_table(predictors), frame.iloc[:, -1]], axis=1)
    return frame


def read(source: PathLike, dialect: Dialect) -> Table:
    """As `read_table`, with what else was learned about the file."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"read_table takes a path or a name, not a {type(source).__name__}.")
    path = _path_of(source)
    if _is_bundled(source):
        frame = BUNDLED[str(source).lower()]()
        return Table(frame, np.arange(len(frame)) + 2)
    if not os.path.exists(path):  # noqa: PTH110 - the method raises for long names
        raise InputError(f"There is no file {str(source)!r}. Bundled tables: {listing(BUNDLED)}.")
    with reading(path):
        return _read_path(path, dialect)


def parquet_path(source: PathLike) -> Path | None:
    """Its path, if it is a folder or an uncompressed Parquet file: those can be read in parts."""
    path = _path_of(source)
    if os.path.isdir(path):  # noqa: PTH112
        return None if _is_bundled(source) else path
    if not os.path.isfile(path):  # noqa: PTH113 - a pipe can be read only once
        return None
    with reading(path), path.open("rb") as file:
        return path if formats.is_parquet(file.read(formats.HEAD)) else None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the path in front of any failure."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except InputError as error:
        raise type(error)(f"Cannot read {path}. {error}") from error.__cause__


def _path_of(source: PathLike) -> Path:
    return Path(os.path.expanduser(source))  # noqa: PTH111 - the method raises for unknown users


def _is_bundled(source: PathLike) -> bool:
    path = _path_of(source)
    return str(source).lower() in BUNDLED and (path.is_dir() or not path.exists())


def _read_path(path: Path, dialect: Dialect) -> Table:
    # Arrow is imported here, so that bundled tables need none.
    from shrinkzoo.data.io import arff, containers, delimited, libsvm, sheets, stata
    from shrinkzoo.data.io.parquet.table import ParquetTable
    from shrinkzoo.data.io.untyped import untyped_table

    if parquet_path(path.absolute()):
        return ParquetTable(path).read(dialect)
    with path.open("rb") as file:
        data = containers.unpack(file)
    if formats.is_parquet(data):
        return ParquetTable(data).read(dialect)
    if formats.is_stata(data):
        return stata.read_stata(data, dialect)
    if formats.is_workbook(data):
        return untyped_table(sheets.sheet_records(data, dialect), dialect)
    text = delimited.Text.of(data, dialect)
    if dialect.separator is None and arff.is_arff(text.lines(dialect.skip)):
        return arff.read_arff(text.lines(dialect.skip), dialect)
    if dialect.separator is None and libsvm.is_libsvm(text.lines(dialect.skip)):
        return libsvm.read_libsvm(text.lines(dialect.skip), dialect)
    return delimited.read_delimited(text, dialect)
