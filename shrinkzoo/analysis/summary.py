"""The table of coefficients."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.inference.base import Arrays
from shrinkzoo.inference.mixing import Mixing


class Coefficients(NamedTuple):
    """The quantities that a user is shown: weights first, then intercepts and the noise."""

    names: list[str]
    draws: np.ndarray  # (chain, draw, quantity)
    num_weights: int

    @property
    def pooled(self) -> np.ndarray:
        return self.draws.reshape(-1, len(self.names))


def own_name(name: str, setup: Setup) -> str:
    """The name of one of our rows, in parentheses if a column of the user's has it."""
    while name in setup.features.columns:
        name = f"({name})"
    return name


def gather(draws: Arrays, setup: Setup) -> Coefficients:
    softmax = draws["weight"].ndim == 4
    suffixes = [f"[{label}]" for label in setup.outcome.labels or ()] if softmax else [""]
    names = {
        "weight": [name + suffix for name in setup.features.names for suffix in suffixes],
        "intercept": [own_name("intercept", setup) + suffix for suffix in suffixes],
        "noise": [own_name("noise", setup)],
    }
    names = {key: value for key, value in names.items() if key in draws}
    parts = [draws[key].reshape(*draws[key].shape[:2], len(value)) for key, value in names.items()]
    flat = [name for group in names.values() for name in group]
    return Coefficients(flat, np.concatenate(parts, axis=2), len(names["weight"]))


def summarize(
    coefficients: Coefficients, prob: float, mixing: Mixing | None, point_mass: bool
) -> pd.DataFrame:
    draws, index = coefficients.pooled, pd.Index(coefficients.names, name="coefficient")
    lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0) + 0.0  # no −0
    table = {"mean": draws.mean(0), "sd": draws.std(0, ddof=1), "lower": lower, "upper": upper}
    if mixing is not None:
        table |= {"r_hat": mixing.r_hat, "ess": mixing.ess}
    if point_mass:
        is_weight = np.arange(len(index)) < coefficients.num_weights
        table["inclusion"] = np.where(is_weight, (draws != 0).mean(0), np.nan)
    return pd.DataFrame(table, index=index)
