"""From columns of text to numbers, truth values and missing values."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from shrinkzoo.data import spellings
from shrinkzoo.data.io.dialect import Dialect, is_among, option
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.progress import notify

type Values = np.ndarray | ExtensionArray  # of one column

_GLANCE = 8  # cells that are looked at before a whole column is
_SAMPLED = 200  # cells of a column of text, which show whether it is mostly numbers
_ZERO = "0([.,]0*)?"  # the same with and without a percent sign
_OTHER = {".": ",", ",": "."}


class _Column(NamedTuple):
    text: pa.Array  # null where a value is surely missing
    likely_missing: list[str]  # the spellings that `numbers` takes as missing too
    numbers: dict[str, np.ndarray]  # by each decimal mark under which every cell is one

    @property
    def is_ambiguous(self) -> bool:
        """Whether it reads as different numbers under the two decimal marks."""
        both = list(self.numbers.values())
        return len(both) == 2 and not np.array_equal(both[0], both[1], equal_nan=True)


def interpret(
    columns: dict[str, pa.Array], row_numbers: np.ndarray, dialect: Dialect, separator: str | None
) -> tuple[dict[str, Values], str | None]:
    """Each column's values, and the decimal mark if the file shows just one."""
    sure, likely = _missing_spellings(dialect)
    marks = dialect.decimal or ".,"
    read = {}
    for name, cells in columns.items():
        column = _read(cells, sure, likely, marks)
        read[name] = column._replace(numbers={}) if is_among(name, dialect.category) else column
    numeric = [column for column in read.values() if column.numbers]
    missing = sorted({word for column in numeric for word in column.likely_missing})
    if missing:
        notify(
            f"Read {listing(map(repr, missing))} as missing in every column. "
            f"{option('gaps', 'NA')} sets the list."
        )
    # For each decimal mark, a column that can be read in no other way.
    evident = {next(iter(x.numbers)): name for name, x in read.items() if len(x.numbers) == 1}
    if len(evident) == 2:
        notify(f"Read decimal points in {evident['.']!r}, but decimal commas in {evident[',']!r}.")
    values = {}
    for name, column in read.items():
        if column.is_ambiguous:
            mark = _settle(name, column, row_numbers, [*evident], separator, dialect.usual_decimal)
            values[name] = column.numbers[mark]
        elif column.numbers:
            values[name] = next(iter(column.numbers.values()))
        else:
            text = _blanked(column.text, _as_set(missing)) if missing else column.text
            values[name] = _words(text, is_outcome=is_among(name, [dialect.target]))
            if not is_among(name, dialect.category):
                _tell_of_stray(name, text, row_numbers)
    shown = next(iter(evident)) if len(evident) == 1 else None
    return values, dialect.decimal or shown


def interpret_like(example: pd.Series, cells: pa.Array, dialect: Dialect) -> Values | None:
    """More cells of a column, as the kind of value that it has so far. None if they are not."""
    mark = dialect.decimal or "."
    column = _read(cells, *_missing_spellings(dialect), mark)
    if example.dtype.kind == "b":
        words = pc.utf8_lower(column.text)
        places = pc.index_in(words, _as_set(spellings.TRUTHS))
        truths = pa.array(spellings.TRUTHS.values()).take(places)
        return pd.array(truths, "boolean") if truths.null_count == words.null_count else None
    return column.text.to_pandas().array if example.dtype.kind == "O" else column.numbers.get(mark)


def holds_numbers(cells: pa.Array, dialect: Dialect) -> bool:
    """Whether `interpret` would find only numbers and missing values in these cells."""
    return bool(_read(cells, *_missing_spellings(dialect), dialect.decimal or ".,").numbers)


def _missing_spellings(dialect: Dialect) -> tuple[pa.Array, pa.Array]:
    """The sure ones, and the likely ones."""
    if dialect.gaps is None:
        return _as_set(spellings.MISSING), _as_set(spellings.LIKELY_MISSING)
    return _as_set(dialect.gaps), _as_set(())


