"""Predictions for a user's rows, as the tables that the user gets."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from shrinkzoo.analysis.predict.blocks import over_blocks
from shrinkzoo.analysis.predict.long_tables import is_long_and_gaussian, predict_gaussian
from shrinkzoo.analysis.predict.new_rows import (
    as_each_takes_them,
    encode_to_predict,
    encode_to_score,
)
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.choices import among
from shrinkzoo.data.checks import as_numbers
from shrinkzoo.data.observations import Observations
from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.memory import require_room_for_draws
from shrinkzoo.runtime.progress import notify

_ALONE = np.ones(1)
_KINDS = ("observation", "mean")


def predict(
    results: list[FitResult],
    given: Observations,
    prob: float,
    kind: str,
    shares: np.ndarray = _ALONE,
) -> pd.DataFrame:
    """From a mixture of fits with these shares, or from one."""
    prob = positive("prob", prob, below=1)
    kind = among("kind", kind, _KINDS)
    each = [
        encode_to_predict(result.setup, result.rows, own)
        for result, own in zip(results, as_each_takes_them(results, given), strict=True)
    ]
    predictives = [Predictive.of(result) for result in results]
    rows = [new.rows for new in each]
    if len(results) == 1 and is_long_and_gaussian(predictives[0], rows[0]):
        table = predict_gaussian(predictives[0], rows[0], prob, kind)
        left = np.flatnonzero(np.isnan(table).any(axis=1))
        if len(left):
            table[left] = _from_mixtures(predictives, [rows[0].take(left)], shares, prob, kind)
    else:
        table = _from_mixtures(predictives, rows, shares, prob, kind)
    setup = results[0].setup
    return pd.DataFrame(table, each[0].index, setup.likelihood.prediction_columns(setup.encoding))


def log_density(
    results: list[FitResult], given: Observations, shares: np.ndarray = _ALONE
) -> np.ndarray:
    """Likewise. It is NaN where the response is missing."""
    pairs = zip(results, as_each_takes_them(results, given), strict=True)
    each = [_log_density(result, own) for result, own in pairs]
    return each[0] if len(each) == 1 else logsumexp(each, axis=0, b=shares[:, None])


def simulate(
    result: FitResult, given: Observations, draws: int, seed: int, kind: str = "observation"
) -> np.ndarray:
    """As (draws, rows). A regression function with several labels has those on a last axis."""
    kind = among("kind", kind, _KINDS)
    setup = result.setup
    rows = encode_to_predict(setup, result.rows, given).rows
    if kind == "observation":
        require_room_for_draws(draws, len(rows))
        simulated = Predictive.of(result).simulate(rows, draws, seed)
        return setup.likelihood.decode(simulated, setup.encoding)
    labels = setup.likelihood.regression_labels(setup.encoding)
    require_room_for_draws(draws, len(rows) * len(labels))
    regression = Predictive.of(result).simulate_regression(rows, draws, seed)
    return regression if len(labels) > 1 else regression[..., 0]


def uncertainty(result: FitResult, given: Observations) -> pd.DataFrame:
    new = encode_to_predict(result.setup, result.rows, given)
    if result.run.point:
        notify("A point estimate cannot see its epistemic uncertainty, and gives it as zero.")
    parts = Predictive.of(result).over(result.setup.likelihood.uncertainty, new.rows)
    return pd.DataFrame(parts, new.index, ["aleatoric", "epistemic"])


def survival(result: FitResult, given: Observations, times: Any) -> pd.DataFrame:
    likelihood = _require_survival(result, "survival")
    listed = pd.Series(np.atleast_1d(times)) if np.ndim(times) < 2 else pd.Series()
    numbers = as_numbers(listed, "times")
    if not len(numbers) or numbers.min() < 0:
        raise InputError("times must be one or more numbers that are not negative.")
    last = result.rows.counted().response["y"].max()
    if numbers.max() > last:
        notify(f"The longest follow-up is {last:g}, so survival beyond that is extrapolated.")
    new = encode_to_predict(result.setup, result.rows, given)
    chances = Predictive.of(result).over(lambda x: likelihood.survival(x, numbers), new.rows)
    chances = np.where(numbers > 0, chances.clip(max=1), 1.0)
    return pd.DataFrame(chances, new.index, pd.Index(listed, name="time"))


def concordance(result: FitResult, given: Observations) -> float:
    likelihood = _require_survival(result, "concordance")
    rows = encode_to_score(result.setup, result.rows, given).rows
    risk = Predictive.of(result).over(Mixture.mean, rows)
    # Equal rows must have equal risks, which blocks of different rounding would not give them.
    step = 1e-10 * (np.abs(risk).max() or 1.0)
    return likelihood.errors(np.round(risk / step), rows.response)["concordance"]


def _require_survival(result: FitResult, what: str) -> Likelihood:
    likelihood = result.setup.likelihood
    if not likelihood.censored:
        raise InputError(
            f"{what} is for a fit to survival times, with events; this one is {likelihood.name}."
        )
    return likelihood


def _from_mixtures(
    predictives: list[Predictive], rows: list[Rows], shares: np.ndarray, prob: float, kind: str
) -> np.ndarray:
    """Each fit has its own encoding of the same rows."""
    likelihood = predictives[0].likelihood
    placed = [predictive.placed() for predictive in predictives]

    def of_block(positions: np.ndarray) -> np.ndarray:
        pairs = zip(placed, rows, strict=True)
        mixtures = [predictive.at(own.take(positions)) for predictive, own in pairs]
        if len(mixtures) == 1:
            return likelihood.predict(mixtures[0], prob, kind)
        return likelihood.predict_average(mixtures, shares, prob, kind)

    count = len(rows[0])
    size = min(predictive.block_size(count) for predictive in placed)
    size = max(1, size >> (len(placed) - 1).bit_length())  # all their blocks are held at once
    return over_blocks(of_block, count, size)


def _log_density(result: FitResult, given: Observations) -> np.ndarray:
    rows, known, new = encode_to_score(result.setup, result.rows, given)
    densities = np.full(len(new.index), np.nan)
    densities[known] = Predictive.of(result).over(Mixture.log_density, rows)
    return densities
