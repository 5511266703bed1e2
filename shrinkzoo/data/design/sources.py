"""The training table's own columns, from what a fit keeps of them.

Most can be read back from their predictors. A fit keeps the others as `sources`: a matrix with
each number, or the position of each level, and NaN where it is missing.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_matrix
from shrinkzoo.data.design.anatomy import products
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.group_terms import GroupTerm
from shrinkzoo.data.design.terms import Recipe
from shrinkzoo.errors import InputError

_DIGITS = 13  # that survive centring and scaling


def recipes_of(features: Features, terms: Iterable[GroupTerm]) -> list[Recipe]:
    """That of the population-level terms, and those of any group-level slopes."""
    return [features.recipe, *(term.slopes.recipe for term in terms if term.slopes)]


def source_columns(recipes: list[Recipe]) -> list[str]:
    """Those in an interaction, an expression or a group-level slope."""
    main, *slopes = recipes
    derived = (term for term in main.terms if len(term) > 1 or "expression" in term.values())
    names = [name for term in derived for name in main.reads(term)]
    return list(dict.fromkeys([*names, *(name for recipe in slopes for name in recipe.columns)]))


def encode_sources(
    table: pd.DataFrame, names: list[str], recipes: list[Recipe]
) -> np.ndarray | None:
    if not names:
        return None
    columns = []
    for name in names:
        recipe = _reader(name, recipes)
        if name in recipe.means:
            columns.append(as_matrix(table[[name]])[:, 0])
        else:
            places = recipe.categories[name].places(table[name], warn=False)
            columns.append(np.where(places < 0, np.nan, places))
    return np.column_stack(columns)


@dataclass(frozen=True)
class TrainingTable:
    features: Features
    recipes: list[Recipe]
    encoded: Callable[[list[int]], np.ndarray]  # some predictors, by their places
    sources: dict[str, np.ndarray]

    def has(self, name: str) -> bool:
        """False only in a fit from before format version 7, or in one with bags."""
        is_main = any((name, kind) in self._main_effects for kind in ("number", "level"))
        return name in self.sources or is_main

    def column(self, name: str) -> pd.Series:
        """Numbers, or a categorical series of levels."""
        recipe = _reader(name, self.recipes)
        values = self.sources[name] if name in self.sources else self._read_back(name)
        if name in recipe.means:
            return pd.Series(values, name=name)
        codes = np.nan_to_num(values, nan=-1).astype(int)
        levels = recipe.categories[name].levels
        return pd.Series(pd.Categorical.from_codes(codes, levels), name=name)

    @cached_property
    def _main_effects(self) -> dict[tuple[str, str], dict[int, int]]:
        """By column and kind of part: the place of the predictor for each of its parts."""
        found: dict[tuple[str, str], dict[int, int]] = {}
        for place, (part, *others) in enumerate(products(self.features)):
            if not others:
                found.setdefault((part.name, part.kind), {})[part.place] = place
        return found

    def _read_back(self, name: str) -> np.ndarray:
        if (name, "number") in self._main_effects:
            values = self._unscaled(name, "number")[:, 0]
            values = values.round(_DIGITS - int(np.ceil(np.log10(np.abs(values).max())))) + 0.0
        elif (name, "level") in self._main_effects:
            values = self._read_back_levels(name)
        else:
            raise InputError(
                f"This fit holds only terms made from {name!r}, and not its own values. Fit it "
                "again; if it has bags, also give that column a term of its own in the formula."
            )
        if (name, "gap") in self._main_effects:
            values[self._unscaled(name, "gap")[:, 0] > 0.5] = np.nan
        return values

    def _read_back_levels(self, name: str) -> np.ndarray:
        category = self.features.recipe.categories[name]
        coded = np.array(list(self._main_effects[name, "level"]))
        indicators = self._unscaled(name, "level")
        places = np.where(indicators.max(1) > 0.5, coded[indicators.argmax(1)], category.reference)
        if name in _reader(name, self.recipes).means:  # it is also used as a number
            places = np.array(category.levels, float)[places]
        return np.where(np.isclose(indicators, indicators.round()).all(1), places, np.nan)

    def _unscaled(self, name: str, kind: str) -> np.ndarray:
        places = list(self._main_effects[name, kind].values())
        scale = [self.features.scale[place] for place in places]
        return self.encoded(places) * scale + [self.features.centre[place] for place in places]


def _reader(name: str, recipes: list[Recipe]) -> Recipe:
    """One that reads it as numbers, if any does."""
    as_numbers = (recipe for recipe in recipes if name in recipe.means)
    return next(as_numbers, None) or next(x for x in recipes if name in x.categories)
