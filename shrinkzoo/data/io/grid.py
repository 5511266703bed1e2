"""From records to columns of text, without the titles, notes and blank rows around them."""

import re
from collections.abc import Iterator
from itertools import batched, chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shrinkzoo.data.io.dialect import Dialect, option
from shrinkzoo.data.io.heading import Heading, Record, find_heading
from shrinkzoo.data.spellings import is_missing, looks_like_number
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.memory import require_room_for_table
from shrinkzoo.runtime.progress import notify

_SAMPLED_CELLS = 100_000
_CELLS_AT_ONCE = 200_000
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


class Grid(NamedTuple):
    heading: Heading
    row_numbers: np.ndarray
    columns: list[pa.Array]


def arrange(records: Iterator[Record], dialect: Dialect, may_split_numbers: bool) -> Grid:
    """The table among the records: its heading, its rows' numbers and its columns of text."""
    return _grid(*_body(records, dialect, may_split_numbers))


def arrange_in_pieces(
    records: Iterator[Record], dialect: Dialect, may_split_numbers: bool, cells: int
) -> Iterator[Grid]:
    """As `arrange`, in pieces of about so many cells."""
    heading, body = _body(records, dialect, may_split_numbers)
    for first in body:
        yield _grid(heading, chain([first], islice(body, cells // heading.width)))


def _body(
    records: Iterator[Record], dialect: Dialect, may_split_numbers: bool
) -> tuple[Heading, Iterator[Record]]:
    skip = dialect.skip or 0
    filled = (x for x in records if x[0] > skip and "".join(x[1]).strip(" \t\xa0\x1a"))
    head = list(islice(filled, 30))
    if not any("".join(cells).strip() for _, cells in head):
        raise InputError("It is empty.")
    head += islice(filled, min(200, _SAMPLED_CELLS // len(head[-1][1])))
    head = [record for record in head if "".join(record[1]).strip()]
    heading = find_heading(head, dialect.header, dialect.skip is None, may_split_numbers)
    _tell(head, heading, dialect)
    body = _without_footer(chain(head[heading.body :], filled), heading.width)
    return heading, _even(body, heading)


def _grid(heading: Heading, body: Iterator[Record]) -> Grid:
    row_numbers, cells = _collect(body, heading.width)
    if not len(row_numbers):
        raise InputError("It has no rows of data.")
    blanks = row_numbers[:-1][np.diff(row_numbers) > 1] + 1
    if len(blanks):
        notify(f"Skipped rows that hold no data, the first of them row {blanks[0]}.")
    starts = np.arange(len(row_numbers)) * heading.width
    return Grid(heading, row_numbers, [cells.take(starts + x) for x in range(heading.width)])


def _collect(records: Iterator[Record], width: int) -> tuple[np.ndarray, pa.Array]:
    """The rows' numbers, and all their cells in one array, row after row."""
    numbers = [np.zeros(0, int)]
    chunks = [pa.array([], pa.large_string())]
    for batch in batched(records, 1 + _CELLS_AT_ONCE // width):
        numbers.append(np.array([number for number, _ in batch]))
        require_room_for_table(sum(map(len, numbers)), width)  # short rows have been padded
        chunks.append(pa.array([x for _, cells in batch for x in cells], pa.large_string()))
    return np.concatenate(numbers), pa.concat_arrays(chunks)


def _tell(head: list[Record], heading: Heading, dialect: Dialect) -> None:
    """Give a notice for each guess about the heading."""
    if heading.top:
        notify(
            f"Took the table to start in row {head[heading.top][0]}, under a title. If not, give "
            f"the number of rows above it, as in {option('skip', 0)}."
        )
    if heading.body > heading.top + 1:
        rows = listing(number for number, _ in head[heading.top + 1 : heading.body])
        noun = "row" if heading.body == heading.top + 2 else "rows"
        notify(f"Skipped {noun} {rows}, with words in place of numbers.")
    if heading.guessed:
        notify(
            f"Took row {head[heading.top][0]} to hold the names. If it holds data, give "
            f"{option('header', False)}."
        )
    if heading.names is None and dialect.header is None:
        notify(
            f"Found no header, so the columns are x0, x1 and so on. If there is one, give "
            f"{option('header', True)}."
        )


def _without_footer(records: Iterator[Record], width: int) -> Iterator[Record]:
    """The records, less any notes and totals at the end."""
    held: list[Record] = []
    seen: set[str] = set()
    for record in records:
        held.append(record)
        _, cells = record
        footer = _could_be_footer(cells, width)
        if footer:
            # A word that heads a second row is a category, as in a total hip replacement.
            first = cells[0].strip()
            footer = not (_TOTAL.fullmatch(first) and first in seen)
            seen.add(first)
        if not footer:
            yield from held
            held = []
    if held:
        rows = listing(number for number, _ in held)
        notify(f"Skipped the notes or totals under the table, in row {rows}.")


def _could_be_footer(cells: list[str], width: int) -> bool:
    """Whether the row holds totals, or a note in its first cell and nothing else."""
    if width < 2:
        return False
    first = cells[0].strip()
    if _TOTAL.fullmatch(first):
        return True
    if (len(cells) > 1 and cells[1]) or any(cell.strip() for cell in cells[1:]):
        return False
    is_note = len(cells) == 1 or (width > 2 and (first.count(" ") > 1 or ":" in first))
    return is_note and not looks_like_number(first) and not is_missing(first)


def _even(records: Iterator[Record], heading: Heading) -> Iterator[Record]:
    """The records, each with as many cells as the header, less any that repeat the header."""
    width = heading.width
    names = heading.names
    short = []
    for number, cells in records:
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"Row {number} has more fields than the {width} of the rows above. Quote any cell "
                f"that holds the separator, or give another, as in {option('separator', ';')}."
            )
        if len(cells) < width:
            short.append(number)
        # The first cell alone settles nearly every row, and quickly.
        if names and cells[0].strip() == names[0] and [cell.strip() for cell in cells] == names:
            continue
        if len(cells) != width:
            cells = (cells + [""] * width)[:width]
        yield number, cells
    if short:
        notify(f"Took the cells that are lacking to be the last ones, in row {listing(short)}.")
