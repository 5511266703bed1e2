"""Whether hazard ratios stay the same over time, by the test of Grambsch & Therneau (1994)."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from shrinkzoo.analysis.checking.findings import LEVEL, CheckResult
from shrinkzoo.analysis.checking.predictors import Predictors, centred_ranks
from shrinkzoo.analysis.checking.residuals import Residuals

_LEVEL = 2 * LEVEL  # censoring leaves the other checks of these fits well under theirs
_DRAWS = 8
_FEWEST_EVENTS = 10
_LEAST_CHANGE = 1.25  # of a hazard ratio, from the earlier half of the events to the later


class Schoenfeld(NamedTuple):
    """For each event in order of time, and for some predictors as (predictors, events)."""

    rows: np.ndarray
    residuals: np.ndarray  # the row's value, less the mean of those at risk
    variances: np.ndarray  # of those at risk


def check_hazards(residuals: Residuals, predictors: Predictors) -> CheckResult | None:
    risks = residuals.likelihood.log_hazard_ratios(residuals.mixture)
    predictors = predictors.contrasting(residuals.result.setup)
    if risks is None or not len(predictors):
        return None
    if np.count_nonzero(residuals.mixture.response["events"]) < _FEWEST_EVENTS:
        return None

    by_draw = [
        _drift(schoenfeld(residuals, draw, predictors.ranks), residuals)
        for draw in residuals.few_draws(_DRAWS)
    ]
    scores, variances, information = np.mean(by_draw, axis=0)
    p_values = chdtrc(1, scores**2 / variances) / predictors.shares
    # Halves of the rows, and of the events, are half a unit of rank apart.
    log_changes = (scores / information / 4).clip(-10, 10)
    is_large = np.abs(log_changes) > np.log(_LEAST_CHANGE)
    fails = is_large & (p_values < _LEVEL)
    worst = np.lexsort([-np.abs(log_changes), p_values, ~fails])[0]

    place = int(predictors.places[worst])
    setup = residuals.result.setup
    name = setup.features.names[place]
    change = (
        f"hazard ratio of high to low {name!r} is about {np.exp(log_changes[worst]):.2g} times as "
        "large in the later half of the events as in the earlier"
    )
    if not fails[worst]:
        return CheckResult(
            f"No change over time is both clear and large: the {change}.", input=place
        )
    recipe = setup.features.recipe
    column = recipe.reads(recipe.terms[setup.features.terms[place]])[0]
    remedy = (
        f"a separate fit for each level or range of {column!r}, or likelihood='lognormal' if "
        "effects fade with time"
    )
    return CheckResult(f"The {change}.", remedy, place, is_root=True)


def schoenfeld(residuals: Residuals, draw: int, values: np.ndarray) -> Schoenfeld:
    """Under one draw. An event that is only known by its period is placed in it at random."""
    log_ratios = residuals.likelihood.log_hazard_ratios(residuals.mixture.take([draw]))
    assert log_ratios is not None
    assert residuals.rank_bounds is not None
    is_event = residuals.mixture.response["events"] > 0
    ranks = np.where(is_event, residuals.ranks[draw], residuals.rank_bounds[draw, :, 0])
    log_baseline = np.log(-np.log1p(-ranks.clip(1e-300, 1 - 1e-16))) - log_ratios[0]

    latest_first = np.argsort(-log_baseline, kind="stable")
    risks = residuals.sample.weights * np.exp((log_ratios[0] - log_ratios.max()).clip(-200))
    risks = risks[latest_first]
    values = values[:, latest_first]
    events = np.flatnonzero(is_event[latest_first])[::-1]
    at_risk = risks.cumsum()[events]
    means = (risks * values).cumsum(1)[:, events] / at_risk
    variances = (risks * values**2).cumsum(1)[:, events] / at_risk - means**2
    return Schoenfeld(latest_first[events], values[:, events] - means, np.maximum(variances, 1e-12))


def _drift(found: Schoenfeld, residuals: Residuals) -> np.ndarray:
    """By predictor: the score for a trend in the rank of time, its variance and its information."""
    weights = residuals.sample.weights[found.rows]
    squared_weights = residuals.sample.squared_weights[found.rows]
    times = centred_ranks(np.arange(len(weights)))
    precisions = weights * found.variances
    times = times - (precisions @ times / precisions.sum(1))[:, None]
    by_model = (times**2 * found.variances) @ squared_weights
    by_sandwich = (times * found.residuals) ** 2 @ squared_weights
    information = np.sum(times**2 * precisions, axis=1)
    return np.stack(
        [(times * found.residuals) @ weights, np.maximum(by_model, by_sandwich), information]
    )
