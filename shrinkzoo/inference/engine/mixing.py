"""R-hat and effective sample size as ArviZ defines them, from NumPyro's estimators.

Fitting must work where ArviZ is not installed.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri

MAX_R_HAT = 1.01
MIN_ESS = 400
_THREADS = 4


class Mixing(NamedTuple):
    """One value per quantity; NaN for one that never moved, such as a weight always excluded."""

    r_hat: np.ndarray  # rank-normalized and split; the worse of bulk and folded
    ess: np.ndarray  # bulk
    ess_tail: np.ndarray  # the lesser for the 5% and the 95% quantile

    @property
    def bad(self) -> np.ndarray:
        return (self.r_hat > MAX_R_HAT) | (self.ess < MIN_ESS) | (self.ess_tail < MIN_ESS)

    @property
    def good(self) -> bool:
        return not (self.bad.any() or np.isnan(self.r_hat).all())


def measure_mixing(draws: np.ndarray) -> Mixing:
    """For draws of shape (chain, draw, quantity)."""
    blocks = np.array_split(draws, max(1, draws.size // 500_000), axis=2)
    with ThreadPoolExecutor(_THREADS) as pool:
        parts = list(pool.map(_measure, [block for block in blocks if block.size]))
    return Mixing(*np.concatenate(parts, axis=1))


def _measure(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    bulk = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(0, 1))))
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.fmax(gelman_rubin(bulk), gelman_rubin(folded))
    ends = np.quantile(split, [0.05, 0.95], axis=(0, 1))
    tails = [_ess((split <= end).astype(float)) for end in ends]
    measures = np.stack([r_hat, _ess(bulk), np.fmin(*tails)])
    return np.where(np.ptp(split, axis=(0, 1))[None] > 0, measures, np.nan)


def _ess(split: np.ndarray) -> np.ndarray:
    """NaN for a constant, such as whether a weight that is nearly always zero is at most zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = effective_sample_size(split)
    count = split.shape[0] * split.shape[1]
    most = count * np.log10(count)  # antithetic chains overshoot
    ess = np.where((ess <= 0) | (ess > most), most, ess)
    ess = np.nan_to_num(ess)  # where each chain is stuck in a place of its own
    return np.where(np.ptp(split, axis=(0, 1)) > 0, ess, np.nan)


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    by_quantity = np.ascontiguousarray(draws.reshape(-1, draws.shape[2]).T)
    order = by_quantity.argsort(axis=1)
    count = by_quantity.shape[1]
    ascending = np.take_along_axis(by_quantity, order, axis=1)
    scores = np.empty(order.shape)
    by_rank = ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4))
    np.put_along_axis(scores, order, by_rank[None, ::2], axis=1)
    for row in np.flatnonzero((np.diff(ascending, axis=1) == 0).any(1)):  # ties share a mean rank
        ends = (ascending[row].searchsorted(ascending[row], side) for side in ("left", "right"))
        scores[row, order[row]] = by_rank[sum(ends) - 1]
    return scores.T.reshape(draws.shape)
