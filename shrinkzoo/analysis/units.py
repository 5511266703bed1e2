"""A fit's draws, from the model's units to those in which they are kept.

Coefficients are kept in the user's units, on axes (chain, draw, feature, class). The feature axis
is on `weight` and `local_scale`; the class axis is on those and `intercept`, for a softmax only.
A network's weights mean nothing one by one, and stay as the model applies them.
In a large run of a sampler, `weight` and `local_scale` are `PackedDraws`.
"""

from typing import Any

import numpy as np

from shrinkzoo.analysis import group_effects
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Draw
from shrinkzoo.models.packed import PackedDraws, map_draws, on_host

# A prior's own variables get a prefix where their names already mean something else.
_RESERVED = (
    *("weight", "intercept", "local_scale", "inclusion", "noise", "dispersion"),
    *("chain", "draw", "feature", "class"),
)


def to_user_units(draws: Draw, setup: Setup) -> Arrays:
    weights = {x: on_host(array) for x, array in draws.weights.items() if x not in draws.roots}
    kept = setup.model.to_user_units(weights, setup.units)
    kept |= group_effects.to_user_units(draws, setup)
    if draws.local_scales and setup.has_coefficients:
        kept["local_scale"] = _local_scale(draws, setup).reshape(*kept["weight"].shape)
    for name, array in draws.parameters.items():
        unit = setup.likelihood.parameter_unit(name, setup.encoding)
        kept[name] = np.asarray(array, float) * unit
    taken = {*_RESERVED, *setup.likelihood.parameter_names, *kept}
    for name, array in draws.shared.items():
        kept[f"prior_{name}" if name in taken else name] = np.asarray(array)
    return kept


def pooled(draws: Arrays, name: str) -> np.ndarray:
    """All chains' draws on one leading axis."""
    chains, count, *rest = draws[name].shape
    return draws[name].reshape(chains * count, *rest)


def _local_scale(draws: Draw, setup: Setup) -> Any:
    """α by feature. For an unshrunk one it is such that α·τ is the wide prior's sd."""
    chains, count, *shape = draws.weights["weight"].shape
    given = on_host(draws.local_scales["weight"])
    given = given.reshape(chains * count, *given.shape[2:])
    layout = setup.layout
    if isinstance(given, PackedDraws) and list(given.shape[1:]) == shape and not layout.ranking:
        return given
    wide = np.isin(setup.features.names, setup.unshrunk)
    scale = np.broadcast_to(draws.shared.get("scale", setup.prior.fixed_scale), (chains, count))

    def completed(part: slice, shrunk: np.ndarray) -> np.ndarray:
        local = np.empty((len(shrunk), *shape))
        local[:, layout.shrunk] = shrunk
        local[:, wide] = np.array(setup.wide_scales)[:, None] / scale.reshape(-1, 1, 1)[part]
        return local

    return map_draws(completed, given)
