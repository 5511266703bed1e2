"""What kind each column of a training table is."""

import re
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype

from shrinkzoo.data.checks import as_numbers
from shrinkzoo.data.design.formula import Formula, parse_formula
from shrinkzoo.data.spellings import looks_like_date, looks_like_number
from shrinkzoo.errors import InputError, listing

MAX_LEVELS = 1000
_FEWEST_REPEATS = 3  # of the ids that several rows share, for a notice
_ID = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z](Id|ID)")
_COUNTER = re.compile(
    r"(?!(?-i:NO)$)(.*[\W_])?(no|nr|key|number)\.?"
    r"|index|idx|row|row_?(names?|id)|#|unnamed: [\d.]+",
    re.IGNORECASE,
)
_SUBJECT = re.compile(
    r"(subj(ect)?|patient|participant|person|respondent|individual|user|customer|judge|rater"
    r"|cent(er|re)|clinic|cluster|litter)"
    r"[\W_]?(id|no|nr|num(ber)?|code)?|[psu]id",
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


def survey(
    table: pd.DataFrame, formula: object = None, y_name: object = None, others: bool = True
) -> Survey:
    """Which columns are to be predictors, and of what kind, with notices about the `others`."""
    kinds = {name: _kind(name, table, dtype) for name, dtype in table.dtypes.items()}
    found = kinds
    parsed = None
    if formula is not None:
        usable = [name for name, kind in kinds.items() if not _is_aside(kind)]
        parsed = parse_formula(formula, list(kinds), usable, y_name)
        kinds = {x: _kind_in_formula(x, kinds[x], table, parsed) for x in parsed.columns}
    for name, kind in kinds.items():
        if kind is None:
            raise _stray_word(table[name])
    notices = []
    for reason in filter(_is_aside, Kind):
        names = [name for name, kind in kinds.items() if kind is reason]
        if names:
            notices.append(f"Set aside as {reason}: {listing(map(repr, names), 20)}.")
    used = {name: kind for name, kind in kinds.items() if kind and not _is_aside(kind)}
    if not others:
        return Survey(used, parsed, [])
    modelled = {*parsed.categories, *parsed.grouping_columns} if parsed else set()
    notices += _repeated_ids(table, {x: kind for x, kind in found.items() if x not in modelled})
    return Survey(used, parsed, notices + _counters(table, used))


def _is_aside(kind: Kind | None) -> bool:
    return kind not in (Kind.NUMBER, Kind.CATEGORY, None)


def _kind(name: str, table: pd.DataFrame, dtype: np.dtype | ExtensionDtype) -> Kind | None:
    """The column's kind, or None for numbers with a stray word."""
    is_id = bool(_ID.fullmatch(name))
    is_counter = bool(_COUNTER.fullmatch(name))
    if dtype.kind in "biuf" and not (is_id or is_counter):
        return Kind.NUMBER  # without a look, as there may be very many
    column = table[name].dropna()
    if column.empty:
        return Kind.EMPTY
    if isinstance(dtype, pd.CategoricalDtype):
        return Kind.CATEGORY
    inferred = pd.api.types.infer_dtype(column)
    if inferred in _TIMES:
        return Kind.DATE
    if inferred in _NUMBERS or inferred == "complex":
        values = as_numbers(column, f"Column {name!r}")
        if (values != np.round(values)).any() or inferred == "boolean":
            return Kind.NUMBER
        mean_step = np.ptp(values) / len(column)
        if is_counter and column.is_unique and len(column) >= 20 and mean_step < 20:
            return Kind.IDENTIFIER
        return _by_levels(column.value_counts()) if is_id else Kind.NUMBER
    if not all(map(pd.api.types.is_scalar, column.to_numpy(object)[:1000])):
        raise InputError(f"Column {name!r} holds lists or other objects. Encode it, or drop it.")
    return _kind_of_text(column.astype(str).str.strip().value_counts(), is_id)


def _kind_of_text(counts: pd.Series, is_id: bool) -> Kind | None:
    """The kind of a column with these counts of its values, or None as for `_kind`."""
    counts = counts[counts.index != ""]
    if counts.empty:
        return Kind.EMPTY
    if np.mean([looks_like_date(text) for text in counts.index[:200]]) > 0.6:
        return Kind.DATE
    plain = pd.to_numeric(counts.index, errors="coerce").notna()
    if plain.all() and not is_id:
        return Kind.NUMBER
    numeric = np.array(
        [x or looks_like_number(text) for x, text in zip(plain, counts.index, strict=True)]
    )
    numbers = counts[numeric]
    words = counts[~numeric]
    few_rows_of_words = words.sum() <= max(2, counts.sum() / 10) and words.sum() < numbers.sum()
    few_distinct_words = len(numbers) > 10 and len(words) <= 5
    if not is_id and (few_rows_of_words or few_distinct_words):
        return None
    kind = _by_levels(counts)
    measured = counts.index.str.fullmatch(_MEASURED.pattern)
    if _is_aside(kind) and not is_id and measured.mean() > 0.8:
        return None
    return kind


def _by_levels(counts: pd.Series) -> Kind:
    """Categories, unless there are too many, or too few rows share each."""
    levels = len(counts)
    rows = counts.sum()
    all_distinct = levels > 2 and levels == rows
    if all_distinct or levels > max(10, rows / 2):
        return Kind.IDENTIFIER
    return Kind.CATEGORY if levels <= MAX_LEVELS else Kind.NUMEROUS


def _kind_in_formula(
    name: str, kind: Kind | None, table: pd.DataFrame, formula: Formula
) -> Kind | None:
    """The kind of a column that the formula names, which is never set aside."""
    if name in formula.categories:
        # C() is for its own term alone, but only numbers can be anything else in another.
        has_numbers = kind is Kind.NUMBER or table[name].dtype.kind in "iuf"
        kind = Kind.NUMBER if has_numbers and name in formula.unwrapped else Kind.CATEGORY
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
    """The error for a column of numbers in which some cells are not plain numbers."""
    text = column.dropna().astype(str).str.strip()
    text = text[text != ""]
    plain = pd.to_numeric(text, errors="coerce").notna().to_numpy()
    others = text[~plain]
    words = others[[not looks_like_number(cell) for cell in others]]
    if len(words):
        culprits = words
    elif 0 < plain.mean() < 0.5:  # the rarer way of writing is the likelier mistake
        culprits = text[plain]
    else:
        culprits = others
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


def _repeated_ids(table: pd.DataFrame, kinds: dict[str, Kind | None]) -> list[str]:
    """Notices of identifiers that several rows share, whether or not they are predictors."""
    notices = []
    for name, kind in kinds.items():
        is_named = _SUBJECT.fullmatch(name) or (kind is Kind.CATEGORY and _ID.fullmatch(name))
        if not (is_named or kind in (Kind.IDENTIFIER, Kind.NUMEROUS)):
            continue
        counts = table[name].value_counts()
        counts = counts[(counts > 0) & (counts.index.astype(str).str.strip() != "")]
        repeated = counts[counts > 1]
        if len(repeated) >= _FEWEST_REPEATS and repeated.sum() >= len(table) / 10:
            notices.append(
                f"The ids in {name!r} repeat: {counts.sum():,} rows have {len(counts):,} of them. "
                "Rows are taken as independent, so if those of one id are alike, intervals are too "
                "narrow. Give each id an intercept of its own, as in "
                f'formula=". + (1 | {name if name.isidentifier() else f"`{name}`"})".'
            )
    return notices


def _counters(table: pd.DataFrame, kinds: dict[str, Kind]) -> list[str]:
    """Notices of columns that count the rows. They are kept, as one could be a time."""
    names = [name for name in table.columns[:2] if kinds.get(name) is Kind.NUMBER]
    return [
        f"{name!r} counts the rows, and is used as a number. Drop it if it is an identifier."
        for name in names
        if len(table) >= 20 and table[name].dtype.kind in "iu"
        if table[name].diff()[1:].eq(1).all()
    ]
