"""Rows that the other rows cannot explain, and that pull the fit toward themselves."""

import re
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri, stdtr

from shrinkzoo.analysis.checking.findings import LEVEL, CheckResult
from shrinkzoo.analysis.checking.predictors import Predictors
from shrinkzoo.analysis.checking.residuals import FARTHEST, Residuals, normal_scores
from shrinkzoo.analysis.checking.sample import has_missing_values
from shrinkzoo.analysis.checking.trends import orthonormal_columns
from shrinkzoo.errors import listing

_DECIDING = re.compile(r"Rows? .* decides? this fit\.", re.DOTALL)  # a notice from before the fit
_DESIGN_CELLS = 8_000_000
_MOST_LEVERAGE = 1 - 1e-6
_GROSS = 6.5  # sds, beyond which a row matters however many others there are
_LEAST_SHARE = 0.004  # of all the squared residuals, from which a row matters
_BULK = 3.0  # robust sds, within which residuals count toward their scale
_BULK_SD = 0.9866  # of a standard normal variable within that range
_EFFICIENCY = 0.7  # of that scale, against the plain sd
_SCALE_CELLS = 100_000


class Surprises(NamedTuple):
    """Of each row, given the others."""

    chances: np.ndarray  # of so odd an outcome
    distances: np.ndarray  # in sds
    leverage: np.ndarray
    variances: np.ndarray  # of its predictor


def check_influence(residuals: Residuals) -> CheckResult:
    """`residuals` are of all the rows, so that none is missed."""
    chances, distances, leverage, variances = _surprises(residuals)
    # Half of the level goes to the rows that have the strongest hold on the fit.
    shares = (variances**2 / np.sum(variances**2) + 1 / len(chances)) / 2
    matters = (
        (distances > _GROSS)
        | (distances**2 > _LEAST_SHARE * len(chances))
        | (distances**2 * leverage > 1 - leverage)  # it moves the fit by a standard error
    )
    order = np.lexsort([residuals.log_likelihood.mean(0), np.maximum(chances / shares, 1e-6)])
    flagged = order[((chances < LEVEL * shares) & matters)[order]]

    setup = residuals.result.setup
    positions = residuals.sample.positions
    among = "rows that the fit keeps" if setup.streamed else "fitted rows"
    counting = f"(by position among the {among}, from 0)"
    notice = next(filter(None, map(_DECIDING.match, setup.notices)), None)
    if len(flagged):
        one = len(flagged) == 1
        figure = (
            f"{'Row' if one else 'Rows'} {listing(positions[flagged])} {counting} "
            f"{'is' if one else 'are'} far from what the others predict: "
            f"{'its' if one else 'the first'} outcome has a chance of "
            f"{_in_words(chances[flagged[0]])}."
        )
        is_root = bool(notice) or (one and distances[flagged[0]] > _GROSS)
        return CheckResult(figure, _remedy(residuals, "it" if one else "them"), is_root=is_root)
    if notice:
        figure = f"{notice[0][:-1]}, as its notices tell (by label, not position)."
        return CheckResult(figure, _remedy(residuals, "what is wrong"), is_root=True)
    return CheckResult(
        f"None of the {len(positions):,} rows is far enough out to matter: the oddest outcome, in "
        f"row {positions[chances.argmin()]} {counting}, has a chance of {_in_words(chances.min())}."
    )


def _remedy(residuals: Residuals, rows: str) -> str:
    likelihood = residuals.likelihood
    remedy = f"looking for a slip or a code for a missing value, and correct or drop {rows}"
    if likelihood.classifies or likelihood.resists_outliers or likelihood.censored:
        return remedy
    return f"{remedy}; if the data are right, try {likelihood.remedy('heavy tails')}"


def _surprises(residuals: Residuals) -> Surprises:
    """A linear fit to the residuals stands for the refit without each row."""
    information = np.maximum(residuals.information.mean((0, 2)), 1e-12)
    weights = residuals.sample.shares * len(information)
    roots = np.sqrt(weights)
    columns = Predictors.of(residuals, _DESIGN_CELLS).leading()
    axes = orthonormal_columns((roots * np.sqrt(information))[:, None] * columns)
    leverage = np.minimum(np.sum(axes**2, axis=1), _MOST_LEVERAGE)
    holds = leverage / (1 - leverage) / information
    if residuals.likelihood.classifies:
        chances = _class_chances(residuals)
        return Surprises(chances, -ndtri(chances.clip(1e-300, 1) / 2), leverage, holds)

    values, least, scale = _standard_residuals(residuals, information)
    left = least - axes @ (axes.T @ (roots * values)) / roots
    of_fit = np.sum(axes @ (axes.T @ (weights[:, None] * axes)) * axes, axis=1) / weights
    variances = np.maximum(1 - 2 * leverage + of_fit, 1 - _MOST_LEVERAGE)

    # An imputed predictor may be off by as much as it varies.
    fitted = residuals.mixture.predictor.mean(0)[:, 0] - residuals.sample.rows.offsets
    is_imputed = has_missing_values(residuals.result, residuals.sample.rows)
    variances *= scale**2 + is_imputed * information * fitted.var()

    distances = np.abs(left) / np.sqrt(variances)
    chances = 2 * stdtr(max(1.0, _EFFICIENCY * len(left)), -distances)
    return Surprises(chances, distances, leverage, holds)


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
    least = np.clip(0, low, high)
    # Beyond the reach of ranks, a row's likelihood tells how far out it is.
    log_likelihood = residuals.log_likelihood.mean(0)
    by_likelihood = np.sqrt(2 * (np.median(log_likelihood) - log_likelihood).clip(0, 1e100))
    least *= np.where(np.abs(least) > FARTHEST - 0.1, np.maximum(by_likelihood / FARTHEST, 1), 1)
    # Outliers inflate a learned noise, behind which they would hide.
    scale = min(_robust_sd(by_draw), 1.0) if residuals.is_fair else 1.0
    return by_draw.mean(0), least, scale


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
