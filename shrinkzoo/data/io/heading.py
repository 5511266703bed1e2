"""Where a table starts among its first records, and whether it has a header."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from shrinkzoo.data.io.dialect import option
from shrinkzoo.data.spellings import is_missing, looks_like_number
from shrinkzoo.errors import InputError

type Record = tuple[int, list[str]]  # a row's number, as a spreadsheet counts, and its cells

_ROW_NUMBER = re.compile(r"\d+(\.\d+)*|NA(\.\d+)?")  # R calls the second copy of row 7 "7.1"
_MOST_SUBHEADINGS = 4  # rows under the names
_EITHER = f"Give {option('header', True)} or {option('header', False)}."


class Heading(NamedTuple):
    top: int  # the position of the first record that is no title
    body: int  # and of the first that holds data
    names: list[str] | None
    width: int
    guessed: bool = False  # whether the names could as well be data
    row_names: bool = False  # whether the header leaves out a first column, as R's does


class _Sample:
    """The first records, and which columns hold numbers further down."""

    def __init__(self, records: list[Record]) -> None:
        self.row_numbers = [number for number, _ in records]
        self.rows = [[cell.strip() for cell in cells] for _, cells in records]
        filled = [sum(map(bool, cells)) for cells in self.rows]
        # How many cells a well-filled row has. A row is full if it has over half as many.
        self.used = int(np.quantile(filled, 0.75, method="higher"))
        # A header may leave an index without a name.
        counts = [n + (n > 0 and not cells[0]) for n, cells in zip(filled, self.rows, strict=True)]
        self.full = [index for index, count in enumerate(counts) if 2 * count > self.used]
        self.later = [self.rows[index] for index in self.full[len(self.full) // 2 :]]
        self.width = Counter(map(len, self.later)).most_common(1)[0][0]
        votes: Counter[int] = Counter()
        for cells in self.later:
            for column, cell in enumerate(cells):
                if not is_missing(cell):
                    votes[column] += 3 if looks_like_number(cell) else -2  # over 40% will do
        self.numeric = sorted(column for column, vote in votes.items() if vote > 0)

    def split(self, index: int) -> tuple[list[str], list[str]]:
        """A record's numbers and words, in the columns of numbers."""
        row = self.rows[index]
        cells = [row[x] for x in self.numeric if x < len(row) and not is_missing(row[x])]
        numbers = [cell for cell in cells if looks_like_number(cell)]
        words = [cell for cell in cells if not looks_like_number(cell)]
        return numbers, words

    def is_wordy(self, index: int) -> bool:
        """Whether a record has words in the columns of numbers, and no fewer than numbers."""
        numbers, words = self.split(index)
        return len(words) >= max(1, len(numbers))

    def follows_a_blank(self, index: int) -> bool:
        return index > 0 and self.row_numbers[index] > self.row_numbers[index - 1] + 1


def find_heading(
    records: list[Record], header: bool | None, titled: bool, may_split_numbers: bool
) -> Heading:
    """Where the table starts, and its names.

    `titled` says whether rows may stand above it, and `may_split_numbers` whether two cells could
    be one number with a decimal comma.
    """
    sample = _Sample(records)
    top = _find_top(sample) if titled else 0
    guessed = header is None and (not sample.numeric or _has_numerals(sample, top))
    if header is None:
        header = _is_header(sample, top)
        if not header and top and len(sample.rows[top - 1]) == sample.width - 1 == 1:
            raise InputError(
                f"Row {sample.row_numbers[top - 1]} has one cell, and the next has two. For one "
                f"column give another separator, such as {option('separator', ';')}; under a "
                f"title give {option('skip', sample.row_numbers[top] - 1)}."
            )
    if not header:
        while top and sum(map(bool, sample.rows[top - 1])) > 1 and not sample.split(top - 1)[1]:
            top -= 1  # a first row with many missing values
        return Heading(top, top, None, max(map(len, sample.rows[top:])))
    names = sample.rows[top]
    body = _find_body(sample, top)
    row_names = len(names) == sample.width - 1 and _has_row_names(
        sample.rows[body:], sample.width, may_split_numbers
    )
    if row_names:
        names = ["", *names]
    if names[0] == "#" and len(names) == sample.width + 1:  # as NumPy writes a header
        names = names[1:]
    if len(names) > max(map(len, sample.rows[body:]), default=len(names)) and names[-1]:
        raise InputError(
            f"Row {sample.row_numbers[top]} has {len(names)} names, but no row has as many cells. "
            f"Quote any name that holds the separator, or give another, as in "
            f"{option('separator', ';')}."
        )
    return Heading(top, body, names, len(names), guessed, row_names)


