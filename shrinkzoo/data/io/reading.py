"""Tables from files, as people save them."""

import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.data.io.bundled import BUNDLED
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.files import PathLike
from shrinkzoo.runtime.progress import notify

if TYPE_CHECKING:
    from shrinkzoo.data.io.cells import Values

_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")  # as pandas calls such a column
_ROWS_FOR_SUMS = 5


class Table(NamedTuple):
    frame: pd.DataFrame
    row_numbers: np.ndarray  # as a spreadsheet counts
    named: bool = True
    decimal: str | None = None  # if the file showed it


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
    """Read delimited text, Excel or Parquet, compressed or not; or a bundled table by name.

    The bundled tables are diabetes, iris, musk1 and penguins. Options that are left out are worked
    out from the file. Where that is ambiguous, the error names the one to give.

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
        text file or workbook holds numbers, truth values or text, and has a distinct name.

    Raises:
        InputError: If an option is invalid; if the file is absent, damaged, empty or not a table;
            or if it could be read in more than one way.

    Examples:
        >>> import shrinkzoo as sz
        >>> penguins = sz.read_table("penguins")
        >>> penguins.shape
        (344, 8)
        >>> int(penguins["sex"].isna().sum())
        11
    """
    return read(source, Dialect(separator, decimal, encoding, sheet, header, skip, gaps)).frame


def read(source: PathLike, dialect: Dialect) -> Table:
    """As `read_table`, with what else was learned about the file."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"read_table takes a path or a name, not a {type(source).__name__}.")
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - the method raises for unknown users
    if not os.path.exists(path) or path.is_dir():  # noqa: PTH110 - and this for long names
        if str(source).lower() in BUNDLED:
            frame = BUNDLED[str(source).lower()]()
            return Table(frame, np.arange(len(frame)) + 2)
        raise InputError(f"There is no file {str(source)!r}. Bundled tables: {listing(BUNDLED)}.")
    try:
        return _read_file(path, dialect)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from error.__cause__


def _read_file(path: Path, dialect: Dialect) -> Table:
    # Arrow is imported here, so that bundled tables need none.
    from shrinkzoo.data.io import cells, containers, delimited, grid

    with path.open("rb") as file:
        data = containers.unpack(file)
    if containers.is_parquet(data):
        return _read_parquet(data, dialect)
    if containers.is_workbook(data):
        records = containers.sheet_records(data, dialect)
        separator = None
    else:
        records, separator = delimited.text_records(data, dialect)
    names, row_numbers, columns = grid.arrange(records, dialect)
    given = names or [""] * len(columns)
    by_name = dict(zip(_distinct(given), columns, strict=True))
    values, decimal = cells.interpret(by_name, row_numbers, dialect, separator)
    frame = _without_codes(_tidy(values, given, names is not None), dialect)
    if _ends_in_sums(frame):
        notify(f"Skipped row {row_numbers[-1]}, which holds the sums of the columns.")
        frame = frame.iloc[:-1]
        row_numbers = row_numbers[:-1]
    return Table(frame, row_numbers, names is not None, decimal)


def _read_parquet(data: bytes, dialect: Dialect) -> Table:
    import pyarrow as pa

    from shrinkzoo.data.io import cells, containers

    with containers.decoding("a Parquet table"):
        frame = pd.read_parquet(io.BytesIO(data))
        frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    frame = frame.dropna(how="all")
    if frame.empty:
        raise InputError("It has no rows of data.")
    given = [str(name) for name in frame.columns]
    row_numbers = frame.index.to_numpy() + 1
    values = {name: x.array for name, (_, x) in zip(_distinct(given), frame.items(), strict=True)}
    text = {
        name: pa.array(column.to_numpy(object), pa.large_string(), from_pandas=True)
        for name, column in values.items()
        if pd.api.types.infer_dtype(column) == "string"
    }
    interpreted, _ = cells.interpret(text, row_numbers, dialect, separator=None)
    values |= interpreted
    return Table(_without_codes(_tidy(values, given, named=True), dialect), row_numbers)


def _without_codes(frame: pd.DataFrame, dialect: Dialect) -> pd.DataFrame:
    """The frame with NaN in place of the numbers that stand for a missing value."""
    codes = dialect.missing_codes
    if codes:
        for name in frame.select_dtypes("number"):
            frame[name] = frame[name].mask(frame[name].isin(codes))
    return frame


def _ends_in_sums(frame: pd.DataFrame) -> bool:
    """Whether the last row has two numbers or more, and each is the sum of those above it."""
    numbers = frame.select_dtypes("number")
    last = numbers.iloc[-1].dropna()
    if len(frame) < _ROWS_FOR_SUMS or len(last) < 2:
        return False
    above = numbers[last.index].iloc[:-1]
    if not (last > above.max()).all():
        return False
    return np.allclose(list(last), list(above.sum()), rtol=1e-6, atol=0)


def _distinct(given: list[str]) -> list[str]:
    """Names without padding or line breaks. The second "a" is "a.1", and a blank gets "x3"."""
    given = [" ".join(name.split()) for name in given]
    names: dict[str, None] = {}
    taken = set(given)
    for position, name in enumerate(given):
        if not name or name in names:
            stem = name or f"x{position}"
            name = stem
            count = 0
            while name in taken:
                count += 1
                name = f"{stem}.{count}"
            taken.add(name)
        names[name] = None
    return list(names)


def _tidy(values: dict[str, "Values"], given: list[str], named: bool) -> pd.DataFrame:
    """The columns as a frame, less blank ones without a name, an index, and exact repeats.

    `given` has the names as the file spells them, and `named` says whether it has a header.
    """
    kept: dict[str, Values] = {}
    firsts: dict[str, Values] = {}  # the first column under each of the file's names
    renamed = []
    index = None
    for (name, column), old in zip(values.items(), given, strict=True):
        old = " ".join(old.split())
        if _UNNAMED.fullmatch(old):
            if pd.isna(column).all():
                continue
            if named and not kept and column.dtype.kind in "iO" and pd.Index(column).is_unique:
                if column.dtype.kind == "O":
                    index = column
                if index is None and (np.diff(column) != 1).any():
                    notify("Left out the first column, which has no name, as an index.")
                continue
        elif old in firsts:
            if pd.Series(column).equals(pd.Series(firsts[old])):
                continue
            renamed.append(name)
        kept[name] = column
        firsts.setdefault(old, column)
    if not kept:
        raise InputError("It has no columns of data.")
    if renamed:
        notify(f"Some names come twice, so the later columns are {listing(map(repr, renamed))}.")
    return pd.DataFrame(kept, index=index)
