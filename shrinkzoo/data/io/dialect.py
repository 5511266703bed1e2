"""What a user can say about a file, where reading it is otherwise ambiguous."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from shrinkzoo.errors import InputError, flag, whole

_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}


@dataclass(frozen=True)
class Dialect:
    """`read_table` describes each field. None means that it is to be worked out."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header: bool | None = None
    skip: int | None = None
    gaps: Iterable[str] | None = None
    # What a command knows besides:
    target: str | None = None  # the outcome, whose words are classes
    category: Iterable[str] | None = None  # those whose cells are codes, not numbers
    usual_decimal: str | None = None  # that of the training file

    def __post_init__(self) -> None:
        for name in ("separator", "decimal"):
            value = getattr(self, name)
            if isinstance(value, str):
                object.__setattr__(self, name, _NAMED.get(value.lower(), value))
        mark = "," if self.separator is None else self.separator
        if not isinstance(mark, str) or len(mark) != 1 or mark in '"\r\n':
            raise InputError(f"separator must be one character, 'tab' or 'space', not {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError):
            raise InputError(f"There is no text encoding {self.encoding!r}.") from None
        if self.header is not None:
            flag("header", self.header)
        if self.skip is not None:
            object.__setattr__(self, "skip", whole("skip", self.skip, least=0))
        if self.gaps is not None:
            several = isinstance(self.gaps, Iterable) and not isinstance(self.gaps, str)
            spellings = self.gaps if several else [self.gaps]
            object.__setattr__(self, "gaps", frozenset({"", *map(str, spellings)}))

    @property
    def missing_codes(self) -> list[float]:
        """The numbers that stand for a missing value, such as -99, which a cell may spell -99.0."""
        spellings = [text.replace(",", ".") for text in self.gaps or ()]
        numbers = pd.to_numeric(spellings, errors="coerce")
        return numbers[~pd.isna(numbers)].tolist()


def is_among(name: str, given: Iterable[str | None] | None) -> bool:
    """Whether the name is one of those given, regardless of case and padding."""
    return name.casefold() in {" ".join(x.split()).casefold() for x in given or () if x}


def option(name: str, value: object) -> str:
    """How to give an option, in Python and on the command line."""
    if isinstance(value, bool):
        switch = f"--{name}" if value else f"--no-{name}"
        return f"{name}={value} ({switch})"
    return f"{name}={value!r} (--{name} {value!r})"
