"""What is left of a network once some weights are zero. Arrays lead with an axis of draws."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.base import Layer, Model
from shrinkzoo.models.networks.mil import ATTENTION, EMPTY
from shrinkzoo.models.networks.mlp import ACTIVATIONS
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.runtime.devices import computing_on

ONE_NETWORK = "Only the first chain or member is kept, as each numbers its units in its own way."


def networks(result: FitResult) -> list[FitResult]:
    """Those that are pruned and exported: each member of a mixture, and else only one."""
    if not result.run.mixture:
        return [_chain(result, 0) if result.has_many_networks else result]
    run = replace(result.run, separate=False, mixture=False)
    single = replace(result, provenance=replace(result.provenance, run=run))
    return [_chain(single, number) for number in range(result.shape[0])]


def _chain(result: FitResult, number: int) -> FitResult:
    draws = {name: array[number, None] for name, array in result.draws.items()}
    statistics = {name: array[number, None] for name, array in result.statistics.items()}
    return replace(result, draws=draws, statistics=statistics, mixing=None)


@once_per_result
def count_parameters(result: FitResult) -> int:
    """The weights and biases that are not pruned, by `prune` or by an L1 penalty."""
    model = result.setup.model
    if result.provenance.pruning:
        return result.provenance.pruning.num_parameters
    if not result.run.point:
        return len(networks(result)) * sum(result.draws[name][0, 0].size for name in model.arrays)
    masks = nonzero(tidy(model, Predictive.of(result).weights, result.rows.has_empty_bags))
    if model.output_bias and result.setup.has_coefficients:  # even where centring makes it zero
        masks[model.output_bias][:] = True
    return sum(int(mask.sum()) for mask in masks.values())


def nonzero(weights: Arrays) -> Arrays:
    return {name: array.any(0) for name, array in weights.items()}


def masked(weights: Arrays, kept: Arrays) -> Arrays:
    return {
        name: array * kept[name]
        if isinstance(array, PackedDraws)
        else np.where(kept[name][None], array, 0)
        for name, array in weights.items()
    }


def tidy(model: Model, weights: Arrays, empty_bags: bool) -> Arrays:
    """The same function, less its constant units and those with no path to the output."""
    weights = {name: array.copy() for name, array in weights.items()}
    pairs = list(pairwise(model.layers))
    for before, layer in pairs:
        if not (layer.pooling and empty_bags):  # else a constant unit still tells if a bag is empty
            _fold_constants(before, layer, weights)
    for before, layer in reversed(pairs):
        if layer.pooling:
            weights[EMPTY][:, ~weights[layer.weight].any((0, 2))] = 0
            if ATTENTION in weights and not weights[layer.weight].any():
                weights[ATTENTION][:] = 0
        unused = ~units_in_use(layer, weights)
        weights[before.weight][..., unused] = weights[str(before.bias)][:, unused] = 0
    return weights


def units_in_use(layer: Layer, weights: Arrays) -> np.ndarray:
    """Which inputs, or units or channels of the layer before, this layer reads."""
    by_row = weights[layer.weight].any((0, 2))
    used = np.bincount(layer.sources(len(by_row)), by_row) > 0
    if layer.pooling and ATTENTION in weights:
        used |= weights[ATTENTION].any((0, 2))
    return used


def _fold_constants(before: Layer, layer: Layer, weights: Arrays) -> None:
    constant = ~weights[before.weight].any((0, 1))
    with computing_on():
        values = np.array(ACTIVATIONS[before.activation](weights[str(before.bias)]))  # type: ignore[arg-type]
    outgoing = weights[layer.weight]
    sources = layer.sources(outgoing.shape[1])
    rows = constant[sources]
    weights[str(layer.bias)] += np.einsum("du,duo->do", values[:, sources[rows]], outgoing[:, rows])
    outgoing[:, rows] = 0
    if layer.pooling and ATTENTION in weights:
        weights[ATTENTION][:, constant] = 0  # a softmax cannot see a shift common to all scores
