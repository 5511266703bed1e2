"""Weka's ARFF files, through SciPy."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd

from shrinkzoo.data.io.columns import Table
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.formats import decoding
from shrinkzoo.data.io.typed import typed_table
from shrinkzoo.errors import InputError
from shrinkzoo.runtime.memory import require_room_for_table

_AWKWARD = re.compile(
    r"""(?<![^\s,{])(?P<mark>['"])(?P<quoted>(\\.|(?!(?P=mark))[^\\])*)(?P=mark)"""
    r"|(?P<comment>(?<!\S)%.*)|[=%'\"]|[^\x00-\x7f]+"
)
_PADDING = re.compile(r"(?<=[,{])\s+|\s+(?=[,}])")
_CELL_BYTES = 32  # as SciPy holds each as an object at first


def is_arff(lines: Iterable[str]) -> bool:
    first = next((line for line in lines if line.strip()[:1] not in ("", "%")), "")
    return re.match(r"\s*@(relation|attribute)\s", first, re.IGNORECASE) is not None


def read_arff(lines: Iterable[str], dialect: Dialect) -> Table:
    """Nominal attributes become categories, in their declared order."""
    from scipy.io.arff import loadarff

    header, rows = _sections(lines)
    text = "\n".join([*header, *rows, ""])
    with decoding("ARFF"):
        longest_cell = csv.field_size_limit()
        try:
            records, attributes = loadarff(io.StringIO(text))
        except (OSError, ValueError) as error:
            raise ValueError(_unescape(str(error))) from error
        finally:
            csv.field_size_limit(longest_cell)  # SciPy lifts it for the whole process
        columns = {_unescape(x): _column(records[x], *attributes[x]) for x in attributes}
    return typed_table(pd.DataFrame(columns), dialect)


def _sections(lines: Iterable[str]) -> tuple[list[str], list[str]]:
    """The header and the rows, checked for what SciPy would refuse obscurely or pass over."""
    numbered = enumerate(lines, start=1)
    header = []
    width = 0
    for _, line in numbered:
        header.append(_plain(line))
        keyword, name, kind, *_ = *header[-1].split(), "", "", ""
        width += keyword.lower() == "@attribute"
        if keyword.lower() == "@attribute" and kind.lower() in ("string", "relational"):
            raise InputError(
                f"It is ARFF with the {kind.lower()} attribute {_unescape(name)!r}, which cannot "
                "be read. Remove that attribute, or save the table as CSV."
            )
        if keyword.lower() == "@attribute" and header[-1].lower().split()[2:] == ["date"]:
            header[-1] += " yyyy-MM-ddTHH:mm:ss"  # Weka's default, which SciPy lacks
        if keyword.lower() == "@data":
            break
    else:
        raise InputError("It is ARFF without a @data line.")
    rest = [line for _, line in numbered]
    require_room_for_table(len(rest), width, besides=len(rest) * (_CELL_BYTES * width + 200))
    rows = []
    for number, line in enumerate(rest, start=len(header) + 1):
        row = _plain(line).replace("\t", ",")
        if row.startswith("{"):
            raise InputError("It is sparse ARFF, which cannot be read. Save it as libsvm or CSV.")
        if row and row.count(",") + 1 != width:
            raise InputError(
                f"Row {number} has {row.count(',') + 1} values for {width} attributes."
            )
        if row:
            rows.append(row)
    return header, rows


def _plain(line: str) -> str:
    """The line in ASCII, without quotation marks, comments or padding.

    SciPy takes the quoting and the spacing of the first row for those of all, and only ASCII.
    """
    line = _AWKWARD.sub(_escape, line).strip()
    return _PADDING.sub("", line).replace("{", " {").strip()


def _escape(match: re.Match[str]) -> str:
    if match["comment"]:
        return ""
    text = match[0] if match["mark"] is None else re.sub(r"\\(.)", r"\1", match["quoted"])
    return quote(text or " ", safe=":/+?").replace("%", "=")


def _unescape(text: str) -> str:
    return unquote(text.replace("=", "%"))


def _column(values: np.ndarray, kind: str, declared: Any) -> Any:
    if kind == "date":
        return values.astype("datetime64[s]")
    if kind != "nominal":
        return values
    levels = pd.Index([level for level in dict.fromkeys(declared) if level != "?"])
    codes = levels.get_indexer(values.astype(str))
    return pd.Categorical.from_codes(codes, [_unescape(level) for level in levels])
