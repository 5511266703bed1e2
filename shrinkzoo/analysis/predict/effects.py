"""`effects` and `contrast`: mean predictions, with one column set to chosen values."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkzoo.analysis.marginals import describe
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.predict.scenarios import Prediction, Scenarios, Subgroups, Value
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.errors import positive
from shrinkzoo.runtime.progress import notify


def effects(
    result: FitResult, column: object, values: Any, by: object, prob: float
) -> pd.DataFrame:
    prob = positive("prob", prob, below=1)
    scenarios = Scenarios.of(result, column)
    values = scenarios.values(values)
    table = curve(scenarios, Predictive.of(result), values, scenarios.subgroups(by), prob)
    _notify_of_varying_slopes(scenarios, by)
    _notify_beyond_follow_up(result, table["mean"].max())
    return table


def curve(
    scenarios: Scenarios,
    predictive: Predictive,
    values: list[Value],
    subgroups: Subgroups,
    prob: float,
    predict: Prediction | None = None,
) -> pd.DataFrame:
    draws = np.stack([scenarios.averaged(predictive, x, subgroups, predict) for x in values], -1)
    return _table(draws, _keys(scenarios.setup, subgroups) | {"value": values}, prob)


def contrast(
    result: FitResult, column: object, a: object, b: object, by: object, prob: float
) -> pd.DataFrame:
    prob = positive("prob", prob, below=1)
    scenarios = Scenarios.of(result, column)
    values = scenarios.values([a, b])
    subgroups = scenarios.subgroups(by)
    predictive = Predictive.of(result)
    at_a, at_b = (scenarios.averaged(predictive, value, subgroups) for value in values)
    _notify_of_varying_slopes(scenarios, by)
    _notify_beyond_follow_up(result, max(at_a.mean(0).max(), at_b.mean(0).max()))
    return _table(at_b - at_a, _keys(result.setup, subgroups), prob)


def _keys(setup: Setup, subgroups: Subgroups) -> dict[str, list[Any]]:
    """What tells the table's rows apart, by the names of its columns."""
    keys = {}
    by = subgroups.by
    if by is not None:
        is_taken = by in ("label", "value", "mean", "sd", "lower", "upper")
        keys[f"({by})" if is_taken else by] = subgroups.levels
    labels = setup.likelihood.regression_labels(setup.encoding)
    return keys | ({"label": labels} if len(labels) > 1 else {})


def _table(draws: np.ndarray, keys: dict[str, list[Any]], prob: float) -> pd.DataFrame:
    figures = describe(draws.reshape(len(draws), -1), prob)[:4]
    table = pd.DataFrame(figures.T, columns=["mean", "sd", "lower", "upper"])
    if not keys:
        return table
    index = pd.MultiIndex.from_product(list(keys.values()), names=list(keys))
    return table.set_axis(index).reset_index()


def _notify_beyond_follow_up(result: FitResult, longest_mean: float) -> None:
    if not result.setup.likelihood.censored:
        return
    last = result.rows.counted().response["y"].max()
    if longest_mean > last:
        notify(
            f"Some median times lie beyond the longest follow-up of {last:g}, so these means are "
            "extrapolated. survival() gives probabilities within the follow-up."
        )


def _notify_of_varying_slopes(scenarios: Scenarios, by: object) -> None:
    for term in scenarios.setup.group_terms.values():
        if (
            term.slopes
            and scenarios.column in term.slopes.recipe.columns
            and by not in term.factors
        ):
            notify(
                f"The effect of {scenarios.column!r} varies by {term.label!r}, and this is its "
                "mean over the groups in the data. summary() gives that over all possible groups, "
                "with a wider interval."
            )
