"""Numbers and counts, as sentences and tables show them."""

import re

import numpy as np


def figure(value: float, digits: int = 3) -> str:
    """To so many significant digits, with an exponent only for the very small or very large."""
    if not np.isfinite(value) or (value and not 1e-4 <= abs(value) < 1e12):
        return f"{value:.{digits}g}".replace("-", "−")
    value = float(f"{value:.{digits}g}")
    magnitude = int(np.floor(np.log10(abs(value)))) if value else digits
    return f"{value + 0.0:,.{max(0, digits - 1 - magnitude)}f}".replace("-", "−")


def value_of(value: object) -> str:
    """One of a column's, without trailing zeros."""
    return f"{value:.6g}".replace("-", "−") if isinstance(value, float) else str(value)


def with_interval(draws: np.ndarray, prob: float) -> str:
    """The median and an equal-tailed interval, with enough digits to tell its ends apart."""
    if len(draws) == 1:
        return figure(draws.item())
    ends = np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2])
    digits = next((x for x in range(3, 7) if len({figure(end, x) for end in ends}) == 3), 3)
    median, lower, upper = (figure(end, digits) for end in ends)
    return f"{median} ({lower} to {upper})"


def probability(value: float) -> str:
    """Draws cannot show that anything is certain."""
    return "> 0.99" if value > 0.99 else "< 0.01" if value < 0.01 else f"{value:.2f}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def rounded(choice: str) -> str:
    """The text of a model, likelihood, prior or method, with its long numbers cut."""
    return re.sub(r"\d+\.\d{5,}(e[+-]?\d+)?", lambda number: f"{float(number[0]):.4g}", choice)
