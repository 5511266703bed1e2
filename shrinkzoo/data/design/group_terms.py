"""A group-level term: each row's group as an index, and the predictors whose effects vary."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from shrinkzoo.data.design.bars import Bar
from shrinkzoo.data.design.categories import as_known, level_order, spelled
from shrinkzoo.data.design.column_types import survey
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.terms import Recipe
from shrinkzoo.errors import InputError


@dataclass(frozen=True)
class GroupTerm:
    factors: list[str]
    levels: list[list[str]]  # a text for each factor; in order of first row, whatever their names
    intercept: bool
    slopes: Features | None
    correlated: bool

    @classmethod
    def learn(cls, bar: Bar, table: pd.DataFrame, weights: np.ndarray, strict: bool) -> Self:
        """No group may be missing."""
        found = survey(table, bar.effects, others=False)
        formula = found.formula
        assert formula is not None
        written = f"({bar.effects.strip()} | {':'.join(bar.factors)})"
        if formula.smooths or not (formula.terms or formula.intercept):
            raise InputError(f"{written} must have an intercept or slopes, and no smooth.")
        slopes = None
        if formula.terms:
            recipe, predictors, _ = Recipe.learn(
                table, weights, found, formula.intercept, strict, ()
            )
            marks = [place for place, term in enumerate(recipe.terms) if "gap" in term.values()]
            predictors.values[:, np.isin(predictors.terms, marks)] = 0  # so they are left out
            # Without a correlation, the model depends on where a predictor's zero is.
            centred = formula.intercept and bar.correlated
            slopes = Features.learn(table, True, recipe, predictors, weights, centred, True)[0]
            if not slopes.names:
                raise InputError(f"{written} has a slope on a predictor that is constant.")

        term = cls(list(bar.factors), [], formula.intercept, slopes, bar.correlated).extended(table)
        if len(np.unique(term.places(table)[weights > 0])) < 2:
            raise InputError(
                f"{term.label!r} has only one group, so nothing can vary between groups. Leave out "
                f"{written}."
            )
        return replace(term, correlated=bar.correlated and len(term.effects) > 1)

    @property
    def label(self) -> str:
        return ":".join(self.factors)

    @property
    def effects(self) -> list[str]:
        return ["intercept"] * self.intercept + (self.slopes.names if self.slopes else [])

    @property
    def columns(self) -> list[str]:
        """Those of the table that it reads."""
        return self.factors + (self.slopes.recipe.columns if self.slopes else [])

    @property
    def unscaling(self) -> np.ndarray:
        """The matrix that takes effects of the scaled columns to those of the table's own."""
        matrix = np.eye(len(self.effects))
        if self.slopes:
            first = int(self.intercept)
            matrix[first:, first:] /= self.slopes.scale
            matrix[:first, first:] = -np.divide(self.slopes.centre, self.slopes.scale)
        return matrix

    def extended(self, table: pd.DataFrame) -> Self:
        """With the new levels of these rows, in which no group may be missing."""
        texts = self._texts(table)
        new = texts[self.places(table) >= len(self.levels)].unique()
        return replace(self, levels=self.levels + [list(level) for level in new])

    def places(self, table: pd.DataFrame) -> np.ndarray:
        """A row whose group is missing is a new group by itself."""
        texts = self._texts(table)
        known = pd.MultiIndex.from_tuples(map(tuple, self.levels), names=self.factors)
        places = known.get_indexer(texts)
        is_missing = np.any([texts.get_level_values(x) == "" for x in range(texts.nlevels)], 0)
        ids = np.where(is_missing, -1 - np.arange(len(texts)), texts.factorize()[0])
        places[places < 0] = len(self.levels) + pd.factorize(ids[places < 0])[0]
        return places

    def encode(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place, and the scaled columns that its effects multiply."""
        slopes = [self.slopes.encode(table[self.slopes.recipe.columns])] if self.slopes else []
        columns = np.hstack([np.ones((len(table), int(self.intercept))), *slopes])
        return self.places(table).astype(np.int32), columns

    def factor(self, name: str, places: np.ndarray) -> pd.Series:
        """One of its grouping factors, for rows at these known places."""
        texts = [level[self.factors.index(name)] for level in self.levels]
        ordered = dict.fromkeys(texts[place] for place in level_order([[x] for x in texts]))
        return pd.Series(pd.Categorical(texts, list(ordered))[places], name=name)

    def _texts(self, table: pd.DataFrame) -> pd.MultiIndex:
        by_factor = (
            as_known(spelled(table[name]), [level[place] for level in self.levels])
            for place, name in enumerate(self.factors)
        )
        return pd.MultiIndex.from_arrays(list(by_factor))


def require_distinct(terms: list[GroupTerm]) -> None:
    counts = Counter((frozenset(x.factors), effect) for x in terms for effect in x.effects)
    for term in terms:
        for effect in term.effects:
            if counts[frozenset(term.factors), effect] > 1:
                raise InputError(
                    f"The formula lets the {effect} effect vary by {term.label!r} twice. A term "
                    "has an intercept unless it starts with 0, as in (0 + x | g)."
                )
