"""Rows that the other rows cannot explain, and that pull the fit toward themselves."""

import re

import numpy as np
from scipy.special import logsumexp, stdtr

from shrinkzoo.analysis.checking.findings import LEVEL, Finding
from shrinkzoo.analysis.checking.predictors import Predictors
from shrinkzoo.analysis.checking.residuals import Residuals, normal_scores
from shrinkzoo.analysis.checking.sample import has_missing_values
from shrinkzoo.analysis.checking.trends import orthonormal_columns
from shrinkzoo.errors import listing

_DECIDING = re.compile(r"Rows? .* decides? this fit\.", re.DOTALL)  # a notice from before the fit
_MOST_LEVERAGE = 1 - 1e-6
_BULK = 3.0  # robust sds, within which residuals count toward their scale
_BULK_SD = 0.9866  # of a standard normal variable within that range
_EFFICIENCY = 0.7  # of that scale, against the plain sd
_SCALE_CELLS = 100_000


def check_influence(residuals: Residuals) -> Finding:
    """`residuals` are of all the rows, so that none is missed."""
    likelihood = residuals.likelihood
    chances, pulls = _surprises(residuals)
    # Half of the level goes to the rows that would move the fit the most.
    shares = (pulls**2 / np.sum(pulls**2) + 1 / len(pulls)) / 2
    order = np.lexsort([residuals.log_likelihood.mean(0), np.maximum(chances / shares, 1e-6)])
    flagged = order[chances[order] < LEVEL * shares[order]]
    positions = residuals.sample.positions
    among = "fitted rows" if not residuals.result.setup.streamed else "rows that the fit keeps"
    remedy = "looking for a slip or a code for a missing value, and correcting or dropping {}"

    if len(flagged):
        one = len(flagged) == 1
        names = listing(positions[flagged])
        subject = f"Row {names}" if one else f"Rows {names}"
        figure = (
            f"{subject} (by position among the {among}, from 0) {'is' if one else 'are'} far from "
            f"what the others predict: {'its' if one else 'the first'} outcome has a chance of "
            f"{_in_words(chances[flagged[0]])}."
        )
        remedy = remedy.format("it" if one else "them")
        if not (likelihood.classifies or likelihood.resists_outliers or likelihood.censored):
            remedy += f"; if the data are right, try {likelihood.remedy('heavy tails')}"
        return Finding(figure, remedy)

    for notice in filter(None, map(_DECIDING.match, residuals.result.setup.notices)):
        figure = f"{notice[0][:-1]}, as its notices tell, naming rows by their labels."
        return Finding(figure, remedy.format("the row"))

    return Finding(
        f"No row stands out among {len(positions):,}. The nearest to it is row "
        f"{positions[order[0]]} (by position among the {among}, from 0), whose outcome has a "
        f"chance of {_in_words(chances[order[0]])}."
    )


def _surprises(residuals: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """By row: the chance of so odd an outcome given the other rows, and its hold on the fit."""
    information = np.maximum(residuals.information.mean((0, 2)), 1e-12)
    weights = residuals.sample.shares * len(information)
    columns = Predictors.of(residuals, cells=8_000_000).adjusted
    axes = orthonormal_columns(np.sqrt(weights * information)[:, None] * columns)
    leverage = np.minimum(np.sum(axes**2, axis=1), _MOST_LEVERAGE)
    pulls = leverage / (1 - leverage) / information
    if residuals.likelihood.classifies:
        return _class_chances(residuals), pulls

    values, least, scale = _standard_residuals(residuals, information)
    # What a linear fit to these residuals leaves of each, and the variance of that.
    roots = np.sqrt(weights)
    left = least - axes @ (axes.T @ (roots * values)) / roots
    others = np.sum(axes @ (axes.T @ (weights[:, None] * axes)) * axes, axis=1) / weights
    variances = np.maximum(1 - 2 * leverage + others, 1 - _MOST_LEVERAGE) * scale**2

    # An imputed predictor may be off by as much as it varies.
    fitted = residuals.mixture.predictor.mean(0)[:, 0] - residuals.sample.rows.offsets
    is_imputed = has_missing_values(residuals.result, residuals.sample.rows)
    variances *= 1 + is_imputed * information * fitted.var()

    degrees = max(1.0, _EFFICIENCY * len(left))
    return 2 * stdtr(degrees, -np.abs(left) / np.sqrt(variances)), pulls


def _standard_residuals(
    residuals: Residuals, information: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each row's mean residual, the smallest that its outcome allows, and their robust scale."""
    if residuals.rank_bounds is None or residuals.likelihood.resists_outliers:
        values = residuals.scores.mean(0)[:, 0] / np.sqrt(information)
        return (
            values,
            values,
            1.0 if residuals.likelihood.resists_outliers else max(1, values.std()),
        )

    by_draw = residuals.quantile_residuals
    low, high = normal_scores(residuals.rank_bounds).mean(0).T
    # Outliers inflate a learned noise, behind which they would hide.
    scale = min(_robust_sd(by_draw), 1.0) if residuals.is_fair else 1.0
    return by_draw.mean(0), np.clip(0, low, high), scale


def _class_chances(residuals: Residuals) -> np.ndarray:
    """That of each row's own class. Where the draws allow, the row is left out by reweighting."""
    log_chances = residuals.log_likelihood
    run = residuals.result.run
    is_exact = residuals.result.is_posterior and (run.sampled or run.exact)
    weights = residuals.sample.weights * residuals.result.setup.likelihood_weight
    log_ratios = -is_exact * np.minimum(weights, 1) * log_chances
    return np.exp(logsumexp(log_ratios + log_chances, axis=0) - logsumexp(log_ratios, axis=0))


def _robust_sd(by_draw: np.ndarray) -> float:
    values = by_draw[:: 1 + by_draw.size // _SCALE_CELLS]
    distances = np.abs(values - np.median(values, axis=1, keepdims=True))
    bulk = distances[distances <= _BULK * 1.4826 * np.median(distances)]
    return max(float(np.sqrt(np.mean(bulk**2))) / _BULK_SD, 1e-3)


def _in_words(chance: float) -> str:
    return "under 1 in a million" if chance < 1e-6 else f"1 in {float(f'{1 / chance:.2g}'):,.0f}"
