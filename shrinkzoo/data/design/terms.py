"""How a table becomes numbers: missing values filled, categories coded, terms multiplied."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_matrix, find_gaps, refuse
from shrinkzoo.data.design.categories import Category
from shrinkzoo.data.design.column_types import Kind, Survey
from shrinkzoo.data.design.expressions import Expression
from shrinkzoo.errors import listing
from shrinkzoo.runtime.memory import require_memory
from shrinkzoo.runtime.progress import notify

# A term multiplies factors. Each is a column or an expression, by its role: "number", "expression",
# "gap" (an indicator of missing values), "levels" (an indicator for each) or "contrasts" (for each
# but the reference). Saved fits hold these words.
type Term = dict[str, str]

_COPIES = 6  # of the design matrix, at the peak of posing a problem


class Block(NamedTuple):
    names: list[str]
    values: np.ndarray  # (rows, names)


@dataclass(frozen=True)
class Recipe:
    """The terms of a design matrix, and what they have learned from the training table."""

    terms: list[Term]
    means: dict[str, float]  # of the columns of numbers, which fill their missing values
    categories: dict[str, Category]
    expressions: dict[str, dict[str, Any]]  # what each has learned
    strict: bool  # whether a missing value is an error

    @classmethod
    def learn(
        cls, table: pd.DataFrame, weights: np.ndarray, survey: Survey, centred: bool, strict: bool
    ) -> Self:
        kinds = survey.kinds
        formula = survey.formula
        numeric = [name for name in kinds if kinds[name] is Kind.NUMBER]
        require_memory(
            _COPIES * 8 * len(table) * len(numeric), "This table", "Fit to fewer rows or columns."
        )
        numbers = as_matrix(table[numeric])
        known = weights @ ~np.isnan(numbers)
        means = weights @ np.nan_to_num(numbers, copy=False) / np.where(known > 0, known, 1)
        categories = {
            x: Category.learn(table[x], weights) for x in kinds if kinds[x] is Kind.CATEGORY
        }
        texts = formula.expressions if formula else {}
        expressions: dict[str, dict[str, Any]] = {text: {} for text in texts}
        products = formula.terms if formula else [[name] for name in kinds]
        terms = _assign_roles(products, categories, expressions, centred)
        incomplete = find_gaps(table[list(kinds)])[weights > 0].any(0)
        terms += [{name: "gap"} for name in compress(kinds, incomplete)]
        by_name = dict(zip(numeric, means.tolist(), strict=True))
        return cls(terms, by_name, categories, expressions, strict)

    @property
    def columns(self) -> list[str]:
        return [*self.means, *self.categories]

    @property
    def is_plain(self) -> bool:
        """Whether each predictor is a column of numbers as it stands."""
        return self.terms == [{name: "number"} for name in self.means]

    def reads(self, term: Term) -> list[str]:
        """The columns that a term is computed from."""
        named = (Expression(x).columns if term[x] == "expression" else [x] for x in term)
        return [name for names in named for name in names]

    def keeping(self, terms: list[Term]) -> Self:
        """The recipe for just these terms, without what only the others needed."""
        needed = {name for term in terms for name in (*term, *self.reads(term))}
        return replace(
            self,
            terms=terms,
            means=_only(self.means, needed),
            categories=_only(self.categories, needed),
            expressions=_only(self.expressions, needed),
        )

    def expand(self, table: pd.DataFrame, new: bool) -> tuple[Block, np.ndarray]:
        """The predictors in their own units, and the position of each one's term.

        If the rows are `new`, missing values get a notice and unknown levels a warning.
        """
        missing = find_gaps(table[self.columns])
        if missing.any() and self.strict:
            _refuse_missing(table[self.columns], missing)
        if missing.any() and new:
            counts = count_missing(self.columns, missing)
            notify(f"Filled missing values from the training rows: {counts}.")
        numbers = as_matrix(table[list(self.means)])
        np.copyto(numbers, np.array(list(self.means.values())), where=np.isnan(numbers))
        if self.is_plain:
            return Block(list(self.means), numbers), np.arange(len(self.means))
        factors = _Factors(self, table, numbers, missing, new)
        widths = [prod(factors.width(*item) for item in term.items()) for term in self.terms]
        require_memory(
            _COPIES * 8 * len(table) * sum(widths),
            f"Encoding {len(table):,} rows as {sum(widths):,} predictors",
            "Drop columns with many categories, or shorten the formula.",
        )
        names: list[str] = []
        values = np.empty((len(table), sum(widths)))
        for term in self.terms:
            block = reduce(_multiply, (factors.block(*item) for item in term.items()))
            values[:, len(names) : len(names) + len(block.names)] = block.values
            names += block.names
        return Block(names, values), np.repeat(np.arange(len(widths)), widths)


class _Factors:
    """The values of a recipe's factors in one table."""

    def __init__(
        self,
        recipe: Recipe,
        table: pd.DataFrame,
        numbers: np.ndarray,
        missing: np.ndarray,
        new: bool,
    ) -> None:
        self._recipe = recipe
        self._table = table
        self._new = new
        self._numbers = dict(zip(recipe.means, numbers.T, strict=True))
        self._missing = dict(zip(recipe.columns, missing.T, strict=True))
        self._computed = {text: self._compute(text) for text in recipe.expressions}
        self._indicators: dict[str, np.ndarray] = {}

    def width(self, name: str, role: str) -> int:
        """The number of columns in a factor's block."""
        if role in ("levels", "contrasts"):
            return len(self._levels(name, role))
        return self._computed[name].shape[1] if role == "expression" else 1

    def block(self, name: str, role: str) -> Block:
        if role == "number":
            return Block([name], self._numbers[name][:, None])
        if role == "gap":
            return Block([f"{name}[missing]"], self._missing[name][:, None])
        if role == "expression":
            numbered = [f"{name}[{x + 1}]" for x in range(self.width(name, role))]
            return Block(numbered if len(numbered) > 1 else [name], self._computed[name])
        category = self._recipe.categories[name]
        levels = self._levels(name, role)
        if name not in self._indicators:
            self._indicators[name] = category.indicate(self._table[name], self._new)
        names = [f"{name}[{category.levels[level]}]" for level in levels]
        return Block(names, self._indicators[name][:, levels])

    def _levels(self, name: str, role: str) -> list[int]:
        """The positions of the levels that get an indicator."""
        category = self._recipe.categories[name]
        return [
            x for x in range(len(category.levels)) if role == "levels" or x != category.reference
        ]

    def _compute(self, text: str) -> np.ndarray:
        values = Expression(text).compute(self._numbers, self._recipe.expressions[text])
        bad = ~(np.abs(values) < 1e100).all(1)
        refuse(bad, self._table.index, f"{text} in the formula has values that are not finite")
        return values


