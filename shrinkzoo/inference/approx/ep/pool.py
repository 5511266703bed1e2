"""Draws from all strata with their importance weights, and how far those can be relied on."""

from collections.abc import Callable
from functools import cached_property

import jax
import numpy as np
from scipy.special import softmax

from shrinkzoo.inference.approx.ep.cloud import effective_size, resample, tempering
from shrinkzoo.inference.approx.ep.draws import COUNT, Sample, sample
from shrinkzoo.inference.approx.ep.sequence import Variates
from shrinkzoo.inference.approx.ep.strata import STRATA, Strata
from shrinkzoo.runtime.memory import blocks

ROUND = STRATA * COUNT  # draws
MOST_KEPT = 2 * ROUND
_ENOUGH = 2000  # effective draws, after which there is no further round
_FEWEST = 600  # likewise, below which the weights are tempered, as their noise would do more harm
_MOST_ROUNDS = 12
_MOST_DRAWN = 1000  # coefficients times rounds
_TOLERANCE = np.log(1.25)  # of a mean in sds, and of a log sd
_RARE = 0.01  # a coefficient that is included less often counts as zero


def most_rounds(width: int) -> int:
    return int(np.clip(_MOST_DRAWN // width, 1, _MOST_ROUNDS))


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
            if effective_size(np.concatenate([x.log_ratio for x in batches])) > _ENOUGH:
                break
        self.draws: Sample = jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)
        ratios = self.draws.log_ratio
        self.effective_size = effective_size(ratios)
        self.is_corrected = self.effective_size >= _FEWEST
        self._log_weights = tempering(ratios, _FEWEST) * ratios

    def resampled(self, rng: np.random.Generator) -> Sample:
        chosen = resample(self._log_weights, min(len(self._log_weights), MOST_KEPT), rng)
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
        weights = softmax(self._log_weights)
        exact_weights = softmax(self.draws.log_ratio)
        doubts = []
        for part in blocks(len(tilted_sd), len(weights)):
            values = self.draws.coefficients[:, part]
            mean = weights @ values
            sd = np.sqrt(weights @ (values - mean) ** 2) + 1e-150
            gap = np.maximum(
                np.abs(means.mean(0)[part] - mean) / sd, np.abs(np.log(tilted_sd[part] / sd))
            )
            squares = ((values - mean) / sd) ** 2
            error = np.sqrt(exact_weights**2 @ np.maximum(squares, (squares - 1) ** 2 / 4))
            doubts.append(
                (np.minimum(gap, 3 * error) > _TOLERANCE) & (weights @ (values != 0) > _RARE)
            )
        return np.concatenate(doubts)
