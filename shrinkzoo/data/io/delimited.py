"""From the bytes of delimited text to a table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import charset_normalizer

from shrinkzoo.data.io.columns import Table
from shrinkzoo.data.io.dialect import Dialect, option
from shrinkzoo.data.io.heading import Record
from shrinkzoo.data.io.untyped import untyped_table
from shrinkzoo.data.spellings import looks_like_number
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.memory import require_room_for_table
from shrinkzoo.runtime.progress import notify

# The library ranks encodings by how much like prose the text looks, and no table does.
_RARITY = {"utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1, "utf_16_le": 2, "utf_16_be": 2}
_USUAL = "UTF-8, UTF-16 or Windows-1252"
_MOST_MESS = 3.25  # on the library's scale; UTF-16 that is read a byte at a time scores 4
_SEPARATORS = "\t;|, "  # of two that fit equally well, the earlier is less often inside a cell
_LINES = 100
_ROW_BYTES = 32  # for its number, and the positions of its cells


class Text(NamedTuple):
    """A file's bytes, which are known to be text in this encoding."""

    data: bytes
    encoding: str

    @classmethod
    def of(cls, data: bytes, dialect: Dialect) -> "Text":
        encoding = dialect.encoding or _detect_encoding(data)
        _check_text(data, encoding, detected=not dialect.encoding)
        return cls(data, encoding)

    def lines(self, skip: int | None = None) -> Iterator[str]:
        stream = io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline="")
        return islice(chain([stream.readline().removeprefix("\ufeff")], stream), skip, None)


class Split(NamedTuple):
    records: Iterator[Record]
    separator: str
    may_split_numbers: bool  # whether the separator could as well be a decimal comma


def read_delimited(text: Text, dialect: Dialect) -> Table:
    records, separator, may_split_numbers = split_lines(text.lines(), dialect)
    _require_room(text.data, separator)
    return untyped_table(records, dialect, separator, may_split_numbers)


def split_lines(stream: Iterator[str], dialect: Dialect) -> Split:
    """Only the first lines are read at once."""
    first = next(stream).removeprefix("\ufeff")
    skip = dialect.skip or 0
    hint = re.fullmatch(r'"?sep=([^"\r\n])"?\s*', first)  # which Excel obeys, and hides
    lines = chain([] if hint else [first], stream)
    head = list(islice(lines, skip + _LINES))
    separator = dialect.separator or (hint[1] if hint else _find_separator(head[skip:]))
    may_split_numbers = separator == "," and not any('"' in x or "." in x for x in head[skip + 1 :])
    return Split(_records(chain(head, lines), separator), separator, may_split_numbers)


def _require_room(data: bytes, separator: str) -> None:
    """Short cells take far more memory than their text, so they are counted first."""
    rows = max(data.count(b"\n"), data.count(b"\r"), 1)
    separators = data.count(separator.encode())
    if separator == " ":  # which may come in runs
        separators = min(separators, len(data) - separators)
    columns = 1 + round(separators / rows)
    require_room_for_table(rows, columns, besides=2 * len(data) + _ROW_BYTES * rows)


def _detect_encoding(data: bytes) -> str:
    """The most usual of the encodings that fit."""
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=list(_RARITY),
        threshold=_MOST_MESS,
        preemptive_behaviour=False,  # a cell that says "charset=cp1252" declares nothing
    )
    match = min(matches, key=lambda match: _RARITY[match.encoding], default=None)
    if match is None:
        raise _not_text(_USUAL)
    return match.encoding


def _check_text(data: bytes, encoding: str, detected: bool) -> None:
    """Refuse what is not text in this encoding, and give a notice if the encoding is a guess."""
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise _not_text(_USUAL if detected else encoding) from None
    if "\0" in text:
        raise InputError(
            "It is not text, or of any other known format. If it is UTF-16 without a byte-order "
            f"mark, give {option('encoding', 'utf-16-le')} or {option('encoding', 'utf-16-be')}."
        )
    if detected and encoding == "cp1252" and (non_ascii := re.search(r"[^\x00-\x7f]", text)):
        notify(
            f"Read the file as Windows-1252, in which it has {non_ascii[0]!r}. If that is wrong, "
            f"give another encoding, such as {option('encoding', 'cp1250')}."
        )


def _not_text(encodings: str) -> InputError:
    example = "utf-8" if "jis" in encodings.lower() else "shift-jis"
    return InputError(
        f"It is not text in {encodings}, or of any other known format. If it is text, give its "
        f"encoding, such as {option('encoding', example)}."
    )


def _split(lines: Iterable[str], separator: str) -> "csv.Reader":  # type: ignore[name-defined]
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_separator(lines: list[str]) -> str:
    """The separator that splits the most lines into the same number of cells."""
    scores = {separator: _agreement(lines, separator) for separator in _SEPARATORS}
    if 2 * scores[" "] < 3 * sum(bool(line.strip()) for line in lines):  # mere words with spaces
        scores[" "] = 0
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _agreement(lines: list[str], separator: str) -> int:
    """A score for how evenly the separator splits the lines: 0 if it cannot be theirs."""
    try:
        rows = [cells for cells in _split(lines, separator) if cells]
    except csv.Error:
        return 0
    counts = Counter(len(cells) for cells in rows if len(cells) > 1)
    if separator == " " and (not counts or _is_split_otherwise(rows)):
        return 0
    agreeing = max(counts.values(), default=0)
    if 2 * counts.total() < len(rows) and agreeing <= 1:
        return 0
    # Rows that end early agree less than those of the same length, but more than none.
    return agreeing + counts.total()


def _is_split_otherwise(rows: list[list[str]]) -> bool:
    """Whether rows that were split at spaces show another separator.

    If all are as wide as a first row that has none, one further down is just text.
    """
    even = len(rows[0]) > 2 and all(len(cells) == len(rows[0]) for cells in rows)
    return _has_other_separator(rows[0 if even else len(rows) // 2])


def _has_other_separator(cells: list[str]) -> bool:
    return any(re.search("[;|,]", cell) and not looks_like_number(cell) for cell in cells)


def _records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """The numbered rows, checked for quotation marks that join what should be several."""
    reader = _split(lines, separator)
    number = 0
    lines_read = 0
    widest = 1
    doubtful = []
    try:
        for number, cells in enumerate(reader, start=1):
            widest = max(widest, len(cells))
            extra_lines = reader.line_num - lines_read - 1
            lines_read = reader.line_num
            if extra_lines:
                if _swallows_rows(cells, separator, widest):
                    raise InputError(f"A quotation mark in row {number} is never closed.")
                quoted_separators = sum(cell.count(separator) for cell in cells)
                if widest > 1 and quoted_separators == extra_lines * (widest - 1):
                    doubtful.append(number)
            yield number, cells
    except csv.Error as error:
        raise InputError(f"Row {number + 1} may have an unclosed quotation mark: {error}") from None
    if doubtful:
        notify(
            f"In row {listing(doubtful)}, quotation marks join lines that could be rows of their "
            "own. If they are ditto or inch marks, remove them."
        )


def _swallows_rows(cells: list[str], separator: str, width: int) -> bool:
    """Whether a cell of several lines has cut its row short, or holds what could be whole rows."""
    if len(cells) < width:
        return True
    later = [line for cell in cells for line in cell.splitlines()[1:]]
    like_rows = all(line.count(separator) == width - 1 for line in later)
    return width > 1 and len(later) > 1 and like_rows
