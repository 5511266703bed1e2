"""Tables whose file gives each column a type, and marks its missing values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkzoo.data.io.cells import Values, holds_numbers, interpret
from shrinkzoo.data.io.columns import Table, distinct_names, tidy, without_codes
from shrinkzoo.data.io.dialect import Dialect, is_among, option
from shrinkzoo.data.spellings import LIKELY_MISSING, MISSING
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.progress import notify


def typed_table(frame: pd.DataFrame, dialect: Dialect) -> Table:
    """Text such as "NA" stays text, unless it is among numbers or is listed in `gaps`."""
    if not len(frame):
        raise InputError("It has no rows of data.")
    given = [str(name) for name in frame.columns]
    frame = frame.set_axis(distinct_names(given), axis=1)
    numbers = numbers_in_text(frame, dialect)
    values = {
        name: numbers[name] if name in numbers else _values(_without_words(column, dialect))
        for name, column in frame.items()
    }
    return Table(without_codes(tidy(values, given), dialect), np.arange(len(frame)) + 1)


def numbers_in_text(frame: pd.DataFrame, dialect: Dialect) -> dict[str, Values]:
    """The values of the columns of text that hold numbers alone."""
    text = {
        name: cells
        for name, column in frame.items()
        if (cells := _numerals(column, dialect)) is not None
        if cells.null_count < len(cells) and not is_among(name, dialect.category)
    }
    values, _ = interpret(text, np.arange(len(frame)) + 1, dialect, separator=None)
    numbers = {name: x for name, x in values.items() if not pd.isna(x).all()}
    coded = [name for name, x in numbers.items() if pd.isna(x).sum() > text[name].null_count]
    if coded and dialect.gaps is None:
        notify(
            f"Read the text of {listing(map(repr, coded))} as numbers, and the rest of it as "
            f"missing. {option('gaps', '')} keeps it as text."
        )
    return numbers


def may_be_numbers(part: pd.Series) -> bool:
    """Whether this part of a column of text allows that all of it holds numbers."""
    present = part[part.notna() & ~part.str.strip().isin(MISSING | LIKELY_MISSING)]
    return present.empty or _numerals(present, Dialect()) is not None


def _numerals(column: pd.Series, dialect: Dialect) -> pa.Array | None:
    """Its cells, if it is text that could be numbers. With leading zeros, they are codes."""
    if pd.api.types.infer_dtype(column) != "string":
        return None
    cells = pa.array(column, pa.large_string(), from_pandas=True)
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if (
        not holds_numbers(cells, dialect)
        or pc.any(pc.match_substring_regex(cells, r"^0\d")).as_py()
    ):
        return None
    return cells


def _values(column: pd.Series) -> Values:
    """Plain numbers as a NumPy array, which pandas copies into a frame once and not twice."""
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    return column.to_numpy() if is_plain else column.array


def _without_words(column: pd.Series, dialect: Dialect) -> pd.Series:
    """The column, with the text that `gaps` lists taken as missing."""
    if dialect.gaps is None or column.dtype.kind != "O":
        return column
    column = column.mask(column.astype(str).str.strip().isin(dialect.gaps))
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return column.cat.remove_unused_categories() if is_categorical else column
