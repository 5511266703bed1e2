"""A network as it is exported: its mean weights in dense matrices, less the units that are gone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.base import Layer
from shrinkzoo.models.networks.mil import ATTENTION


class LivePart(NamedTuple):
    """A layer, with its weights and biases for only the units that are in use."""

    layer: Layer
    reads: np.ndarray  # the places of the inputs, units or channels that it still reads
    matrix: np.ndarray
    bias: np.ndarray


def mean_networks(result: FitResult) -> list[Predictive]:
    """One tidy draw for each of `structure.networks`."""
    means = [Predictive.of(network).mean() for network in structure.networks(result)]
    empty_bags = result.rows.has_empty_bags
    return [replace(x, weights=structure.tidy(x.model, x.weights, empty_bags)) for x in means]


def live_parts(mean: Predictive, least: int = 0) -> list[LivePart]:
    """A layer that reads nothing keeps `least` idle inputs."""
    layers = mean.model.layers
    live = [np.flatnonzero(structure.units_in_use(layer, mean.weights)) for layer in layers]
    live = [places if len(places) else np.arange(least) for places in live]
    live.append(np.arange(mean.num_outputs))
    return [
        _live_part(layer, mean.weights, reads, writes)
        for layer, reads, writes in zip(layers, live, live[1:], strict=False)
    ]


def _live_part(layer: Layer, weights: Arrays, reads: np.ndarray, writes: np.ndarray) -> LivePart:
    matrix = weights[layer.weight][0]
    rows = np.isin(layer.sources(len(matrix)), reads)
    bias = weights[layer.bias][0][writes] if layer.bias else np.zeros(len(writes))
    return LivePart(layer, reads, matrix[np.ix_(rows, writes)].astype(float), bias.astype(float))


@once_per_result
def count_multiply_adds(result: FitResult) -> int | None:
    """For one row, or a bag of the mean training size. None if the layers are not known."""
    if not result.setup.model.layers:
        return None
    inputs = result.rows.inputs
    instances = inputs.sizes.mean() if isinstance(inputs, Bags) else 1
    return round(sum(_multiply_adds(mean, instances) for mean in mean_networks(result)))


def _multiply_adds(mean: Predictive, instances: float) -> float:
    total = 0.0
    for layer, reads, matrix, _ in live_parts(mean):
        if layer.pooling:  # all before it is done for each instance
            total = instances * (total + len(reads) * (ATTENTION in mean.weights))
        total += layer.positions * matrix.size
    return total
