"""Whole numbers that vary too much, or are too often zero."""

import numpy as np
from scipy.special import ndtr, rel_entr

from shrinkzoo.analysis.checking.calibration import spread_score
from shrinkzoo.analysis.checking.findings import LEVEL, CheckResult, pooled_score
from shrinkzoo.analysis.checking.residuals import Residuals

_LEAST_DISPERSION = 1.2
_LEAST_EXCESS = 0.01  # of zeros, as a share of the rows
_LEAST_INFORMATION = 0.1  # below which a row's Pearson residual is too wild to count in full
_RARE_ZERO = 0.1  # a chance, below which a zero counts for little more


def check_overdispersion(residuals: Residuals) -> CheckResult | None:
    if not _has_counts(residuals):
        return None
    information = residuals.information[..., 0]
    weights = residuals.sample.weights / np.maximum(information, _LEAST_INFORMATION)
    ratio = np.sum(weights * residuals.scores[..., 0] ** 2) / np.sum(weights * information)
    figure = f"The counts vary {ratio:,.2f} times as much as the model expects."
    if ndtr(-spread_score(residuals)) < LEVEL and ratio > _LEAST_DISPERSION:
        return CheckResult(figure, residuals.likelihood.remedy("too much noise"), is_root=True)
    return CheckResult(figure)


def check_zeros(residuals: Residuals) -> CheckResult | None:
    """As in a score test for zero inflation, a zero counts for more where it is less expected."""
    if not _has_counts(residuals):
        return None
    sample = residuals.sample
    mixture = residuals.mixture
    is_zero = mixture.response["y"] == 0
    chances = residuals.likelihood.cdf(np.zeros((1, 1)), mixture.predictor, mixture.by_draw)
    observed = sample.shares @ is_zero
    expected = sample.shares @ chances.mean(0)
    figure = f"{observed:.1%} of the counts are zero, and the model expects {expected:.1%}."

    emphasis = 1 / (chances + _RARE_ZERO)
    score = _binomial_scores(
        observed=(emphasis * is_zero) @ sample.weights,
        mean=(emphasis * chances) @ sample.weights,
        variance=(emphasis**2 * chances * (1 - chances)) @ sample.squared_weights,
        most=emphasis @ sample.weights,
    )
    if ndtr(-pooled_score(score)) < LEVEL and observed - expected > _LEAST_EXCESS:
        return CheckResult(figure, residuals.likelihood.remedy("excess zeros"))
    return CheckResult(figure)


def _has_counts(residuals: Residuals) -> bool:
    """Outcomes of zero or one have the variance and the zeros that their mean implies."""
    is_counted = residuals.likelihood.whole_numbers and residuals.rank_bounds is not None
    return is_counted and residuals.mixture.response["y"].max() > 1


def _binomial_scores(
    observed: np.ndarray, mean: np.ndarray, variance: np.ndarray, most: np.ndarray
) -> np.ndarray:
    """The signed root of the deviance, under a scaled binomial law with these moments.

    Unlike (observed − mean) / sd, it stays about normal where hardly any are expected.
    """
    chance = (mean / most).clip(1e-12, 1 - 1e-12)
    trials = chance * (1 - chance) * most**2 / np.maximum(variance, 1e-12 * most)
    share = (observed / most).clip(0, 1)
    divergence = rel_entr(share, chance) + rel_entr(1 - share, 1 - chance)
    return np.sign(share - chance) * np.sqrt(2 * trials * np.maximum(divergence, 0))