def _tell_of_stray(name: str, text: pa.Array, row_numbers: np.ndarray) -> None:
    """If the column is mostly numbers, name the first cell that is not written as they are."""
    sample = text[:: 1 + len(text) // _SAMPLED].drop_null().to_pylist()
    numbers = [cell for cell in sample if spellings.looks_like_number(cell)]
    if 2 * len(numbers) <= len(sample):
        return
    dress = pc.replace_substring_regex(text, rf"[0-9.,+−-]|{spellings.SPACING}", "")
    counts = pc.value_counts(dress.drop_null())
    usual = counts.field("values")[int(np.argmax(counts.field("counts")))]
    odd = np.flatnonzero(pc.not_equal(dress, usual).fill_null(False))
    if not len(odd):
        return
    words = (x for x in odd[:_SAMPLED] if not spellings.looks_like_number(text[x].as_py()))
    row = next(words, odd[0])
    cell = text[row].as_py()
    notify(
        f"Read {name!r} as text, since {cell!r} in row {row_numbers[row]} is unlike its numbers. "
        f"Correct that, or take it as missing with {option('gaps', cell)}."
    )


def _as_set(words: Iterable[str]) -> pa.Array:
    return pa.array(list(words), pa.large_string())


def _blanked(cells: pa.Array, words: pa.Array) -> pa.Array:
    """The cells with nulls in place of these words: the very same array, if it has none of them."""
    found = pc.is_in(cells, words)
    return pc.if_else(found, None, cells) if found.true_count else cells


def _read(cells: pa.Array, sure: pa.Array, likely: pa.Array, marks: str) -> _Column:
    """A column's possible readings, given the `sure` and `likely` spellings of a missing value."""
    text = _blanked(pc.utf8_trim_whitespace(cells), sure)
    bare = _blanked(text, likely)
    has_likely = bare is not text
    glance = bare.drop_null()[:_GLANCE].to_pylist()
    if not all(map(spellings.looks_like_number, glance)) or (has_likely and not glance):
        return _Column(text, [], {})
    missing = text.filter(bare.is_null()).drop_null().unique().to_pylist() if has_likely else []
    return _Column(text, missing, _numbers(bare, marks) or _dressed_numbers(bare, marks))


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^({pattern})$")


def _numbers(cells: pa.Array, marks: str) -> dict[str, np.ndarray]:
    """The cells as numbers, by each of the decimal `marks` under which all of them are."""
    found: dict[str, np.ndarray | None] = {}
    glance = cells.drop_null()[:_GLANCE].to_pylist()
    for mark in marks:
        if not all(re.fullmatch(spellings.NUMBERS[mark], cell) for cell in glance):
            continue
        plain = _cast(cells) if mark == "." else None
        if plain is not None:
            if plain.dtype.kind == "i":  # the same under either mark
                return dict.fromkeys(_OTHER, plain)
            found[mark] = plain
        elif not _matches(cells, spellings.NUMBERS[mark]).false_count:
            ungrouped = pc.replace_substring(cells, _OTHER[mark], "")
            found[mark] = _cast(pc.replace_substring(ungrouped, ",", "."))
    return {mark: values for mark, values in found.items() if values is not None}


def _cast(cells: pa.Array) -> np.ndarray | None:
    """Floats; integers if all are written as such and none is missing; None if any is neither."""
    try:
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    if (values == np.round(values)).all():
        with suppress(pa.ArrowInvalid):
            cells[:_GLANCE].cast(pa.int64())  # a failure is slow, so it had better come early
            return cells.cast(pa.int64()).to_numpy()
    return values


def _dressed_numbers(cells: pa.Array, marks: str) -> dict[str, np.ndarray]:
    """As `_numbers`, for money in one currency, percentages, (debts) and spaced thousands."""
    symbols = pc.extract_regex(cells, f"(?P<symbol>{spellings.CURRENCY})").drop_null()
    percent = pc.ends_with(cells, "%")
    bare = pc.and_not(pc.invert(percent), _matches(cells, _ZERO)) if percent.true_count else None
    if len(symbols.field(0).unique()) > 1 or (bare is not None and bare.true_count):
        return {}
    for old, new in (
        (rf"\s?({spellings.CURRENCY}|%$)\s?", ""),
        (r"^\((.*)\)$", r"-\1"),
        ("−", "-"),
    ):
        cells = pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, old, new))
    joined = pc.replace_substring_regex(cells, spellings.SPACING, "")
    found = _numbers(pc.if_else(_matches(cells, spellings.SPACED), joined, cells), marks)
    return {mark: x / 100 if percent.true_count else x for mark, x in found.items()}


def _settle(
    name: str,
    column: _Column,
    row_numbers: np.ndarray,
    evident: list[str],
    separator: str | None,
    usual: str | None,
) -> str:
    """The decimal mark of a column in which every mark is followed by three digits."""
    by_point = column.numbers["."]
    by_comma = column.numbers[","]
    row = int(np.argmax(np.nan_to_num(by_point) != np.nan_to_num(by_comma)))
    cell = column.text[row].as_py()
    mark = _likely_mark(column, evident, separator, usual)
    where = f"{cell!r} in row {row_numbers[row]} of {name!r}"
    if mark is None:
        raise InputError(
            f"{where} could be {by_point[row]:g} or {by_comma[row]:g}. Give "
            f"{option('decimal', '.')} or {option('decimal', ',')}."
        )
    if mark not in cell or not (evident or separator == ","):
        notify(
            f"Read {where} as {column.numbers[mark][row]:g}. If that is wrong, give "
            f"{option('decimal', _OTHER[mark])}."
        )
    return mark


def _likely_mark(
    column: _Column, evident: list[str], separator: str | None, usual: str | None
) -> str | None:
    """The decimal mark that other columns, the separator or the training file suggest, if any."""
    if evident:
        return evident[0] if len(evident) == 1 else None
    if separator == ",":
        return "."
    if usual:
        return usual
    points_throughout = not pc.match_substring(column.text, ".").false_count
    return "." if points_throughout and separator != ";" else None


def _words(text: pa.Array, is_outcome: bool) -> Values:
    """Truth values if all are, and else text.

    An outcome's classes, such as yes and no, stay text if each has one spelling.
    """
    distinct = text.unique().drop_null()
    words = [word.lower() for word in distinct[:50].to_pylist()]
    truths = [spellings.TRUTHS.get(word) for word in words]
    if is_outcome and len(set(truths)) == len(words) and not {"true", "false"} & set(words):
        return text.to_pandas().array
    all_truths = 0 < len(distinct) <= 50 and None not in truths
    initials = pc.max(pc.utf8_length(distinct)).as_py() == 1  # an F alone may be for female
    if not all_truths or (initials and len(set(truths)) < 2):
        return text.to_pandas().array
    values = pa.array(truths).take(pc.index_in(text, distinct)).to_numpy(zero_copy_only=False)
    return pd.array(values, "boolean") if text.null_count else values
