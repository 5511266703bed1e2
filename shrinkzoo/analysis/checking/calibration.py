"""Whether stated probabilities and intervals hold: overall, and for each kind of row."""

import numpy as np
from scipy.special import ndtr

from shrinkzoo.analysis.checking.curvature import (
    LEAST_CURVE,
    TESTED_DRAWS,
    bend_in_fitted_values,
    in_noise_units,
)
from shrinkzoo.analysis.checking.findings import LEVEL, CheckResult, pooled_score
from shrinkzoo.analysis.checking.predictors import Predictors, centred_ranks
from shrinkzoo.analysis.checking.residuals import Residuals
from shrinkzoo.analysis.checking.trends import Trends, find_trends, lines, orthonormal_columns
from shrinkzoo.runtime.devices import computing_on

_FEWEST_ROWS = 20  # for a trend
_LEAST_VARIANCE_RATIO = 1.25
_LEAST_UNEVENNESS = 0.1  # of the residuals' size, as a share of its mean
_ROWS_PER_DETRENDED = 10
_LEAST_BIAS = 2 * LEAST_CURVE
_BINS = 10
_ROWS_PER_BIN = 20


def check_calibration(residuals: Residuals, predictors: Predictors) -> CheckResult | None:
    has_ranks = residuals.rank_bounds is not None
    if residuals.likelihood.classifies:
        return _check_probabilities(residuals, predictors)
    if not has_ranks:
        return None
    finding = _wrong_width(residuals) or _bias(residuals) or _uneven_noise(residuals, predictors)
    return finding or CheckResult(f"The 90% intervals hold {_coverage(residuals):.0%} of the rows.")


def spread_score(residuals: Residuals) -> float:
    """Of the quantile residuals' mean square against one, by the cube root of a chi-square."""
    variance = 2 / (9 * residuals.sample.size)
    return pooled_score((np.cbrt(_mean_squares(residuals)) - 1 + variance) / np.sqrt(variance))


