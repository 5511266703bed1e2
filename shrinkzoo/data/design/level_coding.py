"""Sum-to-zero coding of categories, in terms of the treatment coding that a fit reports.

Independent Gaussians of one scale on orthonormal sum-to-zero contrasts shrink all levels toward
their mean. So under a scale per term, nothing depends on which level is the reference.
"""

from collections import defaultdict
from collections.abc import Container
from functools import reduce
from itertools import product

import numpy as np
from scipy import sparse
from scipy.linalg import helmert

from shrinkzoo.data.design.anatomy import Part, Product, factor_parts, products
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.factors import CATEGORICAL, Term
from shrinkzoo.data.design.terms import Recipe


def learn_level_scales(
    features: Features,
    unshrunk: Container[int],
    encoded: np.ndarray,
    weights: np.ndarray,
    standardize: bool,
) -> list[float]:
    """What divides each recoded predictor. Empty if none is recoded."""
    groups = _groups(features, unshrunk)
    if not groups:
        return []
    scales = np.array(features.scale)
    if standardize:
        recoded = encoded @ recoding(features, unshrunk, [1.0] * len(scales))
        squares = np.average(recoded**2, axis=0, weights=weights)
        for group in groups:
            scales[group] = np.sqrt(squares[group].mean())
    return scales.tolist()


def recoding(
    features: Features, unshrunk: Container[int], level_scales: list[float]
) -> sparse.csr_array:
    """The square matrix T for which the encoded predictors times T are the recoded ones.

    So T also takes coefficients of the recoded predictors to those of the encoded ones.
    """
    recipe = features.recipe
    all_parts = products(features)
    places = {parts: place for place, parts in enumerate(all_parts)}
    matrix = sparse.eye_array(len(all_parts), format="lil")
    for group in _groups(features, unshrunk):
        term = recipe.terms[features.terms[group[0]]]
        rest = frozenset(part for part in all_parts[group[0]] if part.kind != "level")
        own, lower = _expansion(recipe, term, rest)
        block = np.array([own[all_parts[place]] for place in group])
        # An empty cell leaves fewer predictors than contrasts, and so only the span of these.
        span = np.linalg.qr(block.T)[0] if len(group) < len(own) else np.eye(len(group))
        by_place: dict[int, np.ndarray] = {}
        for parts, row in lower.items():
            for place, sign in _express(recipe, parts, places):
                by_place[place] = by_place.get(place, 0) + sign * row @ span
        by_place |= dict(zip(group, block @ span, strict=True))
        matrix[np.ix_(list(by_place), group)] = np.array(list(by_place.values()))
    to_own_units = sparse.diags_array(features.scale)
    return (to_own_units @ matrix @ sparse.diags_array(1 / np.array(level_scales))).tocsr()


def _groups(features: Features, unshrunk: Container[int]) -> list[list[int]]:
    """The predictors of a wholly shrunk term that differ only in their levels."""
    if not features.recipe.categories:
        return []
    exempt = {term for place, term in enumerate(features.terms) if place in unshrunk}
    groups = defaultdict(list)
    for place, (term, parts) in enumerate(zip(features.terms, products(features), strict=True)):
        rest = frozenset(part for part in parts if part.kind != "level")
        if rest != parts and term not in exempt:
            groups[term, rest].append(place)
    return list(groups.values())


def _expansion(
    recipe: Recipe, term: Term, rest: Product
) -> tuple[dict[Product, np.ndarray], dict[Product, np.ndarray]]:
    """The recoded columns as sums: of the term's own products, and of those of lower order."""
    codings = [_coding(recipe, name, role) for name, role in term.items() if role in CATEGORICAL]
    own: dict[Product, np.ndarray] = {}
    lower: dict[Product, np.ndarray] = {}
    for choice in product(*(coding.items() for coding in codings)):
        parts = [part for part, _ in choice if part]
        sums = own if len(parts) == len(choice) else lower
        sums[rest.union(parts)] = reduce(np.kron, [row for _, row in choice])
    return own, lower


def _coding(recipe: Recipe, name: str, role: str) -> dict[Part | None, np.ndarray]:
    """One factor's recoded columns as sums of its indicators, and of a constant under None."""
    parts = factor_parts(recipe, name, role)
    if role == "levels":
        return dict(zip(parts, np.eye(len(parts)), strict=True))
    category = recipe.categories[name]
    by_level = helmert(len(category.levels)).T / np.sqrt(2)  # any two levels are one apart
    reference = by_level[category.reference]
    return {None: reference} | {part: by_level[part.place] - reference for part in parts}


def _express(recipe: Recipe, parts: Product, places: dict[Product, int]) -> list[tuple[int, int]]:
    """A product as a signed sum of predictors. What is constant, or is in no term, drops out."""
    if parts in places:
        return [(places[parts], 1)]
    for part in parts:
        if part.kind == "level" and part.place == recipe.categories[part.name].reference:
            total = _express(recipe, parts - {part}, places)
            for other in factor_parts(recipe, part.name, "contrasts"):
                one = _express(recipe, parts - {part} | {other}, places)
                total += [(place, -sign) for place, sign in one]
            return total
    return []
