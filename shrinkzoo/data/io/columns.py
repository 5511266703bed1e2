"""What all formats do with their columns: name them, set an index aside, and blank out codes."""

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.progress import notify

if TYPE_CHECKING:
    from shrinkzoo.data.io.cells import Values

_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?|\.\.\.\d+)?")  # as pandas and readr call one


class Table(NamedTuple):
    frame: pd.DataFrame
    row_numbers: np.ndarray  # as a spreadsheet counts
    named: bool = True
    decimal: str | None = None  # if the file showed it
    sparse: bool = False  # whether the file leaves out what is zero


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(" ".join(name.split())) is not None


def distinct_names(given: list[str]) -> list[str]:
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


def tidy(
    values: dict[str, "Values"], given: list[str] | None, row_names: bool = False
) -> pd.DataFrame:
    """The columns as a frame, less blank ones without a name, an index, and exact repeats.

    `given` has the names as the file spells them, if it has a header. `row_names` says whether
    that header leaves out the first column, as R's does.
    """
    kept: dict[str, Values] = {}
    firsts: dict[str, Values] = {}  # the first column under each of the file's names
    renamed = []
    index = None
    for (name, column), old in zip(values.items(), given or [""] * len(values), strict=True):
        old = " ".join(old.split())
        if is_unnamed(old):
            if pd.isna(column).all():
                continue
            if given and not kept:
                labels = _as_index(column, row_names)
                index = index if labels is None else labels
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


def _as_index(column: "Values", row_names: bool) -> "Values | None":
    """A first column without a name, if it is worth keeping as the labels of the rows."""
    is_text = column.dtype.kind == "O"
    if column.dtype.kind == "i" and (np.diff(column) == 1).all():
        return None
    if not (is_text and pd.Index(column).is_unique):
        notify("Took the first column, which has no name, as an index. If it is data, name it.")
    return column if is_text or row_names else None


def without_codes(frame: pd.DataFrame, dialect: Dialect) -> pd.DataFrame:
    """The frame with NaN in place of the numbers that stand for a missing value."""
    codes = dialect.missing_codes
    if codes:
        for name in frame.select_dtypes("number"):
            frame[name] = frame[name].mask(frame[name].isin(codes))
    return frame
