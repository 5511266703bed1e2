"""From columns of text to numbers, truth values and gaps."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkzoo.data import spellings
from shrinkzoo.data.io.dialect import Dialect, is_among, option
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.progress import notify

_GLANCE = 8  # cells that are looked at before a whole column is
_OTHER = {".": ",", ",": "."}


class _Column(NamedTuple):
    text: pa.Array  # null in the sure gaps
    likely_gaps: list[str]  # the spellings that `numbers` takes as gaps too
    numbers: dict[str, np.ndarray]  # by each decimal mark under which every cell is one

    @property
    def is_ambiguous(self) -> bool:
        both = list(self.numbers.values())
        return len(both) == 2 and not np.array_equal(both[0], both[1], equal_nan=True)


def interpret(
    columns: dict[str, pa.Array], row_numbers: np.ndarray, dialect: Dialect, separator: str | None
) -> tuple[dict[str, Any], str | None]:
    """Each column's values, and the decimal mark if the file shows just one."""
    sure = _as_set(spellings.GAPS if dialect.gaps is None else dialect.gaps)
    likely = _as_set(spellings.LIKELY_GAPS if dialect.gaps is None else ())
    marks = dialect.decimal or ".,"
    read = {name: _read(cells, sure, likely, marks) for name, cells in columns.items()}
    read |= {x: read[x]._replace(numbers={}) for x in read if is_among(x, dialect.category)}
    gaps = sorted({gap for x in read.values() if x.numbers for gap in x.likely_gaps})
    if gaps:
        notify(
            f"Read {listing(map(repr, gaps))} as missing in every column. {option('gaps', 'NA')} "
            "sets the list."
        )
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
            text = _blanked(column.text, _as_set(gaps)) if gaps else column.text
            values[name] = _words(text, labels=is_among(name, [dialect.target]))
    return values, dialect.decimal or (next(iter(evident)) if len(evident) == 1 else None)


def _as_set(words: Iterable[str]) -> pa.Array:
    return pa.array(list(words), pa.large_string())


def _blanked(cells: pa.Array, gaps: pa.Array) -> pa.Array:
    found = pc.is_in(cells, gaps)
    return pc.if_else(found, None, cells) if found.true_count else cells


def _read(cells: pa.Array, sure: pa.Array, likely: pa.Array, marks: str) -> _Column:
    text = _blanked(pc.utf8_trim_whitespace(cells), sure)
    bare = _blanked(text, likely)
    glance = bare.drop_null()[:_GLANCE].to_pylist()
    if not all(map(spellings.looks_like_number, glance)) or (not glance and bare is not text):
        return _Column(text, [], {})
    gaps = [] if bare is text else text.filter(bare.is_null()).drop_null().unique().to_pylist()
    return _Column(text, gaps, _numbers(bare, marks) or _dressed_numbers(bare, marks))


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^({pattern})$")


def _numbers(cells: pa.Array, marks: str) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray | None] = {}
    glance = cells.drop_null()[:_GLANCE].to_pylist()
    for mark in marks:
        if not all(re.fullmatch(spellings.NUMBERS[mark], cell) for cell in glance):
            continue
        if mark == "." and (plain := _cast(cells)) is not None:
            if plain.dtype.kind == "i":
                return dict.fromkeys(_OTHER, plain)
            found[mark] = plain
        elif not _matches(cells, spellings.NUMBERS[mark]).false_count:
            plain = pc.replace_substring(pc.replace_substring(cells, _OTHER[mark], ""), ",", ".")
            found[mark] = _cast(plain)
    return {mark: values for mark, values in found.items() if values is not None}


def _cast(cells: pa.Array) -> np.ndarray | None:
    """Integers if all are written as such and none is missing."""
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
    """Money in one currency, percentages, debts in parentheses, and spaces between thousands."""
    symbols = pc.extract_regex(cells, f"(?P<symbol>{spellings.CURRENCY})").drop_null()
    percent = pc.ends_with(cells, "%")
    if len(symbols.field(0).unique()) > 1 or (percent.true_count and percent.false_count):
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
    by_point, by_comma = column.numbers["."], column.numbers[","]
    row = int(np.argmax(np.nan_to_num(by_point) != np.nan_to_num(by_comma)))
    cell = column.text[row].as_py()
    mark = evident[0] if len(evident) == 1 else None
    if not evident:
        throughout = not pc.match_substring(column.text, ".").false_count
        mark = (
            "." if separator == "," else usual or ("." if throughout and separator != ";" else None)
        )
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


def _words(text: pa.Array, labels: bool) -> Any:
    """Truth values if all are, and else text. Labels such as yes and no keep their one spelling."""
    distinct = text.unique().drop_null()
    words = [word.lower() for word in distinct[:50].to_pylist()]
    truths = [spellings.TRUTHS.get(word) for word in words]
    if labels and len(set(truths)) == len(words) and not {"true", "false"} & set(words):
        return text.to_pandas().array
    initials = pc.max(pc.utf8_length(distinct)).as_py() == 1  # an F alone may be for female
    if not truths or None in truths or len(distinct) > 50 or (initials and len(set(truths)) < 2):
        return text.to_pandas().array
    values = pa.array(truths).take(pc.index_in(text, distinct)).to_numpy(zero_copy_only=False)
    return pd.array(values, "boolean") if text.null_count else values
