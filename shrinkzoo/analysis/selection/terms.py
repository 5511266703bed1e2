"""The terms that are selected, each under the name of its columns."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.data.design.encoder import distinct, locate
from shrinkzoo.data.sparse import locate_sparse
from shrinkzoo.models.sparse import SparseDesign


class NamedTerm(NamedTuple):
    name: str
    columns: tuple[str, ...]  # of the table
    places: list[int]  # of its predictors


@once_per_result
def named_terms(result: FitResult) -> list[NamedTerm]:
    """All that is made from the same columns is one term, as x + I(x**2) is, or s(x).

    A missing-value indicator says nothing of the column's values, and belongs to no term.
    """
    features = result.setup.features
    recipe = features.recipe
    reads = [tuple(dict.fromkeys(recipe.reads(term))) for term in recipe.terms]
    terms: dict[frozenset[str], NamedTerm] = {}
    indicators = features.missing_indicators
    for place, number in enumerate(features.terms):
        if place not in indicators:
            columns = reads[number]
            term = terms.setdefault(frozenset(columns), NamedTerm(":".join(columns), columns, []))
            term.places.append(place)
    found = list(terms.values())
    names = distinct([term.name for term in found])  # a column may be called "a:b"
    return [term._replace(name=name) for term, name in zip(found, names, strict=True)]


def unshrunk_terms(result: FitResult) -> np.ndarray:
    """A mask of those with any unshrunk predictor."""
    unshrunk = set(result.setup.layout.unshrunk)
    return np.array([not unshrunk.isdisjoint(term.places) for term in named_terms(result)], bool)


def observation_weights(result: FitResult) -> np.ndarray:
    """By which the predictors were centred and scaled."""
    rows = result.rows
    return rows.weights * result.setup.likelihood.multiplicity(rows.response)


def weighted_columns(result: FitResult, places: list[int] | np.ndarray) -> np.ndarray:
    """Encoded predictors, centred and weighted so that their products are their covariances."""
    inputs = result.rows.inputs
    weights = inputs.shared_out(observation_weights(result))
    shares = weights / weights.sum()
    columns = inputs.columns(places)
    return (columns - shares @ columns) * np.sqrt(shares)[:, None]


@once_per_result
def input_variances(result: FitResult) -> np.ndarray:
    """Of the encoded predictors. Zero for one that varies only by rounding."""
    inputs = result.rows.inputs
    weights = inputs.shared_out(observation_weights(result))
    if isinstance(inputs, SparseDesign):
        return locate_sparse(inputs.matrix.stored, weights, centred=True)[2] ** 2
    return locate(inputs.to_dense(), weights, centred=True)[1] ** 2