def _find_body(sample: _Sample, top: int) -> int:
    """The position of the first data, under any units, questions or further lines of names."""
    body = top + 1
    while body + 1 < len(sample.rows) and body - top <= _MOST_SUBHEADINGS:
        numbers, words = sample.split(body)
        is_measured = body > top + 1 and _has_numerals(sample, body)  # such as <0.5
        if numbers or len(words) < 2 or is_measured:
            break
        body += 1
    return body


def _has_numerals(sample: _Sample, top: int) -> bool:
    """Whether, in a column of numbers, the record has a cell that starts like one, as <5 does."""
    return any(cell.lstrip("<>~ ")[:1].isdigit() for part in sample.split(top) for cell in part)


def _find_top(sample: _Sample) -> int:
    """The position of the table's top: the wordy record above the data with the most names."""
    wordy = [index for index in sample.full[:30] if sample.is_wordy(index)]
    data = next((index for index in sample.full if index not in wordy), len(sample.rows))
    apart = [
        index for index in wordy if sample.follows_a_blank(index) and not sample.split(index)[0]
    ]
    above = [index for index in wordy if index < data] or apart[:1]

    def merit(index: int) -> tuple[int, bool, int]:
        names = len(set(sample.rows[index]) - {""})
        return names, sample.follows_a_blank(index), index if sample.used == 1 else -index

    return max(above, key=merit, default=sample.full[0])


def _is_header(sample: _Sample, top: int) -> bool:
    """Whether the top record holds names. It is an InputError if that cannot be told."""
    if sample.is_wordy(top):
        return True
    first = sample.rows[top]
    rest = sample.rows[top + 1 :]
    # A word that comes again further down its column is data.
    recurs = any(
        cell and column not in sample.numeric and [cell] == row[column : column + 1]
        for row in rest
        for column, cell in enumerate(first)
    )
    if recurs or not sample.numeric:
        return not recurs
    numbers, words = sample.split(top)
    if not numbers:
        return all(first[1:])  # such as "NA" for a name
    # Names may be years, wavelengths or positions, which come in order as data hardly do.
    below = [_steps(sample.split(index)[0]) for index in range(top + 1, len(sample.rows))[:5]]
    steps = _steps(numbers)
    if _ordered(steps) and words and (len(steps) > 1 or steps[0] == 1):
        return True
    if len(steps) > 1 and _ordered(steps) and not any(map(_ordered, below)):
        if np.allclose(steps, steps[0]) or len(steps) > 8:
            return True
    elif not words:
        return False
    if not words and not _has_lone_label(sample, top):
        return False
    raise InputError(f"Row {sample.row_numbers[top]} could hold names or data. {_EITHER}")


def _steps(numbers: list[str]) -> np.ndarray:
    """The differences between neighbours, or one zero if any is not a plain number."""
    try:
        values = np.array([float(number.replace(",", ".")) for number in numbers])
    except ValueError:
        return np.zeros(1)
    return np.diff(values.clip(-1e100, 1e100))


def _ordered(steps: np.ndarray) -> bool:
    return len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())


def _has_lone_label(sample: _Sample, top: int) -> bool:
    """Whether the record has a word in any column."""
    return any(x and not looks_like_number(x) and not is_missing(x) for x in sample.rows[top])


def _has_row_names(rows: list[list[str]], width: int, may_split_numbers: bool) -> bool:
    """Whether the first cells are row names, which R writes in every row but the header."""
    names = [row[0] for row in rows]
    if not any(len(row) == width and row[-1] for row in rows) or len(set(names)) < len(names):
        return False
    counted = names == [str(number) for number in range(1, len(names) + 1)]
    subset = not may_split_numbers and all(map(_ROW_NUMBER.fullmatch, names))
    return counted or subset or not any(map(looks_like_number, names))
