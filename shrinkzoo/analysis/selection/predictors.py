"""Which predictors matter one by one, by credible interval or relevance, and their sizes."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.diagnostics import has_signal
from shrinkzoo.analysis.predict.explanation import relevance
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.units import pooled
from shrinkzoo.models.design import Design
from shrinkzoo.models.likelihoods.mixture import Mixture

PROB = 0.9
LEAST_RELEVANCE = 0.01


class Selection(NamedTuple):
    columns: list[str]  # those that matter, the largest effect first
    sizes: dict[str, float]  # each predictor's root mean square effect


def per_sd_effects(result: FitResult) -> np.ndarray:
    """The change in the predictor for one sd of each input, as (draw, feature, output).

    A softmax cannot see a shift common to all classes, so each is set against their average.
    """
    return _as_effects(np.atleast_3d(pooled(result.draws, "weight")), result)


def _as_effects(coefficients: np.ndarray, result: FitResult) -> np.ndarray:
    sds = np.sqrt(result.rows.mean_squares()) * result.setup.features.scale
    effect = coefficients * sds[:, None]
    return effect - effect.mean(2, keepdims=True) if effect.shape[2] > 1 else effect


def select(result: FitResult) -> Selection:
    """A predictor matters if its 90% credible interval excludes zero, for any class.

    In a network or a point estimate, it matters from a hundredth of the largest relevance on.
    """
    if not result.setup.has_coefficients or result.run.point:
        ranked = relevance(result).sort_values(ascending=False, kind="stable")
        matter = (ranked >= LEAST_RELEVANCE * ranked.max()) & has_signal(result)
        return Selection(list(ranked.index[matter]), np.sqrt(ranked).to_dict())
    names = np.array(result.setup.features.names, dtype=object)
    effect = per_sd_effects(result)
    clear = _excludes_zero(effect)
    sizes = np.sqrt(np.mean(effect**2, axis=(0, 2)))
    for _, line, basis in result.setup.features.smooths:  # which goes by the name of its line
        clear[line] |= _excludes_zero(effect[:, basis].reshape(len(effect), -1))
        sizes[line] = np.linalg.norm(sizes[[line, *basis]])
    is_named = ~result.setup.layout.in_smooths
    order = np.argsort(-sizes, kind="stable")
    order = order[is_named[order]]
    return Selection(
        list(names[order[clear[order]]]),
        dict(zip(names[is_named], sizes[is_named], strict=True)),
    )


def importances(result: FitResult) -> np.ndarray:
    """For each column of X, the root sum of the mean squared effects of its inputs."""
    features = result.setup.features
    by_column = dict.fromkeys(features.columns, 0.0)
    if result.setup.has_coefficients:
        means = np.atleast_3d(pooled(result.draws, "weight").mean(0, keepdims=True))
        squares = np.mean(_as_effects(means, result)[0] ** 2, axis=1)
    else:
        squares = relevance(result).to_numpy()
    for term, square in zip(features.terms, squares, strict=True):
        for name in set(features.recipe.reads(features.recipe.terms[term])):
            by_column[name] += square
    return np.sqrt(list(by_column.values()))


def shrinkage(result: FitResult) -> np.ndarray:
    """Each column's mean of κ = 1/(1 + hα²τ²), where h is the likelihood's curvature in its weight.

    κ is 0 where the prior leaves the weight alone, and 1 where it shrinks the weight to zero.
    """
    rows = result.rows
    if "local_scale" not in result.draws:
        return np.zeros(rows.inputs.shape[1])
    assert isinstance(rows.inputs, Design)
    by_row = Predictive.of(result).thinned(200).over(Mixture.curvature, rows)
    weights = result.setup.likelihood_weight * rows.weights * result.setup.encoding.scale**2
    curvature = rows.inputs.squared_products(by_row * weights[:, None])
    scale = (
        pooled(result.draws, "scale") if "scale" in result.draws else result.setup.prior.fixed_scale
    )
    sd = np.atleast_3d(pooled(result.draws, "local_scale")) * np.reshape(scale, (-1, 1, 1))
    return np.mean(1 / (1 + curvature * sd**2), axis=(0, 2))


def _excludes_zero(effect: np.ndarray) -> np.ndarray:
    tests = effect.shape[-1] if effect.shape[-1] > 2 else 1  # two classes mirror each other
    tail = (1 - PROB) / (2 * tests)
    lower, upper = np.quantile(effect, [tail, 1 - tail], axis=0)
    return ((lower > 0) | (upper < 0)).any(-1)
