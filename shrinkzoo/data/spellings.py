"""How people write missing values, truth values, numbers and dates.

The patterns suit both `re` and RE2.
"""

import re

_MISSING = ("", "?", "na", "n/a", "n.a.", "nan", "-nan", "null", "#n/a", "#na", "<na>")
MISSING = frozenset({*_MISSING, *map(str.upper, _MISSING), "N/a", "NaN", "NaT", "Null", r"\N"})
# These could be a category, so they count as missing only in a table that has them among numbers.
LIKELY_MISSING = frozenset(
    {"None", "nil", "missing", "Missing", "MISSING", "-", "--", "---", "–", "—", ".", ".."}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!", "#NAME?"}
)
TRUTHS = {
    **dict.fromkeys(("true", "yes", "t", "y"), True),
    **dict.fromkeys(("false", "no", "f", "n"), False),
}
CURRENCY = "[$€£¥₹]"
SPACING = "[ '’\u00a0\u202f\u2009]"  # between thousands


def _number(decimal: str, thousands: str) -> str:
    """The pattern of a number with this decimal mark and this thousands separator."""
    plain = rf"([0-9]+({decimal}[0-9]*)?|{decimal}[0-9]+)([eE][+-]?[0-9]+)?"
    groups = rf"[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+"
    if thousands == ",":
        groups += r"|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"  # as in India: 12,34,567
    return rf"[+-]?({plain}|({groups})({decimal}[0-9]*)?|[iI]nf(inity)?|INF)"


NUMBERS = {".": _number(r"\.", ","), ",": _number(",", r"\.")}  # by their decimal mark
SPACED = rf"[+-]?[0-9]{{1,3}}({SPACING}[0-9]{{3}})+([.,][0-9]*)?"
_DRESSED = re.compile(
    rf"[(−-]?{CURRENCY}? ?−?({NUMBERS['.']}|{NUMBERS[',']}|{SPACED})\s?(%|{CURRENCY})?\)?"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d:?\d\d)?"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(\d\d){{1,2}}|(19|20)\d\d-(0\d|1[012])"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = re.compile(rf"({_DAY})([t ,]+{_TIME})?|{_TIME}", re.IGNORECASE)


def looks_like_number(text: str) -> bool:
    """Whether it is a number in any country's form, perhaps as money or a percentage."""
    return _DRESSED.fullmatch(text.strip()) is not None


def looks_like_date(text: str) -> bool:
    """Whether it is a date, a time of day, or both."""
    return _DATE.fullmatch(text.strip()) is not None


def is_missing(text: str) -> bool:
    return text in MISSING or text in LIKELY_MISSING
