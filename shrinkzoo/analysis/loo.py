"""Leave-one-out cross-validation by ArviZ's PSIS, a block of rows at a time."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.diagnostics import MAX_K_HAT
from shrinkzoo.analysis.fit import Fit

MAX_BAD_SHARE = 0.01  # of rows with a high Pareto k, beyond which the total is not used
_ALWAYS_SMOOTHED = 2000
_FLAT = 0.1  # an sd of a row's log likelihood so small that smoothing would change nothing


class Loo(NamedTuple):
    elpd: np.ndarray  # by row
    pareto_k: np.ndarray  # by row; infinite where the ratios are degenerate, NaN where not needed

    @property
    def num_bad(self) -> int:
        return int(np.sum(self.pareto_k > MAX_K_HAT))

    @property
    def reliable(self) -> bool:
        return self.num_bad <= MAX_BAD_SHARE * len(self.elpd)


def standard_error(by_row: np.ndarray) -> float:
    return float(np.sqrt(len(by_row) * by_row.var()))


def leave_one_out(fit: Fit) -> Loo:
    """As `az.loo`, or `az.loo_approximate_posterior` for a variational fit.

    Smoothing is slow, so on long tables rows of almost no influence go without it.
    """
    weights, results, start = fit._training.weights, [], 0
    log_ratio = fit._statistics.get("log_ratio", np.zeros(fit._draws["weight"].shape[:2])).ravel()
    for block in fit._log_likelihood():
        weighted = block * weights[start : start + len(block), None]
        spread = weighted.std(1)
        kept = np.quantile(spread, max(0.0, 1 - _ALWAYS_SMOOTHED / len(weights)))
        results.append(
            _score(fit, weighted, log_ratio, (spread >= min(kept, _FLAT)) & (spread > 1e-12))
        )
        start += len(block)
    return Loo(*np.concatenate(results, axis=1))


def _score(fit: Fit, block: np.ndarray, log_ratio: np.ndarray, smoothed: np.ndarray) -> np.ndarray:
    from arviz_stats.base import array_stats

    temper = fit._setup.likelihood_weight
    pareto_k = np.full(len(block), np.nan)
    ratios = log_ratio - temper * block
    for row in np.flatnonzero(smoothed):
        pareto_k[row] = np.inf
        with suppress(ValueError), np.errstate(all="ignore"):  # too few draws, or a constant tail
            ratios[row], k = array_stats.psislw(-ratios[row])  # it negates its input
            pareto_k[row] = np.nan_to_num(k, nan=np.inf, posinf=np.inf)
    elpd = _log_sum_exp(ratios + block) - _log_sum_exp(ratios)
    return np.stack([elpd, pareto_k])


def _log_sum_exp(block: np.ndarray) -> np.ndarray:
    # SciPy's makes several more passes, which is most of the time on a long table.
    top = block.max(1)
    return top + np.log(np.exp(block - top[:, None]).sum(1))
