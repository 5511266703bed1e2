"""A fit's draws, between the model's units and those in which they are kept.

A linear model's are kept in the user's units, on axes (chain, draw, feature, class). The feature
axis is on `weight` and `local_scale`; the class axis is on those and `intercept`, for a softmax
only. A network's weights mean nothing one by one, and stay as the model applies them.
"""

import numpy as np

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.setup import Provenance, Setup
from shrinkzoo.inference.base import Arrays
from shrinkzoo.models.joint import Draw
from shrinkzoo.models.likelihoods.base import PARAMETERS

# A prior's own variables get a prefix where their names already mean something else.
_RESERVED = (
    *("weight", "intercept", "local_scale", "inclusion", *PARAMETERS),
    *("chain", "draw", "feature", "class"),
)
ONE_NETWORK = "Only the first chain or member is kept, as each numbers its units in its own way."


def to_user_units(draws: Draw, setup: Setup) -> Arrays:
    weights = {name: np.asarray(array) for name, array in draws.weights.items()}
    result = _linear_to_user_units(draws, setup) if setup.model.identified else weights
    for name, array in draws.parameters.items():
        result[name] = np.asarray(array, float) * setup.outcome.scale
    return result | {
        f"prior_{name}" if name in (*_RESERVED, *result) else name: np.asarray(array)
        for name, array in draws.shared.items()
    }


def _linear_to_user_units(draws: Draw, setup: Setup) -> Arrays:
    features, outcome = setup.features, setup.outcome
    weight = np.asarray(draws.weights["weight"]) * outcome.scale / np.array(features.scale)[:, None]
    by_output = {"weight": weight}
    if "intercept" in draws.weights:
        intercept = outcome.centre + outcome.scale * np.asarray(draws.weights["intercept"])
        by_output["intercept"] = intercept - np.array(features.centre) @ weight
    if draws.local_scales:
        by_output["local_scale"] = _local_scale(draws, setup)
    return {name: x[..., 0] if x.shape[-1] == 1 else x for name, x in by_output.items()}


def _local_scale(draws: Draw, setup: Setup) -> np.ndarray:
    """α by feature. For an unshrunk column it is such that α·τ is the wide prior's sd."""
    local = np.empty(draws.weights["weight"].shape)
    wide = np.isin(setup.features.names, setup.unshrunk)
    local[:, :, ~wide] = draws.local_scales["weight"]
    scale = np.asarray(draws.shared.get("scale", setup.fixed_scale))[..., None, None]
    local[:, :, wide] = np.array(setup.wide_scales)[:, None] / scale
    return local


def pooled(draws: Arrays, name: str) -> np.ndarray:
    """All chains' draws on one leading axis."""
    chains, count, *rest = draws[name].shape
    return draws[name].reshape(chains * count, *rest)


def has_many_networks(setup: Setup, source: Provenance) -> bool:
    return (source.run.sampled or source.run.separate) and not setup.model.identified


def one_network(arrays: Arrays, setup: Setup, source: Provenance) -> Arrays:
    """The first chain or member of many networks; else all."""
    chains = slice(1 if has_many_networks(setup, source) else None)
    return {name: array[chains] for name, array in arrays.items()}


def to_predictive(draws: Arrays, setup: Setup) -> Predictive:
    """Pooled draws, as the model and the likelihood apply them."""
    features, outcome = setup.features, setup.outcome
    weights = {name: pooled(draws, name) for name in setup.model.arrays}
    if setup.model.identified:
        weight = np.atleast_3d(weights["weight"])
        weights["weight"] = weight * np.array(features.scale)[:, None] / outcome.scale
        if "intercept" in weights:
            intercept = weights["intercept"].reshape(len(weight), -1)
            centred = intercept + np.array(features.centre) @ weight - outcome.centre
            weights["intercept"] = centred / outcome.scale
    parameters = {x: pooled(draws, x) / outcome.scale for x in PARAMETERS if x in draws}
    return Predictive(setup.model, setup.likelihood.rescaled(outcome.scale), weights, parameters)
