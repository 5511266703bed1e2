"""Predictions for very many rows under a Gaussian linear model, to about 1e-6 of an sd."""

from dataclasses import replace
from math import prod

import numpy as np

from shrinkzoo.analysis.predict.blocks import over_blocks
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.models.likelihoods.low_rank import LowRank
from shrinkzoo.models.rows import Rows

_LEAST_CELLS = 10_000_000  # rows × draws; fewer take under a second anyway
_MOST_WEIGHTS = 300
_BLOCK = 4096


def is_long_and_gaussian(predictive: Predictive, rows: Rows) -> bool:
    num_weights = sum(prod(draws.shape[1:]) for draws in predictive.weights.values())
    return (
        bool(predictive.model.terms and predictive.likelihood.gaussian)
        and not predictive.groups
        and all(isinstance(draws, np.ndarray) for draws in predictive.weights.values())
        and len(rows) * predictive.num_draws >= _LEAST_CELLS
        and num_weights <= min(_MOST_WEIGHTS, predictive.num_draws // 2)
    )


def predict_gaussian(predictive: Predictive, rows: Rows, prob: float, kind: str) -> np.ndarray:
    """The mean, the sd and the interval. An end that needs more care is left as NaN."""
    basis, factors = _principal_axes(predictive)
    noise = np.broadcast_to(predictive.likelihood.noise_sd(predictive.parameters), factors.shape[1])

    def of_block(positions: np.ndarray) -> np.ndarray:
        block = rows.take(positions)
        outputs = np.asarray(basis.at(Rows(block.inputs)).predictor)
        mean = block.with_offset(predictive.centre + outputs[0])
        deviations = LowRank(outputs[1:, :, 0].T, factors)
        if kind == "mean":
            variance = deviations.variance
            ends = deviations.interval(prob)
        else:
            variance = deviations.variance + np.mean(noise**2)
            ends = deviations.noisy_interval(noise, prob)
        return np.column_stack([mean, np.sqrt(variance), mean + ends])

    return over_blocks(of_block, len(rows), _BLOCK)


def _principal_axes(predictive: Predictive) -> tuple[Predictive, np.ndarray]:
    """Weights that are the draws' mean and then their axes; and each draw's place on the axes."""
    arrays = predictive.weights
    count = predictive.num_draws
    flat = np.hstack([draws.reshape(count, -1) for draws in arrays.values()], dtype=float)
    mean = flat.mean(0)
    places, lengths, axes = np.linalg.svd(flat - mean, full_matrices=False)
    basis = np.vstack([mean, lengths[:, None] * axes / np.sqrt(count)])
    ends = np.cumsum([draws[0].size for draws in arrays.values()])
    weights = {
        name: part.reshape(len(basis), *arrays[name].shape[1:])
        for name, part in zip(arrays, np.split(basis, ends[:-1], axis=1), strict=True)
    }
    return replace(predictive, weights=weights, centre=0.0), places.T * np.sqrt(count)
