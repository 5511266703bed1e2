"""How a table becomes numbers: missing values filled, categories coded, terms multiplied."""

import warnings
from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import compress
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import find_gaps, refuse
from shrinkzoo.data.design.categories import Category
from shrinkzoo.data.design.column_types import Kind, Survey
from shrinkzoo.data.design.empty_cells import Cells, find_empty_cells
from shrinkzoo.data.design.expressions import Expression
from shrinkzoo.data.design.factors import CATEGORICAL, Block, Factors, Term
from shrinkzoo.data.design.filling import Filled, Observed
from shrinkzoo.data.design.formula import Factor
from shrinkzoo.data.design.imputation import Imputer
from shrinkzoo.errors import listing
from shrinkzoo.runtime.memory import blocks, require_memory
from shrinkzoo.runtime.progress import notify

_COPIES = 6  # of the design matrix, at the peak of posing a problem
_PLAIN_COPIES = 3  # if it is the table's own numbers, and none is missing
_AVERAGED = 128  # columns at once
_NOTICES = 5  # of interactions with empty cells


class Predictors(NamedTuple):
    """Those of one table, in their own units."""

    names: list[str]
    values: np.ndarray  # (rows, names)
    terms: np.ndarray  # the position of each one's term


@dataclass(frozen=True)
class Recipe:
    """The terms of a design matrix, and what they have learned from the training table."""

    terms: list[Term]
    means: dict[str, float]  # of the columns that are used as numbers
    categories: dict[str, Category]  # of those that are used as categories; a column may be both
    expressions: dict[str, dict[str, Any]]  # what each has learned
    strict: bool  # whether a missing value is an error
    imputer: Imputer | None = None  # without one, the means and shares fill missing values
    cells: list[Cells] = field(default_factory=list)  # of the interactions that have empty ones

    @classmethod
    def learn(
        cls,
        table: pd.DataFrame,
        weights: np.ndarray,
        survey: Survey,
        centred: bool,
        strict: bool,
        unshrunk: Container[str],
    ) -> tuple[Self, Predictors, list[str]]:
        """The recipe, the training table's predictors, and notices of its empty cells."""
        kinds = survey.kinds
        formula = survey.formula
        products = formula.terms if formula else [[Factor(name)] for name in kinds]
        expressions: dict[str, Any] = {
            text: {} for text in (formula.expressions if formula else ())
        }
        terms = _assign_roles(products, kinds, expressions, centred)
        as_numbers, as_categories = _uses(terms)
        numeric = [name for name in kinds if name in as_numbers]
        incomplete = find_gaps(table[list(kinds)])[weights > 0].any(0)
        copies = _COPIES if incomplete.any() else _PLAIN_COPIES
        require_memory(
            copies * 8 * len(table) * len(numeric), "This table", "Fit to fewer rows or columns."
        )
        references = formula.references if formula else {}
        categories = {
            name: Category.learn(table[name], weights, references.get(name))
            for name in kinds
            if name in as_categories
        }
        observed = Observed.of(table, numeric, categories, warn=False)
        means = _known_means(observed.numbers, weights)
        recipe = cls(
            terms=terms + [{name: "gap"} for name in compress(kinds, incomplete)],
            means=dict(zip(numeric, means.tolist(), strict=True)),
            categories=categories,
            expressions=expressions,
            strict=strict,
        )
        missing = recipe.missing(table)
        observed = observed._replace(derived=recipe._derived(table, weights))
        if not strict:
            recipe = replace(recipe, imputer=observed.learn_imputer(weights, unshrunk))
        filled = observed.filled(means.tolist(), recipe.imputer)
        if recipe.is_plain:
            return recipe, recipe._plain(filled), []
        factors = recipe.factors(table, filled, missing, weights)
        predictors = recipe.multiplied(factors, len(table))
        cells = find_empty_cells(terms, factors, weights)
        return (
            replace(recipe, cells=cells),
            predictors,
            [x.notice(factors) for x in cells[:_NOTICES]],
        )

    @property
    def columns(self) -> list[str]:
        return list(self.means | self.categories)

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
            cells=[cells for cells in self.cells if needed.issuperset(cells.factors)],
        )

    def expand(self, table: pd.DataFrame) -> Predictors:
        """Of new rows. Missing values get a notice, and new levels and empty cells a warning."""
        missing = self.missing(table)
        if missing.any():
            source = "the other predictors" if self.imputer else "the training means"
            notify(f"Filled missing values from {source}: {count_missing(self.columns, missing)}.")
        filled = self.filled(table, warn=True)
        if self.is_plain and not self.cells:
            return self._plain(filled)
        factors = self.factors(table, filled, missing)
        for warning in filter(None, (cells.warning(factors) for cells in self.cells)):
            warnings.warn(warning, stacklevel=7)
        return self.multiplied(factors, len(table))

    def cells_entered(self, table: pd.DataFrame) -> list[str]:
        """The interactions in whose empty cells any of these rows lies."""
        if not self.cells:
            return []
        factors = self.factors(table, self.filled(table, warn=False), self.missing(table))
        return [":".join(cells.factors) for cells in self.cells if cells.warning(factors)]

    def missing(self, table: pd.DataFrame) -> np.ndarray:
        """A mask over `columns`, unless missing values are refused."""
        missing = find_gaps(table[self.columns])
        if self.strict and missing.any():
            place = int(missing.any(0).argmax())
            problem = f"Column {self.columns[place]!r} has missing values"
            refuse(missing[:, place], table.index, problem)
        return missing

    def filled(self, table: pd.DataFrame, warn: bool) -> Filled:
        observed = Observed.of(table, list(self.means), self.categories, warn)
        if self.imputer:
            observed = observed._replace(derived=self._derived(table))
        return observed.filled(list(self.means.values()), self.imputer)

    def _derived(
        self, table: pd.DataFrame, weights: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """The interactions and expressions of columns that were complete in training.

        An imputation that left them out would hand them a part of the imputed column's effect.
        """
        incomplete = {name for term in self.terms for name in term if term[name] == "gap"}
        terms = [
            term
            for term in self.terms
            if (len(term) > 1 or "expression" in term.values())
            and incomplete.isdisjoint(self.reads(term))
        ]
        if not (incomplete and terms):
            return {}
        part = replace(self.keeping(terms), imputer=None)
        missing = part.missing(table)
        factors = part.factors(table, part.filled(table, warn=False), missing, weights)
        names, values, places = part.multiplied(factors, len(table))
        for place, term in enumerate(terms if missing.any() else []):
            unknown = missing[:, np.isin(part.columns, self.reads(term))].any(1)
            values[np.ix_(unknown, places == place)] = np.nan
        return dict(zip(names, values.T, strict=True))

    def factors(
        self,
        table: pd.DataFrame,
        filled: Filled,
        missing: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> Factors:
        by_column = dict(zip(self.columns, missing.T, strict=True))
        return Factors(filled, by_column, self.expressions, table.index, weights)

    def _plain(self, filled: Filled) -> Predictors:
        return Predictors(list(self.means), filled.observed.numbers, np.arange(len(self.means)))

    def multiplied(self, factors: Factors, num_rows: int) -> Predictors:
        widths = [prod(factors.width(*item) for item in term.items()) for term in self.terms]
        require_memory(
            _COPIES * 8 * num_rows * sum(widths),
            f"Encoding {num_rows:,} rows as {sum(widths):,} predictors",
            "Drop columns with many categories, or shorten the formula.",
        )
        names: list[str] = []
        values = np.empty((num_rows, sum(widths)))
        for term in self.terms:
            block = reduce(Block.times, (factors.block(*item) for item in term.items()))
            values[:, len(names) : len(names) + len(block.names)] = block.values
            names += block.names
        return Predictors(names, values, np.repeat(np.arange(len(widths)), widths))


def _known_means(numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each column, without its missing values; 0 if it has no others."""
    means = np.empty(numbers.shape[1])
    for part in blocks(len(means), 1, _AVERAGED):
        is_known = ~np.isnan(numbers[:, part])
        known = weights @ is_known
        totals = weights @ np.where(is_known, numbers[:, part], 0)
        means[part] = totals / np.where(known > 0, known, 1)
    return means


def _assign_roles(
    products: list[list[Factor]], kinds: dict[str, Kind], expressions: Container[str], centred: bool
) -> list[Term]:
    """The products as terms, with a role for each factor.

    As in R, a category loses its reference level where the rest of its term is there already.
    """
    present: set[frozenset[Factor]] = {frozenset()} if centred else set()  # empty: the intercept
    terms: dict[frozenset[Factor], Term] = {}
    for written in products:
        wrapped = {factor.name for factor in written if factor.is_category}
        factors = [Factor(x, x in wrapped or kinds.get(x) is Kind.CATEGORY) for x, _ in written]
        whole = frozenset(factors)
        if whole in terms:  # C() can make two terms the same
            continue
        term = {x: "expression" if x in expressions else "number" for x, _ in factors}
        for factor in dict.fromkeys(factor for factor in factors if factor.is_category):
            rest = whole - {factor}
            term[factor.name] = "contrasts" if rest in present else "levels"
            present.add(rest)
        present.add(whole)
        terms[whole] = term
    return list(terms.values())


def _uses(terms: list[Term]) -> tuple[set[str], set[str]]:
    """The columns that are used as numbers, and those that are used as categories."""
    factors = {factor for term in terms for factor in term.items()}
    numbers = {name for name, role in factors if role == "number"}
    numbers.update(*(Expression(name).columns for name, role in factors if role == "expression"))
    return numbers, {name for name, role in factors if role in CATEGORICAL}


def count_missing(columns: list[str], missing: np.ndarray) -> str:
    """A phrase such as "2 in 'dose' and 1 in 'site'", from a mask of missing values."""
    counts = zip(columns, missing.sum(0), strict=True)
    return listing((f"{count:,} in {name!r}" for name, count in counts if count), 12)


def _only[T](learned: dict[str, T], names: set[str]) -> dict[str, T]:
    return {name: value for name, value in learned.items() if name in names}