def _multiply(left: Block, right: Block) -> Block:
    """The interaction: each column of one block times each of the other."""
    values = left.values[:, :, None] * right.values[:, None]
    names = [f"{one}:{other}" for one in left.names for other in right.names]
    return Block(names, values.reshape(len(values), len(names)))


def _assign_roles(
    products: list[list[str]],
    categories: Container[str],
    expressions: Container[str],
    centred: bool,
) -> list[Term]:
    """The products as terms, with a role for each factor.

    As in R, a category loses its reference level where the rest of its term is there already.
    """
    present: set[frozenset[str]] = {frozenset()} if centred else set()  # empty: the intercept
    terms = []
    for factors in products:
        term = {x: "expression" if x in expressions else "number" for x in factors}
        for name in factors:
            if name not in categories:
                continue
            rest = frozenset(factors) - {name}
            term[name] = "contrasts" if rest in present else "levels"
            present.add(rest)
        present.add(frozenset(factors))
        terms.append(term)
    return terms


def count_missing(columns: list[str], missing: np.ndarray) -> str:
    """A phrase such as "2 in 'dose' and 1 in 'site'", from a mask of missing values."""
    counts = zip(columns, missing.sum(0), strict=True)
    return listing((f"{count:,} in {name!r}" for name, count in counts if count), 12)


def _refuse_missing(table: pd.DataFrame, missing: np.ndarray) -> None:
    column = int(missing.any(0).argmax())
    refuse(missing[:, column], table.index, f"Column {table.columns[column]!r} has missing values")


def _only[T](learned: dict[str, T], names: set[str]) -> dict[str, T]:
    return {name: value for name, value in learned.items() if name in names}
