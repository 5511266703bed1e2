"""The figures that describe each quantity's draws, which are on axes (draw, quantity)."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.inference.engine.series import DenseSeries

SHORTEST_CHAIN = 4  # that can be split into halves with an autocorrelation each


class Figures(NamedTuple):
    """Each has a value for each quantity. All but `mean` and `nonzero` are NaN for one draw."""

    mean: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    nonzero: np.ndarray  # the share of the draws


class Details(NamedTuple):
    """Likewise. All are NaN for one draw."""

    median: np.ndarray
    p_direction: np.ndarray  # the share of the draws above zero or below it, whichever is larger
    mcse: np.ndarray  # of the mean


def describe(draws: np.ndarray, prob: float, exponentiate: bool = False) -> np.ndarray:
    """The `Figures`, stacked. `nonzero` is about the draws as they are given."""
    values = _exp(draws) if exponentiate else draws
    figures = np.full((5, draws.shape[1]), np.nan)
    figures[4] = (draws != 0).mean(0)
    with np.errstate(over="ignore", invalid="ignore"):
        figures[0] = values.mean(0)
        if len(draws) == 1:
            return figures
        figures[1] = values.std(0, ddof=1)
    tail = (1 - prob) / 2
    leaves_zero = figures[4] >= tail - 1 / len(draws)
    ends = np.zeros((2, draws.shape[1]))
    ends[:, leaves_zero] = np.quantile(draws.T[leaves_zero], [tail, (1 + prob) / 2], 1)
    figures[2:4] = _exp(ends) if exponentiate else ends
    return figures


def describe_further(draws: np.ndarray, chains: int, exponentiate: bool = False) -> np.ndarray:
    """The `Details`, stacked, for draws that are one chain after another."""
    if len(draws) == 1:
        return np.full((3, draws.shape[1]), np.nan)
    median = np.median(draws, axis=0)
    p_direction = np.maximum((draws > 0).mean(0), (draws < 0).mean(0))
    if exponentiate:
        return np.stack([_exp(median), p_direction, _mcse(_exp(draws), chains)])
    return np.stack([median, p_direction, _mcse(draws, chains)])


def _mcse(draws: np.ndarray, chains: int) -> np.ndarray:
    """sd / √ESS, with the ESS of the values and not of their ranks. NaN for a constant."""
    length = len(draws) // chains
    if length < SHORTEST_CHAIN:
        return np.full(draws.shape[1], np.nan)
    by_chain = draws.T.reshape(-1, chains, length)
    half = length // 2
    split = np.concatenate([by_chain[..., :half], by_chain[..., -half:]], axis=1, dtype=float)
    with np.errstate(over="ignore", invalid="ignore"):
        mcse = draws.std(0, ddof=1) / np.sqrt(DenseSeries.of(split).ess())
        return np.where(np.ptp(draws, axis=0) > 0, mcse, np.nan)


def _exp(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # an intercept far from the data may have no float
        return np.exp(values)
