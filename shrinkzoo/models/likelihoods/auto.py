"""`likelihood="auto"`."""

import pandas as pd

from shrinkzoo.data.checks import is_numeric
from shrinkzoo.models.likelihoods.base import Columns

_GRADE = (
    r"(?i)\s*((very|strongly|somewhat)[ _-])?(low|medium|high|none|mild|moderate|severe|poor|fair"
    r"|good|excellent|(dis)?agree|neutral|never|rarely|sometimes|often|always|small|large)\s*"
)


def choose_likelihood(columns: Columns) -> tuple[str, str]:
    """Its name, and a notice that says why."""
    if "events" in columns:
        return "cox", "Chose the cox likelihood, as there are events."
    if "trials" in columns:
        return "binomial", "Chose the binomial likelihood, as there are trials."
    y = columns["y"]
    count = y.nunique()
    if count == 2:
        return "bernoulli", "Chose the bernoulli likelihood, as y has two distinct values."
    if not is_numeric(y) and not _is_numbers_with_a_slip(y):
        notice = f"Chose the categorical likelihood, as y has {count} classes."
        if isinstance(y.dtype, pd.CategoricalDtype) and y.dtype.ordered:
            notice += " They are ordered, which the ordinal likelihood would make use of."
        elif y.astype(str).str.fullmatch(_GRADE).mean() > 0.5:
            notice += " If they are ordered, ask for the ordinal likelihood, with its levels."
        return "categorical", notice
    notice = "Chose the normal likelihood, as y is numeric."
    if count <= min(10, len(y) / 5):
        notice += f" If its {count} values are classes, ask for the categorical likelihood."
        notice += " If they are ordered ratings, ask for the ordinal one."
    elif is_numeric(y) and 0 <= y.min() <= 1 and (y % 1 == 0).all():
        notice += " If it holds counts, ask for the negative-binomial likelihood."
    return "normal", notice


def _is_numbers_with_a_slip(y: pd.Series) -> bool:
    """Whether y is a measurement that a stray word has turned into text."""
    if isinstance(y.dtype, pd.CategoricalDtype):
        return False
    numbers = pd.to_numeric(y, errors="coerce")
    rare = numbers.isna().sum() <= min(2, len(y) / 10)
    return numbers.nunique() > (1 if rare else max(10, y.nunique() / 2))
