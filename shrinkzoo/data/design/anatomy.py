"""What each predictor is the product of, and so which are the main effects of an interaction."""

from collections.abc import Iterable
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.expressions import Expression
from shrinkzoo.data.design.factors import CATEGORICAL, coded_levels
from shrinkzoo.data.design.terms import Recipe


class Part(NamedTuple):
    """One column of a factor's block."""

    name: str
    kind: str  # "level", or the factor's role if it is not a category
    place: int  # among the levels, or among the columns of an expression


type Product = frozenset[Part]


def factor_parts(recipe: Recipe, name: str, role: str) -> list[Part]:
    if role in CATEGORICAL:
        return [Part(name, "level", x) for x in coded_levels(recipe.categories[name], role)]
    if role != "expression":
        return [Part(name, role, 0)]
    expression = Expression(name)
    one_row = {column: np.array([recipe.means[column]]) for column in expression.columns}
    width = expression.compute(one_row, recipe.expressions[name]).shape[1]
    return [Part(name, role, place) for place in range(width)]


def products(features: Features) -> list[Product]:
    """One for each predictor."""
    recipe = features.recipe
    factors = {factor for term in recipe.terms for factor in term.items()}
    parts = {factor: factor_parts(recipe, *factor) for factor in factors}
    every = [x for term in recipe.terms for x in product(*map(parts.__getitem__, term.items()))]
    return [frozenset(every[place]) for place in features.kept]


def lower_order(features: Features) -> dict[int, list[int]]:
    """For each interaction, its main effects and smaller interactions among the predictors."""
    if all(len(term) == 1 for term in features.recipe.terms):
        return {}
    places = {parts: place for place, parts in enumerate(products(features))}
    found = {}
    for parts, place in places.items():
        subsets = (frozenset(x) for size in range(1, len(parts)) for x in combinations(parts, size))
        lower = sorted(places[subset] for subset in subsets if subset in places)
        if lower:
            found[place] = lower
    return found


def bundles(features: Features) -> dict[int, list[int]]:
    """For each predictor of a smooth, all that smooth's: its line, and its basis."""
    whole = [[smooth.line, *smooth.basis] for smooth in features.smooths]
    return {place: places for places in whole for place in places}


def with_lower_order(places: Iterable[int], lower: dict[int, list[int]]) -> list[int]:
    """These predictors, and then all that they need by `lower_order` or by `bundles`."""
    needed = list(dict.fromkeys(places))
    for place in needed:
        needed += [x for x in lower.get(place, ()) if x not in needed]
    return needed
