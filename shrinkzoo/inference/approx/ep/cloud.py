"""Quadrature over a few hyperparameters: quasi-random nodes that follow their posterior."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.special import softmax, stdtrit

NODES = 128
_DEGREES = 4.0  # of the Student-t law of the nodes, whose tails must cover the posterior's
_FEWEST_EFFECTIVE = 12  # nodes, below which the weights are tempered before the cloud moves
_NEAR = 0.35  # in sds, and as a log ratio of sds
_MOST_MOVES = 12
_FARTHEST = 60.0  # on the real line


class Cloud:
    def __init__(self, centre: np.ndarray) -> None:
        self._centre = centre
        self._root = np.eye(len(centre))

    def nodes(self, count: int = NODES) -> tuple[np.ndarray, np.ndarray]:
        """With the logs of their quadrature weights, up to a constant."""
        points, log_widths = _standard(count, len(self._centre))
        nodes = self._centre + points @ self._root.T
        return nodes.clip(-_FARTHEST, _FARTHEST), log_widths + np.log(self._root.diagonal()).sum()

    def move(self, log_weights: np.ndarray) -> bool:
        """Toward the posterior that gives its nodes these weights. False if it is near already."""
        points = _standard(NODES, len(self._centre))[0]
        power = tempering(log_weights, _FEWEST_EFFECTIVE)
        weights = softmax(power * log_weights)
        shift = weights @ points
        # Moments about the old centre keep the cloud wide for as long as it travels.
        moments = (points.T * weights) @ points + 1e-3 * np.eye(len(shift))
        sizes = np.linalg.eigvalsh(moments)
        if shift @ shift < _NEAR**2 and np.all(np.abs(np.log(sizes)) < 2 * _NEAR):
            return False  # nodes that keep moving would keep the sites from converging
        self._centre = (self._centre + self._root @ shift).clip(-_FARTHEST / 2, _FARTHEST / 2)
        self._root = self._root @ np.linalg.cholesky(moments)
        return True


def moves() -> Iterator[bool]:
    """One for each move that a cloud may make in a pass: whether it is the last."""
    return (number == _MOST_MOVES for number in range(_MOST_MOVES + 1))


@cache
def _standard(count: int, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.stats import qmc

    if not dimensions:
        return np.zeros((count, 0)), np.zeros(count)
    uniform = qmc.Sobol(dimensions, scramble=False).random_base2((count - 1).bit_length())
    points = stdtrit(_DEGREES, uniform + 0.5 / len(uniform))
    return points, (_DEGREES + 1) / 2 * np.log1p(points**2 / _DEGREES).sum(1)


def effective_size(log_weights: np.ndarray) -> float:
    return float(1 / np.sum(softmax(log_weights) ** 2))


def tempering(log_weights: np.ndarray, least_size: float) -> float:
    """Roughly the highest power of the weights, up to 1, that leaves this effective size."""
    power = 1.0
    while effective_size(power * log_weights) < least_size and power > 1e-9:
        power *= 0.8
    return power


def resample(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematically, and in random order."""
    levels = (rng.permutation(count) + rng.random()) / count
    return np.searchsorted(softmax(log_weights).cumsum(), levels).clip(max=len(log_weights) - 1)