def reliability(residuals: Residuals) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In bins of the classes' stated probabilities: their mean, the frequency, and the count."""
    sample = residuals.sample
    draws = residuals.few_draws(TESTED_DRAWS)
    stated = class_probabilities(residuals)[draws]
    happened = residuals.mixture.response["y"][:, None] == np.arange(stated.shape[-1])
    first = 1 if stated.shape[-1] == 2 else 0  # two classes would mirror each other
    stated, happened, weights = (
        array[..., first:].ravel()
        for array in np.broadcast_arrays(stated, happened, sample.shares[:, None])
    )
    # Half of the axis is by value and half by rank, to suit rare classes as well as sure ones.
    places = (stated + centred_ranks(stated) + 0.5) / 2
    count = int(np.clip(sample.size // _ROWS_PER_BIN, 2, _BINS))
    bins = np.unique(np.minimum(places * count, count - 1).astype(int), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    return (
        np.bincount(bins, weights * stated) / totals,
        np.bincount(bins, weights * happened) / totals,
        totals * sample.size / len(draws),
    )


def class_probabilities(residuals: Residuals) -> np.ndarray:
    """As (draws, rows, classes)."""
    with computing_on():
        return np.asarray(residuals.mixture.means()).swapaxes(0, 1)


def _check_probabilities(residuals: Residuals, predictors: Predictors) -> CheckResult:
    stated, observed, counts = reliability(residuals)
    gap = 100 * np.average(np.abs(stated - observed), weights=counts)
    figure = f"Stated probabilities and observed frequencies differ by {gap:.1f} points on average"
    if bend_in_fitted_values(residuals, 2 * LEVEL):
        return CheckResult(
            f"{figure}, in a pattern that the link does not follow.",
            "smooths or interactions in the formula, and look for mislabelled rows",
        )
    bias = _bias(residuals)
    if bias:
        return bias._replace(figure=f"{figure}, and are off along the whole scale.")
    uneven = residuals.rank_bounds is not None and _uneven_noise(residuals, predictors)
    return uneven or CheckResult(f"{figure}.")


def _wrong_width(residuals: Residuals) -> CheckResult | None:
    ratio = _mean_squares(residuals).mean()
    if 2 * ndtr(-abs(spread_score(residuals))) > LEVEL / 4:
        return None
    figure = f"The 90% intervals hold {_coverage(residuals):.0%} of the rows, and are too"
    if ratio > _LEAST_VARIANCE_RATIO:
        return CheckResult(f"{figure} narrow.", residuals.likelihood.remedy("too much noise"))
    if ratio < 1 / _LEAST_VARIANCE_RATIO and residuals.is_fair and residuals.sample.is_whole:
        return CheckResult(f"{figure} wide.", residuals.likelihood.remedy("too little noise"))
    return None


def _uneven_noise(residuals: Residuals, predictors: Predictors) -> CheckResult | None:
    """Whether the residuals' sizes follow the fitted values or a predictor."""
    if residuals.sample.size < _FEWEST_ROWS:
        return None
    sizes = np.abs(_detrended(residuals, predictors))
    suspects = []  # each with its p-value over its share of the level

    if residuals.is_fair:
        draws = residuals.few_draws(TESTED_DRAWS)
        fitted = residuals.mixture.predictor[..., 0]
        p_value, size = _size_trends(residuals, sizes[draws], centred_ranks(fitted[draws])).median()
        if size > _LEAST_UNEVENNESS:
            suspects.append((p_value / 0.4, None, fitted.mean(0)))

    predictors = predictors.contrasting(residuals.result.setup)
    if len(predictors):
        trends = _size_trends(residuals, sizes.mean(0, keepdims=True), predictors.ranks)
        scaled = np.where(trends.sizes > _LEAST_UNEVENNESS, trends.p_values / predictors.shares, 1)
        worst = scaled.argmin()
        suspects.append((scaled[worst] / 0.6, predictors.places[worst], predictors.values[worst]))

    scaled_p_value, place, values = min(suspects, key=lambda x: x[0], default=(1, None, sizes[0]))
    if scaled_p_value > LEVEL:
        return None
    name = (
        "the fitted value" if place is None else repr(residuals.result.setup.features.names[place])
    )
    figure = f"The noise is not constant: {_contrast(residuals, values, name)}."
    return CheckResult(figure, residuals.likelihood.remedy("uneven noise"), place)


def _detrended(residuals: Residuals, predictors: Predictors) -> np.ndarray:
    """Shrinkage leaves a slope in the residuals, which would pass for noise at both its ends."""
    axes = orthonormal_columns(predictors.leading(_ROWS_PER_DETRENDED))
    values = residuals.quantile_residuals
    variances = np.maximum(1 - np.sum(axes**2, axis=1), 1e-6)
    return (values - values @ axes @ axes.T) / np.sqrt(variances)


def _size_trends(residuals: Residuals, sizes: np.ndarray, ranks: np.ndarray) -> Trends:
    """Along a line and a parabola in those ranks. Each is measured against the mean size."""
    sample = residuals.sample
    means = np.maximum(sizes @ sample.shares, 1e-12)
    centred = sizes / means[:, None] - 1
    variances = centred**2 @ sample.shares
    by_row = np.broadcast_to(variances[:, None], centred.shape)
    trends = find_trends(centred, by_row, sample, np.stack([ranks, ranks**2]), lines(ranks)[:1])
    return trends._replace(sizes=trends.sizes * np.sqrt(variances))


def _contrast(residuals: Residuals, values: np.ndarray, name: str) -> str:
    """Of the thirds of the rows with the largest and the smallest residuals."""
    thirds = np.searchsorted([-1 / 6, 1 / 6], centred_ranks(values))
    if not np.ptp(thirds):
        thirds = 2 * (values > values.mean())
    labels = ("low", "middling", "high")
    if len(np.unique(thirds)) == 2:
        thirds = 2 * (thirds == thirds.max())
    squares = np.mean(residuals.quantile_residuals**2, axis=0)
    weights = residuals.sample.weights
    sds = {
        labels[third]: np.average(squares[thirds == third], weights=weights[thirds == third]) ** 0.5
        for third in np.unique(thirds)
    }
    least, *_, most = sorted(sds, key=sds.__getitem__)
    return (
        f"the residuals' sd is {sds[most]:.2f} times the model's where {name} is {most}, and "
        f"{sds[least]:.2f} times where it is {least}"
    )


def _bias(residuals: Residuals) -> CheckResult | None:
    """Whether the fitted values are all too high or too low, or too timid or too bold."""
    sample = residuals.sample
    if not (residuals.is_pivotal and sample.is_whole) or sample.size < _FEWEST_ROWS:
        return None
    draws = residuals.few_draws(TESTED_DRAWS)
    num_outputs = residuals.scores.shape[-1]
    for output in range(num_outputs):
        information = residuals.information[draws, :, output]
        directions = lines(residuals.fitted_values(draws, output))
        scores = residuals.scores[draws, :, output]
        p_value, size = find_trends(scores, information, residuals.sample, directions).median()
        size = in_noise_units(size, residuals, output)
        if p_value < LEVEL / (4 * num_outputs) and size > _LEAST_BIAS:
            return CheckResult(
                f"The predictions are biased, by {size:.2f} sds of the noise.",
                "a wider prior, and an intercept if the model has none",
            )
    return None


def _mean_squares(residuals: Residuals) -> np.ndarray:
    return residuals.quantile_residuals**2 @ residuals.sample.shares


def _coverage(residuals: Residuals) -> float:
    return float(np.mean(np.abs(residuals.ranks - 0.5) <= 0.45, axis=0) @ residuals.sample.shares)
