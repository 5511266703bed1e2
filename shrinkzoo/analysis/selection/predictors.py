"""Which columns matter, and how large their effects are."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.analysis.units import pooled
from shrinkzoo.workflow.fit import Fit

PROB = 0.9
LEAST_RELEVANCE = 0.01
_ALIKE = 0.8  # the correlation at which two columns can stand in for each other
_MAX_CANDIDATES = 200


class Selection(NamedTuple):
    columns: list[str]  # those that matter, the largest effect first
    groups: list[list[str]]  # alike columns that matter together, though none does alone
    sizes: dict[str, float]  # each column's root mean square effect


def effects(fit: Fit) -> np.ndarray:
    """The change in the predictor for one sd of each column, as (draw, feature, output).

    A softmax cannot see a shift common to all classes, so each is set against their average.
    """
    sds = np.sqrt(fit._training.mean_squares) * fit._setup.features.scale
    effect = np.atleast_3d(pooled(fit._draws, "weight")) * sds[:, None]
    return effect - effect.mean(2, keepdims=True) if effect.shape[2] > 1 else effect


def select(fit: Fit) -> Selection:
    """A column matters if its 90% interval excludes zero; one class's is enough for a softmax.

    In a network or a point estimate, it matters from a hundredth of the largest relevance on.
    """
    if not fit._setup.model.identified or fit._source.run.point:
        relevance = fit._relevance["relevance"].sort_values(ascending=False, kind="stable")
        matter = (relevance >= LEAST_RELEVANCE * relevance.max()) & fit._has_signal
        return Selection(list(relevance.index[matter]), [], np.sqrt(relevance).to_dict())
    names, effect = np.array(fit._setup.features.names, dtype=object), effects(fit)
    clear, sizes = _excludes_zero(effect), np.sqrt(np.mean(effect**2, axis=(0, 2)))
    order = np.argsort(-sizes, kind="stable")
    groups = _groups(fit, effect, order[~clear[order]][:_MAX_CANDIDATES])
    return Selection(
        list(names[order[clear[order]]]),
        [list(names[group]) for group in groups],
        dict(zip(names, sizes, strict=True)),
    )


def importances(fit: Fit) -> np.ndarray:
    """For each column of X, the root sum of the mean squared effects of its inputs."""
    features = fit._setup.features
    by_column = dict.fromkeys(features.columns, 0.0)
    if fit._setup.model.identified:
        squares = np.mean(effects(fit).mean(0) ** 2, axis=1)
    else:
        squares = fit._relevance["relevance"].to_numpy()
    for term, square in zip(features.terms, squares, strict=True):
        for name in set(features.recipe.reads(features.recipe.terms[term])):
            by_column[name] += square
    return np.sqrt(list(by_column.values()))


def shrinkage(fit: Fit) -> np.ndarray:
    """Each column's mean of κ = 1/(1 + hα²τ²), where h is the likelihood's curvature in its weight.

    κ is 0 where the prior leaves the weight alone, and 1 where it shrinks the weight to zero.
    """
    inputs, weights = fit._training.inputs, fit._training.weights
    if "local_scale" not in fit._draws:
        return np.zeros(inputs.shape[1])
    bend = fit._predictive.thinned(200).over(prediction.curvature, fit._training.rows)
    curvature = (inputs**2).T @ (bend * weights[:, None]) * fit._setup.likelihood_weight
    scale = pooled(fit._draws, "scale") if "scale" in fit._draws else fit._setup.fixed_scale
    sd = np.atleast_3d(pooled(fit._draws, "local_scale")) * np.reshape(scale, (-1, 1, 1))
    return np.mean(1 / (1 + curvature * sd**2), axis=(0, 2))


def _excludes_zero(effect: np.ndarray) -> np.ndarray:
    tests = effect.shape[-1] if effect.shape[-1] > 2 else 1  # two classes mirror each other
    tail = (1 - PROB) / (2 * tests)
    lower, upper = np.quantile(effect, [tail, 1 - tail], axis=0)
    return ((lower > 0) | (upper < 0)).any(-1)


def _groups(fit: Fit, effect: np.ndarray, candidates: np.ndarray) -> list[np.ndarray]:
    if len(candidates) < 2:
        return []
    inputs, weights = fit._training.inputs, fit._training.weights
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant column is like no other
        covariance = np.cov(inputs[:, candidates].T, aweights=weights, ddof=0)
        likeness = covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2))
    count, component = connected_components(np.abs(likeness) > _ALIKE)
    groups = []
    for members in (np.flatnonzero(component == index) for index in range(count)):
        signs = np.sign(likeness[members[0], members])
        if len(members) > 1 and _excludes_zero(signs @ effect[:, candidates[members]]):
            groups.append(candidates[members])
    return groups
