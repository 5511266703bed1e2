"""How much of each layer survives pruning."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.pruning.pruner import Pruner
from shrinkzoo.models.base import Layer
from shrinkzoo.workflow.fit import Fit


class Survivors(NamedTuple):
    """Of one layer."""

    name: str
    weights: int
    all_weights: int
    reads: int  # inputs, or units of the layer before
    all_reads: int


def survivors(fit: Fit) -> list[Survivors]:
    """In a pruned fit, or else in what a bare `prune` would leave of it."""
    pruned = fit if fit._source.pruning else Pruner(fit).prune(None, None, None)
    weights, rows = pruned._predictive.weights, []
    matrices = [Layer(name, None, None) for name, draws in weights.items() if draws.ndim == 3]
    for layer in fit._setup.model.layers or matrices:
        kept, used = weights[layer.weight].any(0), structure.units_in_use(layer, weights)
        name = layer.weight.removesuffix("_weight")
        rows.append(Survivors(name, int(kept.sum()), kept.size, int(np.sum(used)), len(used)))
    return rows
