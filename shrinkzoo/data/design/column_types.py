"""What kind each column of a training table is."""

import re
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_numbers
from shrinkzoo.data.design.formula import Formula, parse_formula
from shrinkzoo.data.spellings import looks_like_date, looks_like_number
from shrinkzoo.errors import InputError, listing

MAX_LEVELS = 1000
_ID = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z](Id|ID)")
_COUNTER = re.compile(
    r"(?!(?-i:NO)$)(.*[\W_])?(no|nr|key|number)\.?"
    r"|index|idx|row|row_?(names?|id)|#|unnamed: [\d.]+",
    re.IGNORECASE,
)
_MEASURED = re.compile(r"[<>≤≥~]? ?[+-]?[\d.,]+(-|%| [^\d\s]{1,6})?")  # <1.5, 61 kg
_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")
_TIMES = ("datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period")


class Kind(StrEnum):
    """The text of those that are set aside says why."""

    NUMBER = "number"
    CATEGORY = "category"
    EMPTY = "empty"
    DATE = "dates or times"
    IDENTIFIER = "identifiers or free text"
    NUMEROUS = f"having over {MAX_LEVELS:,} categories"


class Survey(NamedTuple):
    kinds: dict[str, Kind]  # of the columns that are to be used
    formula: Formula | None
    notices: list[str]


def survey(table: pd.DataFrame, formula: Any = None, y_name: Any = None) -> Survey:
    kinds = {name: _kind(name, table, dtype) for name, dtype in table.dtypes.items()}
    usable = [name for name, kind in kinds.items() if not _is_aside(kind)]
    if formula is not None:
        formula = parse_formula(formula, list(kinds), usable, y_name)
        kinds = {x: _kind_in_formula(x, kinds[x], table, formula) for x in formula.columns}
    for name, kind in kinds.items():
        if kind is None:
            raise _stray_word(table[name])
    notices = [
        f"Set aside as {kind}: {listing(map(repr, names), 20)}."
        for kind in filter(_is_aside, Kind)
        if (names := [name for name in kinds if kinds[name] is kind])
    ]
    used = {name: kind for name, kind in kinds.items() if kind and not _is_aside(kind)}
    return Survey(used, formula, notices + _counters(table, used))


def _is_aside(kind: Kind | None) -> bool:
    return kind not in (Kind.NUMBER, Kind.CATEGORY, None)


def _kind(name: str, table: pd.DataFrame, dtype: Any) -> Kind | None:
    """None for numbers with a stray word."""
    is_id, is_counter = _ID.fullmatch(name), _COUNTER.fullmatch(name)
    if dtype.kind in "biuf" and not (is_id or is_counter):
        return Kind.NUMBER  # without a look, as there may be very many
    column = table[name].dropna()
    if column.empty:
        return Kind.EMPTY
    if isinstance(dtype, pd.CategoricalDtype):
        return Kind.CATEGORY
    if (inferred := pd.api.types.infer_dtype(column)) in _TIMES:
        return Kind.DATE
    if inferred in _NUMBERS or inferred == "complex":
        values = as_numbers(column, f"Column {name!r}")
        if (values != np.round(values)).any() or inferred == "boolean":
            return Kind.NUMBER
        if is_counter and column.is_unique and len(column) >= 20 > np.ptp(values) / len(column):
            return Kind.IDENTIFIER
        return _by_levels(column.value_counts()) if is_id else Kind.NUMBER
    if not all(map(pd.api.types.is_scalar, column.to_numpy(object)[:1000])):
        raise InputError(f"Column {name!r} holds lists or other objects. Encode it, or drop it.")
    return _kind_of_text(column.astype(str).str.strip().value_counts(), bool(is_id))


def _kind_of_text(counts: pd.Series, is_id: bool) -> Kind | None:
    if (counts := counts[counts.index != ""]).empty:
        return Kind.EMPTY
    if np.mean([looks_like_date(text) for text in counts.index[:200]]) > 0.6:
        return Kind.DATE
    plain = pd.to_numeric(counts.index, errors="coerce").notna()
    if plain.all() and not is_id:
        return Kind.NUMBER
    numeric = np.array(
        [x or looks_like_number(text) for x, text in zip(plain, counts.index, strict=True)]
    )
    numbers, words = counts[numeric], counts[~numeric]
    few = words.sum() <= max(2, counts.sum() / 10) and words.sum() < numbers.sum()
    if not is_id and (few or len(numbers) > 10 >= 2 * len(words)):
        return None
    kind, measured = _by_levels(counts), counts.index.str.fullmatch(_MEASURED.pattern)
    return None if _is_aside(kind) and not is_id and measured.mean() > 0.8 else kind


def _by_levels(counts: pd.Series) -> Kind:
    levels, rows = len(counts), counts.sum()
    if 2 < levels == rows or levels > max(10, rows / 2):
        return Kind.IDENTIFIER
    return Kind.CATEGORY if levels <= MAX_LEVELS else Kind.NUMEROUS


def _kind_in_formula(name: str, kind: Kind | None, table: pd.DataFrame, formula: Formula) -> Any:
    """A column that is named is never set aside."""
    if name in formula.categories:
        kind = Kind.CATEGORY
    elif _is_aside(kind):
        if table[name].dtype.kind not in "iuf":
            raise InputError(
                f"The formula names {name!r}, which would be set aside as {kind}. Write "
                f"C({name}) to use it as categories."
            )
        kind = Kind.NUMBER
    for text, expression in formula.expressions.items():
        if kind is Kind.CATEGORY and name in expression.columns:
            raise InputError(f"{text} in the formula needs numbers, but {name!r} is categories.")
    return kind


def _stray_word(column: pd.Series) -> InputError:
    text = column.dropna().astype(str).str.strip()
    plain = pd.to_numeric(text := text[text != ""], errors="coerce").notna().to_numpy()
    words = text[~plain][[not looks_like_number(cell) for cell in text[~plain]]]
    culprits = words if len(words) else text[plain if 0 < plain.mean() < 0.5 else ~plain]
    if plain.any() and not len(words):
        return InputError(
            f"Column {column.name!r} writes its numbers in different ways, such as "
            f"{culprits.iloc[0]!r} in row {culprits.index[0]}. Write them all alike."
        )
    return InputError(
        f"Column {column.name!r} holds text, such as {culprits.iloc[0]!r} in row "
        f"{culprits.index[0]}, where it should have plain numbers ({len(culprits):,} of "
        f"{len(column):,} rows). Correct it; or read that as missing, with gaps= (--gaps); or give "
        "the column the category dtype (--category)."
    )


def _counters(table: pd.DataFrame, kinds: dict[str, Kind]) -> list[str]:
    """A row counter under a name that gives no hint could be a time, so it is kept."""
    names = [name for name in table.columns[:2] if kinds.get(name) is Kind.NUMBER]
    return [
        f"{name!r} counts the rows, and is used as a number. Drop it if it is an identifier."
        for name in names
        if len(table) >= 20 and table[name].dtype.kind in "iu"
        if table[name].diff()[1:].eq(1).all()
    ]
