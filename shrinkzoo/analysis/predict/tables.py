"""Predictions for a user's rows, as the tables that the user gets."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from shrinkzoo.analysis.predict.new_rows import (
    as_each_takes_them,
    encode_to_predict,
    encode_to_score,
)
from shrinkzoo.analysis.predict.predictive import Predictive, in_blocks, joined
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.choices import among
from shrinkzoo.data.observations import Observations
from shrinkzoo.errors import positive
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.runtime.memory import require_room_for_draws
from shrinkzoo.runtime.progress import notify

_ALONE = np.ones(1)


def predict(
    results: list[FitResult],
    given: Observations,
    prob: float,
    kind: str,
    shares: np.ndarray = _ALONE,
) -> pd.DataFrame:
    """From a mixture of fits with these shares, or from one."""
    prob = positive("prob", prob, below=1)
    kind = among("kind", kind, ("observation", "mean"))
    each = [
        encode_to_predict(result.setup, result.rows, own)
        for result, own in zip(results, as_each_takes_them(results, given), strict=True)
    ]
    predictives = [Predictive.of(result).placed() for result in results]
    setup = results[0].setup

    def of_block(positions: np.ndarray) -> np.ndarray:
        pairs = zip(predictives, each, strict=True)
        mixtures = [predictive.at(new.rows.take(positions)) for predictive, new in pairs]
        if len(mixtures) == 1:
            return setup.likelihood.predict(mixtures[0], prob, kind)
        return setup.likelihood.predict_average(mixtures, shares, prob, kind)

    index = each[0].index
    size = min(predictive.block_size(len(index)) for predictive in predictives)
    size = max(1, size >> (len(results) - 1).bit_length())  # all their blocks are held at once
    table = joined(in_blocks(of_block, len(index), size))
    return pd.DataFrame(table, index, setup.likelihood.prediction_columns(setup.encoding))


def log_density(
    results: list[FitResult], given: Observations, shares: np.ndarray = _ALONE
) -> np.ndarray:
    """Likewise. It is NaN where the response is missing."""
    pairs = zip(results, as_each_takes_them(results, given), strict=True)
    each = [_log_density(result, own) for result, own in pairs]
    return each[0] if len(each) == 1 else logsumexp(each, axis=0, b=shares[:, None])


def simulate(result: FitResult, given: Observations, draws: int, seed: int) -> np.ndarray:
    rows = encode_to_predict(result.setup, result.rows, given).rows
    require_room_for_draws(draws, len(rows))
    simulated = Predictive.of(result).simulate(rows, draws, seed)
    return result.setup.likelihood.decode(simulated, result.setup.encoding)


def uncertainty(result: FitResult, given: Observations) -> pd.DataFrame:
    new = encode_to_predict(result.setup, result.rows, given)
    if result.run.point:
        notify("A point estimate cannot see its epistemic uncertainty, and gives it as zero.")
    parts = Predictive.of(result).over(result.setup.likelihood.uncertainty, new.rows)
    return pd.DataFrame(parts, new.index, ["aleatoric", "epistemic"])


def _log_density(result: FitResult, given: Observations) -> np.ndarray:
    rows, known, new = encode_to_score(result.setup, result.rows, given)
    densities = np.full(len(new.index), np.nan)
    densities[known] = Predictive.of(result).over(Mixture.log_density, rows)
    return densities
