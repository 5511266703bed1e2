"""What shrinkzoo raises, and the phrases and checks its messages share."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The data or settings cannot give a fit. The message names the cause.

    Examples:
        >>> try:
        ...     sz.fit(X, y, prior="horsehoe")
        ... except sz.InputError as error:
        ...     print(error)
        There is no prior 'horsehoe'. Did you mean 'horseshoe'?
    """


class TooLargeError(InputError):
    """The work would not fit in memory."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before it had converged. `Fit.diagnostics` has the details.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=sz.ConvergenceWarning):
        ...     sz.fit(X, y, prior="ard", method="cavi(steps=2)")
        Traceback (most recent call last):
        shrinkzoo.errors.ConvergenceWarning: ...
    """


def listing(items: Iterable[object], most: int = 6) -> str:
    """Join items as in a sentence: "a, b and c", or "a, b and 7 more"."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def suggestion(wrong: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known names, or lists them if none is near."""
    by_lower = {name.lower(): name for name in known}
    near = get_close_matches(str(wrong).lower(), by_lower, n=3)
    if near:
        return f"Did you mean {' or '.join(repr(by_lower[name]) for name in near)}?"
    if not by_lower:
        return "There are none to choose from."
    return f"Choose from {listing(map(repr, by_lower.values()), most=15)}."


def positive(name: str, value: object, below: float = math.inf) -> float:
    """`value` as a float, if it lies strictly between zero and `below`."""
    number: Any = value
    if isinstance(value, Real) and not isinstance(value, bool) and 0 < number < min(below, 1e300):
        return float(number)
    wanted = "a positive number" if math.isinf(below) else f"a number between 0 and {below:g}"
    raise InputError(f"{name} must be {wanted}, but is {value!r}.")


def not_negative(name: str, value: object) -> float:
    """`value` as a float, if it is zero or a positive number."""
    try:
        return 0.0 if isinstance(value, Real) and value == 0 else positive(name, value)
    except InputError:
        raise InputError(f"{name} must be zero or a positive number, but is {value!r}.") from None


def whole(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> int:
    """`value` as an int, if it is a whole number from `least` to `most`."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    raise InputError(f"{name} must be a whole number from {least} to {most:,}, but is {value!r}.")


def flag(name: str, value: object) -> bool:
    """`value` as a bool, if it is true or false and not merely truthy."""
    if isinstance(value, bool) or type(value).__name__ == "bool":  # NumPy's has the same name
        return bool(value)
    raise InputError(f"{name} must be True or False, but is {value!r}.")
