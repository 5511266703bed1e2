"""How much of each layer survives pruning."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.base import Layer


class Survivors(NamedTuple):
    """Of one layer."""

    name: str
    read: str  # "inputs" or "channels"
    weights: int
    all_weights: int
    reads: int  # inputs, or units or channels of the layer before
    all_reads: int


def survivors(pruned: FitResult) -> list[Survivors]:
    """The members of a mixture are counted together."""
    members = [Predictive.of(network).weights for network in structure.networks(pruned)]
    matrices = [Layer(name, None, None) for name, draws in members[0].items() if draws.ndim == 3]
    return [_of_layer(layer, members) for layer in pruned.setup.model.layers or matrices]


def _of_layer(layer: Layer, members: list[Arrays]) -> Survivors:
    kept = np.array([weights[layer.weight].any(0) for weights in members])
    used = np.array([structure.units_in_use(layer, weights) for weights in members])
    name = layer.weight.removesuffix("_weight")
    read = "channels" if layer.kernel or layer.span > 1 else "inputs"
    return Survivors(name, read, int(kept.sum()), kept.size, int(used.sum()), used.size)
