"""The quantities by which a fit is shown, diagnosed and compared."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.analysis.setup import Setup, Training
from shrinkzoo.analysis.units import to_predictive
from shrinkzoo.inference.base import Arrays
from shrinkzoo.inference.engine.mixing import Mixing
from shrinkzoo.models.likelihoods.base import PARAMETERS

_WATCHED_ROWS = 30


class Coefficients(NamedTuple):
    """A linear model's weights and intercepts, or a network's predictions; then the noise."""

    names: list[str]
    draws: np.ndarray  # (chain, draw, quantity)
    num_weights: int

    @property
    def pooled(self) -> np.ndarray:
        return self.draws.reshape(-1, len(self.names))

    def extended(self, names: list[str], draws: np.ndarray) -> "Coefficients":
        more = draws.reshape(*draws.shape[:2], len(names))
        return self._replace(names=self.names + names, draws=np.concatenate([self.draws, more], 2))


def own_name(name: str, setup: Setup) -> str:
    """The name of one of our rows, in parentheses if a column of the user's has it."""
    while name in setup.features.columns:
        name = f"({name})"
    return name


def gather(draws: Arrays, setup: Setup, training: Training) -> Coefficients:
    found = (
        _weights(draws, setup) if setup.model.identified else _predictions(draws, setup, training)
    )
    for name in filter(draws.__contains__, PARAMETERS):
        found = found.extended([own_name(name, setup)], draws[name])
    return found


def watch(draws: Arrays, setup: Setup, training: Training) -> Coefficients:
    """Those, and the prior's global variables: all that must have mixed in a sampler."""
    found = gather(draws, setup, training)
    for name in sorted(draws.keys() - {*setup.model.arrays, *PARAMETERS, "local_scale"}):
        names = [f"the prior's {name.removeprefix('prior_')}"] * draws[name][0, 0].size
        found = found.extended(names, draws[name])
    return found


def _suffixes(setup: Setup) -> list[str]:
    softmax = setup.layout.num_outputs > 1
    return [f"[{label}]" for label in setup.outcome.labels or ()] if softmax else [""]


def _weights(draws: Arrays, setup: Setup) -> Coefficients:
    names = [name + suffix for name in setup.features.names for suffix in _suffixes(setup)]
    found = Coefficients(
        names, draws["weight"].reshape(*draws["weight"].shape[:2], len(names)), len(names)
    )
    if "intercept" not in draws:
        return found
    return found.extended(
        [own_name("intercept", setup) + x for x in _suffixes(setup)], draws["intercept"]
    )


def _predictions(draws: Arrays, setup: Setup, training: Training) -> Coefficients:
    """The mean of y, or the probabilities, on a few training rows."""
    rows, outcome = training.spread(_WATCHED_ROWS), setup.outcome
    by_row = to_predictive(draws, setup).over(prediction.expectation_by_draw, training.rows[rows])
    values = outcome.centre + outcome.scale * by_row[..., -setup.layout.num_outputs :].swapaxes(
        0, 1
    )
    places = [
        f"row {row}" if training.bags is None else f"bag {training.bags[row]}" for row in rows
    ]
    names = [
        f"the prediction{suffix} for {place}" for place in places for suffix in _suffixes(setup)
    ]
    chains = len(draws[setup.model.arrays[0]])
    return Coefficients(names, values.reshape(chains, -1, len(names)), 0)


def summarize(
    coefficients: Coefficients, prob: float, mixing: Mixing | None, point_mass: bool
) -> pd.DataFrame:
    draws, index = coefficients.pooled, pd.Index(coefficients.names, name="coefficient")
    table = {"mean": draws.mean(0) + 0.0, "sd": np.nan, "lower": np.nan, "upper": np.nan}  # no −0
    if len(draws) > 1:
        lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0) + 0.0
        table |= {"sd": draws.std(0, ddof=1), "lower": lower, "upper": upper}
    if mixing is not None:
        table |= {"r_hat": mixing.r_hat[: len(index)], "ess": mixing.ess[: len(index)]}
    if point_mass:
        is_weight = np.arange(len(index)) < coefficients.num_weights
        table["inclusion"] = np.where(is_weight, (draws != 0).mean(0), np.nan)
    return pd.DataFrame(table, index=index)
