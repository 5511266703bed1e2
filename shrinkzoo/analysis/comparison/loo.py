"""Leave-one-out cross-validation by ArviZ's PSIS, a block of rows at a time."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.inference.optim.diagnostics import MAX_K_HAT
from shrinkzoo.models.likelihoods.mixture import Mixture

MAX_BAD_SHARE = 0.01  # of rows with a high Pareto k, beyond which the total is not used
_ALWAYS_SMOOTHED = 2000
_FLAT = 0.1  # an sd of a row's log likelihood so small that smoothing would change nothing


class Validation(NamedTuple):
    weights: np.ndarray
    elpd: np.ndarray  # by row, for one observation
    pareto_k: np.ndarray  # by row; infinite where the ratios are degenerate, NaN where not needed
    folds: int | None = None  # if it is by refitting
    unconverged: int = 0  # of those refits

    @classmethod
    def blank(cls, result: FitResult) -> "Validation":
        return cls(result.rows.weights, *np.full((2, len(result.rows)), np.nan))

    @property
    def name(self) -> str:
        return f"{self.folds}-fold" if self.folds else "leave-one-out"

    @property
    def label(self) -> str | None:
        """What stands beside the score wherever that is shown. None if there is no score."""
        if np.isnan(self.total):
            return None
        return self.name if self.reliable else f"{self.name} (unreliable)"

    @property
    def num_bad(self) -> int:
        return int(np.sum(self.pareto_k > MAX_K_HAT))

    @property
    def reliable(self) -> bool:
        allowed = MAX_BAD_SHARE * int(np.count_nonzero(self.weights))
        return self.num_bad <= allowed and not np.isnan(self.elpd).any()

    @property
    def total(self) -> float:
        return float(self.weights @ self.elpd)

    @property
    def standard_error(self) -> float:
        rows = np.count_nonzero(self.weights)
        squares = (self.elpd - self.total / self.weights.sum()) ** 2
        variance = self.weights * np.minimum(self.weights, 1) @ squares
        return float(np.sqrt(variance * rows / (rows - 1))) if rows > 1 else np.nan


@once_per_result
def leave_one_out(result: FitResult) -> Validation:
    """As `az.loo`, or `az.loo_approximate_posterior` for a variational fit.

    A row of weight above one stands for several observations, of which one is left out.
    Smoothing is slow, so on long tables rows of almost no influence go without it. The score is
    NaN where the draws cannot be reweighted to a posterior: a network's approximation is too far
    from it, and a pruned fit or a point estimate is none.
    """
    reweightable = result.setup.has_coefficients or result.run.sampled
    if result.setup.streamed or not (result.is_posterior and reweightable):
        return Validation.blank(result)
    weights = result.rows.weights
    scores = []
    start = 0
    left_out = np.minimum(weights, 1) * result.setup.likelihood_weight
    log_ratio = result.statistics.get("log_ratio", np.zeros(result.shape)).ravel()
    for block in Predictive.of(result).blocks(Mixture.log_likelihood, result.rows):
        removed = block * left_out[start : start + len(block), None]
        influence = removed.std(1)
        least = np.quantile(influence, max(0.0, 1 - _ALWAYS_SMOOTHED / len(weights)))
        smoothed = (influence >= min(least, _FLAT)) & (influence > 1e-12)
        scores.append(_score(block, log_ratio - removed, smoothed))
        start += len(block)
    elpd, pareto_k = np.concatenate(scores, axis=1)
    if "log_ratio" in result.statistics:  # which is all that there is to the other rows' ratios
        common = _score(
            np.zeros((1, len(log_ratio))), log_ratio[None].copy(), np.ptp([log_ratio], 1) > 1e-9
        )
        pareto_k[np.isnan(pareto_k) & (weights > 0)] = common[1, 0]
    return Validation(weights, elpd, pareto_k)


def _score(block: np.ndarray, ratios: np.ndarray, smoothed: np.ndarray) -> np.ndarray:
    from arviz_stats.base import array_stats

    pareto_k = np.full(len(block), np.nan)
    for row in np.flatnonzero(smoothed):
        pareto_k[row] = np.inf
        with suppress(ValueError), np.errstate(all="ignore"):  # too few draws, or a constant tail
            ratios[row], k = array_stats.psislw(-ratios[row])  # it negates its input
            pareto_k[row] = np.nan_to_num(k, nan=np.inf, posinf=np.inf)
    return np.stack([_log_sum_exp(ratios + block) - _log_sum_exp(ratios), pareto_k])


def _log_sum_exp(block: np.ndarray) -> np.ndarray:
    # SciPy's makes several more passes, which is most of the time on a long table.
    top = block.max(1)
    return top + np.log(np.exp(block - top[:, None]).sum(1))
