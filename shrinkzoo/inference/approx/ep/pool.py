"""Draws from all strata with their importance weights, and how far those can be relied on."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import softmax

from shrinkzoo.inference.approx.ep.cloud import effective_size, resample, tempering
from shrinkzoo.inference.approx.ep.draws import COUNT, Sample, sample
from shrinkzoo.inference.approx.ep.sequence import Variates
from shrinkzoo.inference.approx.ep.strata import STRATA, Strata
from shrinkzoo.runtime.memory import blocks

ROUND = STRATA * COUNT  # draws
MOST_KEPT = 6 * ROUND
ENOUGH = 2000  # effective draws, before which the rounds go on
_PRECISE = 0.04  # likewise the Monte Carlo error of a typical coefficient's sd, as a share of it
_FEWEST = 600  # effective draws, below which the weights are tempered, as they are too noisy
_MOST_ROUNDS = 12
_MOST_DRAWN = 2000  # coefficients times rounds
_TOLERANCE = np.log(1.25)  # of a mean in sds, and of a log sd


def most_rounds(width: int) -> int:
    return int(np.clip(_MOST_DRAWN // width, 1, _MOST_ROUNDS))


class _Moments(NamedTuple):
    """Of each coefficient."""

    mean: np.ndarray
    sd: np.ndarray
    error: np.ndarray  # the larger Monte Carlo error of those two, in sds

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, untempered: np.ndarray) -> "_Moments":
        mean = weights @ values
        sd = np.sqrt(weights @ (values - mean) ** 2) + 1e-150
        squares = ((values - mean) / sd) ** 2
        error = np.sqrt(untempered**2 @ np.maximum(squares, (squares - 1) ** 2 / 4))
        return cls(mean, sd, error)


class Pool:
    def __init__(
        self, strata: Strata, rng: np.random.Generator, report: Callable[[int, int], None]
    ) -> None:
        self._strata = strata
        width = len(strata.states[0].sites.mean)
        batches: list[Sample] = []
        for rounds in range(1, 1 + most_rounds(width)):
            for number, variates in enumerate(Variates.in_batches(width, COUNT, STRATA, rng)):
                proposal = strata.propose(number, rng)
                batches.append(sample(strata.states[number], proposal, variates, rng))
                report(COUNT * len(batches), ROUND * rounds)
            self._weigh(jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches))
            if self.effective_size > ENOUGH and np.median(self._moments.error) < _PRECISE:
                break

    def _weigh(self, draws: Sample) -> None:
        self.draws = draws
        self.effective_size = effective_size(draws.log_ratio)
        self.is_corrected = self.effective_size >= _FEWEST
        self._log_weights = tempering(draws.log_ratio, _FEWEST) * draws.log_ratio
        weights = softmax(self._log_weights), softmax(draws.log_ratio)
        count, width = draws.coefficients.shape
        parts = [_Moments.of(draws.coefficients[:, x], *weights) for x in blocks(width, count)]
        self._moments = _Moments(*np.hstack(parts))

    def resampled(self, rng: np.random.Generator) -> Sample:
        """More of them where many are effective, as a rarely included coefficient needs."""
        count = ROUND * int(np.clip(2 * self.effective_size // ROUND + 1, 2, MOST_KEPT // ROUND))
        chosen = resample(self._log_weights, min(len(self._log_weights), count), rng)
        return jax.tree.map(lambda array: array[chosen], self.draws)

    @cached_property
    def in_doubt(self) -> np.ndarray:
        """Which coefficients have two estimates that differ, while the draws cannot settle it.

        One is from the cavities, and takes the others to be Gaussian. The other is from the draws,
        and three of its Monte Carlo errors bound how wrong it can be.
        """
        states = {id(state): state for state in self._strata.states}.values()
        means, variances = np.stack([state.tilted() for state in states], axis=1)
        tilted_sd = np.sqrt(variances.mean(0) + means.var(0))
        mean, sd, error = self._moments
        gap = np.maximum(np.abs(means.mean(0) - mean) / sd, np.abs(np.log(tilted_sd / sd)))
        return np.minimum(gap, 3 * error) > _TOLERANCE
