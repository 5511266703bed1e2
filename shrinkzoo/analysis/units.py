"""A linear model's draws, between standardized units and the user's own.

A fit keeps them in the user's units, on axes (chain, draw, feature, class). The feature axis is
on `weight` and `local_scale`; the class axis is on those and `intercept`, for a softmax only.
"""

import numpy as np

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.inference.base import Arrays
from shrinkzoo.models.joint import Draw

# A prior's own variables get a prefix where their names already mean something else.
_RESERVED = (
    *("weight", "intercept", "local_scale", "noise", "inclusion"),
    *("chain", "draw", "feature", "class"),
)


def to_user_units(draws: Draw, setup: Setup) -> Arrays:
    features, outcome = setup.features, setup.outcome
    weight = np.asarray(draws.weights["weight"]) * outcome.scale / np.array(features.scale)[:, None]
    by_output = {"weight": weight}
    if setup.model.intercept:
        intercept = outcome.centre + outcome.scale * np.asarray(draws.weights["intercept"])
        by_output["intercept"] = intercept - np.array(features.centre) @ weight
    if draws.local_scales:
        by_output["local_scale"] = _local_scale(draws, setup)
    result = {name: x[..., 0] if x.shape[-1] == 1 else x for name, x in by_output.items()}
    result |= {name: np.asarray(x) * outcome.scale for name, x in draws.parameters.items()}
    return result | {
        f"prior_{name}" if name in _RESERVED else name: np.asarray(x)
        for name, x in draws.shared.items()
    }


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


def to_model_units(draws: Arrays, setup: Setup) -> tuple[Arrays, Arrays]:
    """Pooled weights as the model applies them, and the likelihood's parameters."""
    features, outcome = setup.features, setup.outcome
    weight = np.atleast_3d(pooled(draws, "weight"))
    weights = {"weight": weight * np.array(features.scale)[:, None] / outcome.scale}
    if setup.model.intercept:
        intercept = pooled(draws, "intercept").reshape(len(weight), -1)
        centred = intercept + np.array(features.centre) @ weight - outcome.centre
        weights["intercept"] = centred / outcome.scale
    return weights, {"noise": pooled(draws, "noise") / outcome.scale} if "noise" in draws else {}
