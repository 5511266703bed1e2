"""A column of categories, as indicators of its levels."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Self
from unicodedata import normalize

import numpy as np
import pandas as pd

from shrinkzoo.data.spellings import TRUTHS
from shrinkzoo.errors import InputError, listing, suggestion


@dataclass(frozen=True)
class Category:
    MISSING: ClassVar[int] = -1  # places that stand for no level
    NEW: ClassVar[int] = -2

    levels: list[str]
    shares: list[float]  # of the training rows
    reference: int  # the level that has no indicator of its own, where an intercept stands for it

    @classmethod
    def learn(cls, column: pd.Series, weights: np.ndarray, chosen: object = None) -> Self:
        """The levels that have weight, in their declared order or else sorted.

        Unless one is `chosen`, the reference is the first of two levels or of ordered ones, and
        else the commonest.
        """
        codes, found = _factorize(column)
        by_code = np.bincount(codes + 1, weights, len(found) + 1)[1:]  # less the missing values
        totals = pd.Series(by_code).groupby(found).sum()
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        order = map(_spell, column.dtype.categories) if declared else sorted(found, key=_rank)
        levels = [level for level in dict.fromkeys(order) if level and totals.get(level, 0) > 0]
        shares = totals[levels].to_numpy() / totals[levels].sum()
        by_order = len(levels) < 3 or (declared and column.dtype.ordered)
        reference = 0 if by_order else int(shares.round(12).argmax())
        category = cls(levels, shares.tolist(), reference)
        if chosen is None:
            return category
        (reference,) = category._places([_spell(chosen)])
        if reference < 0:
            raise InputError(
                f"The reference level {chosen!r} is not a level of {column.name!r} in the rows "
                f"that are fitted. {suggestion(chosen, levels)}"
            )
        return replace(category, reference=reference)

    def places(self, column: pd.Series, warn: bool) -> np.ndarray:
        """The position of each row's level, or MISSING or NEW."""
        codes, found = _factorize(column)
        places = self._places(found)
        new = _unplaced(found, places)
        if warn and new:
            warnings.warn(
                f"Column {column.name!r} holds {listing(map(repr, new))}, which no training row "
                "had. Those rows get the average of the known categories.",
                stacklevel=7,
            )
        unplaced = [self.NEW if text else self.MISSING for text in found]
        by_code = np.where(np.array(places, int) < 0, unplaced, places)
        return np.append(by_code, self.MISSING).astype(int)[codes]  # a missing value's code is -1

    def new_levels(self, column: pd.Series) -> list[str]:
        found = levels(column)
        return _unplaced(found, self._places(found))

    def _places(self, found: list[str]) -> list[int]:
        """The position of each among the known levels, or -1."""
        place = {level: index for index, level in enumerate(self.levels)}
        # Another file may show 1 as 01, or have no other level to keep "yes" from being True.
        loosely = {_rank(level)[:-1]: index for level, index in place.items()}
        if len(loosely) < len(place):  # two known levels would be confused
            loosely = {}
        return [place.get(x, loosely.get(_rank(x)[:-1], -1)) for x in found]


def levels(column: pd.Series) -> list[str]:
    """Its distinct values, as text."""
    return [text for text in _factorize(column)[1] if text]


def spelled(column: pd.Series) -> np.ndarray:
    """Each row's level as text, which is empty if it is missing."""
    codes, found = _factorize(column)
    return np.array([*found, ""], object)[codes]


def as_known(texts: np.ndarray, known: list[str]) -> np.ndarray:
    """With each text that matches a known level spelled as that is."""
    category = Category(list(dict.fromkeys(known)), [], 0)
    codes, found = pd.factorize(texts)
    places = category._places(list(found))
    respelled = [category.levels[x] if x >= 0 else y for x, y in zip(places, found, strict=True)]
    return np.array(respelled, object)[codes]


def level_order(levels: list[list[str]]) -> list[int]:
    """What sorts combinations of levels: numbers by value, and then words."""
    return sorted(range(len(levels)), key=lambda place: list(map(_rank, levels[place])))


def _unplaced(found: list[str], places: list[int]) -> list[str]:
    """Those of `found` that match no known level. Blank text is missing, not a new level."""
    return [text for text, place in zip(found, places, strict=True) if text and place < 0]


def _factorize(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's code, which is -1 if its value is missing, and the text of each code."""
    codes, values = pd.factorize(column)
    return codes, [_spell(value) for value in values]


def _spell(value: object) -> str:
    """A level's name. A missing value turns integers into floats, which must not rename them."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return normalize("NFC", str(value).strip())


def _rank(level: str) -> tuple[float, str, str]:
    """A key that sorts numbers by value, and then words regardless of case."""
    with suppress(ValueError):
        number = float(level)
        if np.isfinite(number):
            return number, "", level
    folded = level.casefold()
    return np.inf, str(TRUTHS.get(folded, folded)).casefold(), level
