"""How much of each layer survives pruning."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.result import FitResult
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
    by_member = [_of_network(network) for network in structure.networks(pruned)]
    return [
        Survivors(*layers[0][:2], *np.sum([layer[2:] for layer in layers], axis=0).tolist())
        for layers in zip(*by_member, strict=True)
    ]


def _of_network(pruned: FitResult) -> list[Survivors]:
    weights = Predictive.of(pruned).weights
    rows = []
    matrices = [Layer(name, None, None) for name, draws in weights.items() if draws.ndim == 3]
    for layer in pruned.setup.model.layers or matrices:
        kept = weights[layer.weight].any(0)
        used = structure.units_in_use(layer, weights)
        name = layer.weight.removesuffix("_weight")
        read = "channels" if layer.kernel or layer.span > 1 else "inputs"
        rows.append(Survivors(name, read, int(kept.sum()), kept.size, int(used.sum()), len(used)))
    return rows
