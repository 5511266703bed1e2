"""The factors that a formula's terms multiply, as blocks of numbers."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import refuse
from shrinkzoo.data.design.categories import Category
from shrinkzoo.data.design.expressions import Expression
from shrinkzoo.data.design.filling import Filled

# A term multiplies factors. Each is a column or an expression, by its role: "number", "expression",
# "gap" (an indicator of missing values), "levels" (an indicator for each) or "contrasts" (for each
# but the reference). Saved fits hold these words.
type Term = dict[str, str]

CATEGORICAL = ("levels", "contrasts")


class Block(NamedTuple):
    names: list[str]
    values: np.ndarray  # (rows, names)

    def times(self, other: "Block") -> "Block":
        """The interaction: each column of this block times each of the other."""
        values = self.values[:, :, None] * other.values[:, None]
        names = [f"{one}:{another}" for one in self.names for another in other.names]
        return Block(names, values.reshape(len(values), len(names)))


def coded_levels(category: Category, role: str) -> list[int]:
    """The positions of the levels that get an indicator."""
    return [x for x in range(len(category.levels)) if role == "levels" or x != category.reference]


class Factors:
    """Their values in one table."""

    def __init__(
        self,
        filled: Filled,
        missing: dict[str, np.ndarray],
        expressions: dict[str, dict[str, Any]],
        index: pd.Index,
        weights: np.ndarray | None = None,
    ) -> None:
        """Given the `weights` of training rows, the expressions learn from them."""
        self._filled = filled
        self._categories = filled.observed.categories
        self._numbers = dict(zip(filled.observed.names, filled.observed.numbers.T, strict=True))
        self._missing = missing
        self._indicators: dict[str, np.ndarray] = {}
        self._computed = {}
        for text, state in expressions.items():
            values = Expression(text).compute(self._numbers, state, weights, missing)
            bad = ~(np.abs(values) < 1e100).all(1)
            refuse(bad, index, f"{text} in the formula has values that are not finite")
            self._computed[text] = values

    def width(self, name: str, role: str) -> int:
        """The number of columns in a factor's block."""
        if role in CATEGORICAL:
            return len(coded_levels(self._categories[name], role))
        return self._computed[name].shape[1] if role == "expression" else 1

    def block(self, name: str, role: str) -> Block:
        if role == "number":
            return Block([name], self._numbers[name][:, None])
        if role == "gap":
            return Block([f"{name}[missing]"], self._missing[name][:, None])
        if role == "expression":
            numbered = [f"{name}[{x + 1}]" for x in range(self.width(name, role))]
            return Block(numbered if len(numbered) > 1 else [name], self._computed[name])
        category = self._categories[name]
        levels = coded_levels(category, role)
        if name not in self._indicators:
            self._indicators[name] = self._filled.indicators(name)
        names = [f"{name}[{category.levels[level]}]" for level in levels]
        return Block(names, self._indicators[name][:, levels])

    def codes(self, name: str, role: str) -> np.ndarray:
        """Each row's level by position, or its value if that is one number. Else NaN."""
        if role in CATEGORICAL:
            places = self._filled.observed.places[name]
            return np.where(places < 0, np.nan, places)
        columns = Expression(name).columns if role == "expression" else [name]
        unknown = np.any([self._missing[column] for column in columns], axis=0)
        values = self.block(name, role).values
        return np.where(unknown | (values.shape[1] > 1), np.nan, values[:, 0])

    def label(self, name: str, role: str, code: float) -> str:
        level = repr(self._categories[name].levels[int(code)]) if role in CATEGORICAL else None
        return f"{name} = {level or format(code, 'g')}"
