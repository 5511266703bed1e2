"""The shape of the predictive distribution: the skew and the tails of the quantile residuals."""

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkzoo.analysis.checking.findings import LEVEL, CheckResult, pooled_score
from shrinkzoo.analysis.checking.residuals import Residuals

_FEWEST_ROWS = 10
_LEAST_SKEWNESS = 0.3
_LEAST_KURTOSIS = 0.7
_ROUNDING = 1e-7  # the noise sd, over that of the fitted values
_MOST_REMOVED = 0.5  # a high moment varies most among the draws just where it is large by chance


def check_distribution(residuals: Residuals) -> CheckResult | None:
    likelihood = residuals.likelihood
    size = residuals.sample.size
    if residuals.rank_bounds is None or likelihood.classifies or size < _FEWEST_ROWS:
        return None
    if _has_no_noise(residuals):
        return CheckResult(
            "The predictors give the outcome almost exactly, so only rounding is left to check.",
            "dropping any predictor that is computed from the outcome",
            is_root=True,
        )
    values = residuals.quantile_residuals
    if likelihood.resists_outliers:  # so that a few of them do not count against it
        farthest = -ndtri(0.25 / size)
        values = values.clip(-farthest, farthest)

    shares = residuals.sample.shares
    centred = values - (values @ shares)[:, None]
    squares = centred**2
    variances = np.maximum(squares @ shares, 1e-100)
    skewness = (squares * centred) @ shares / variances**1.5
    kurtosis = squares**2 @ shares / variances**2
    skew_score = pooled_score(_skewness_scores(skewness, size), _MOST_REMOVED)
    tail_score = pooled_score(_kurtosis_scores(kurtosis, size), _MOST_REMOVED)

    skew = skewness.mean()
    excess = kurtosis.mean() - 3
    is_skewed = 2 * ndtr(-abs(skew_score)) < LEVEL / 2 and abs(skew) > _LEAST_SKEWNESS
    has_odd_tails = 2 * ndtr(-abs(tail_score)) < LEVEL / 2 and abs(excess) > _LEAST_KURTOSIS
    figures = f"skewness {skew:.2f} and excess kurtosis {excess:.2f}, against 0 for both"
    if not (is_skewed or has_odd_tails):
        return CheckResult(f"The quantile residuals have {figures}.")

    # Heavy tails give a large skewness by chance, but leave the bulk symmetric.
    if is_skewed and not (has_odd_tails and excess > 0 and _has_symmetric_bulk(values, skew, size)):
        remedy = likelihood.remedy("right skew" if skew > 0 else "left skew")
        fault = f"are skewed to the {'right' if skew > 0 else 'left'}"
    else:
        remedy = likelihood.remedy("heavy tails" if excess > 0 else "light tails")
        fault = f"have {'heavy' if excess > 0 else 'light'} tails"
    return CheckResult(f"The quantile residuals {fault}: {figures}.", remedy)


def _has_no_noise(residuals: Residuals) -> bool:
    noise = np.asarray(residuals.likelihood.noise_sd(residuals.mixture.parameters))
    return bool(noise.mean() < _ROUNDING * residuals.mixture.predictor.mean(0).std())


def _has_symmetric_bulk(values: np.ndarray, skew: float, size: float) -> bool:
    """Whether the outer deciles fail to bear that skew out, by two standard errors."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    return bool(np.sign(skew) * (low + high - 2 * middle) <= 2 * (high - low) / np.sqrt(size))


def _skewness_scores(skewness: np.ndarray, n: float) -> np.ndarray:
    """Standard normal for a Gaussian sample (D'Agostino 1970). SciPy's takes no weights."""
    scaled = skewness * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    own_kurtosis = 3 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3)
    own_kurtosis /= (n - 2) * (n + 5) * (n + 7) * (n + 9)
    stretch = np.sqrt(2 * (own_kurtosis - 1)) - 1
    return np.arcsinh(scaled * np.sqrt((stretch - 1) / 2)) / np.sqrt(np.log(stretch) / 2)


def _kurtosis_scores(kurtosis: np.ndarray, n: float) -> np.ndarray:
    """Likewise (Anscombe & Glynn 1983)."""
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    scaled = (kurtosis - 3 * (n - 1) / (n + 1)) / np.sqrt(variance)
    own_skewness = 6 * (n**2 - 5 * n + 2) / ((n + 7) * (n + 9))
    own_skewness *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    degrees = 6 + 8 / own_skewness * (2 / own_skewness + np.sqrt(1 + 4 / own_skewness**2))
    shifted = np.maximum(1 + scaled * np.sqrt(2 / (degrees - 4)), 0.01)
    spread = 2 / (9 * degrees)
    return (1 - spread - np.cbrt((1 - 2 / degrees) / shifted)) / np.sqrt(spread)
