"""Tables as CSV in which text stays text."""

import re

import pandas as pd

from shrinkzoo.runtime.files import PathLike, replacing

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?")


def to_csv(frame: pd.DataFrame, index: bool = True) -> str:
    """CSV text, with an apostrophe before any text that a spreadsheet would run as a formula."""
    frame = frame.rename(index=_defuse, columns=_defuse)
    text = {name: frame[name].map(_defuse) for name in frame if frame[name].dtype.kind == "O"}
    for name, column in text.items():
        frame[name] = column
    return frame.to_csv(index=index, lineterminator="\n")


def write_csv(frame: pd.DataFrame, path: PathLike, index: bool = True) -> None:
    """Write UTF-8, with a byte-order mark unless it is all ASCII: Excel needs one."""
    text = to_csv(frame, index)
    encoding = "utf-8" if text.isascii() else "utf-8-sig"
    with replacing(path) as temporary:
        temporary.write_text(text, encoding, errors="backslashreplace")


def _defuse(cell: object) -> object:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell
