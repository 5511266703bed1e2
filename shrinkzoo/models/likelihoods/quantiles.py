"""Quantiles of mixtures, for many rows at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm
from scipy.special import gammaincinv, ndtri

from shrinkzoo.models.likelihoods.mixture import Cdf, Mixture

_SETTLED = 1e-6  # sds


def sample_quantiles(draws: np.ndarray, levels: list[float]) -> np.ndarray:
    """As `np.quantile` of each row, as (rows, levels), but several times as fast.

    NumPy vectorizes a partition about one position, and not about several.
    """
    draws = np.array(draws, order="C")
    quantiles = np.empty((len(draws), len(levels)))
    for index, level in enumerate(levels):
        below, fraction = divmod(level * (draws.shape[1] - 1), 1)
        above = min(int(below) + 1, draws.shape[1] - 1)
        draws.partition(above, axis=1)
        high = draws[:, above]
        low = draws[:, : int(below) + 1].max(1)
        quantiles[:, index] = low + fraction * (high - low)
    return quantiles


def real_quantile(cdf: Cdf, mean: np.ndarray, sd: np.ndarray, level: float) -> np.ndarray:
    """The tolerance is on the probability, since an sd says little about a skewed law's tails."""
    from scipy.optimize.elementwise import bracket_root, find_root

    def excess(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return cdf(y, rows.astype(int)) - level

    guess = mean + sd * ndtri(level)
    rows = (np.arange(len(mean)),)
    bracket = bracket_root(excess, guess - 0.2 * sd, guess + 0.2 * sd, args=rows).bracket
    return find_root(excess, bracket, args=rows, tolerances={"fatol": 1e-7 * level * (1 - level)}).x


def count_quantile(cdf: Cdf, mean: np.ndarray, sd: np.ndarray, level: float) -> np.ndarray:
    """Gallop away from a Gamma's quantile until it is bracketed, then bisect."""
    with np.errstate(invalid="ignore"):  # a count that is certain to be zero
        trial = np.round(np.nan_to_num(gammaincinv((mean / sd) ** 2, level) * sd**2 / mean))
    low = np.full(len(mean), -1.0)
    high = np.full(len(mean), np.inf)
    stride = 1.0
    while len(rows := np.flatnonzero((high - low > 1) & (high > low * (1 + 1e-9)))):
        short = cdf(trial[rows], rows) < level
        low[rows[short]] = trial[rows[short]]
        high[rows[~short]] = trial[rows[~short]]
        middle = np.floor((low + high) / 2)
        upward = np.minimum(low + stride, middle)
        downward = np.maximum(high - stride, middle)
        trial = np.where(trial == low, upward, downward)
        stride *= 2
    return high


@jax.jit
def gaussian_interval(mixture: Mixture, prob: float) -> Array:
    """The central interval of the predictor plus Gaussian noise, as (rows, 2)."""
    means = mixture.predictor[..., 0]
    centre = means.mean(0)
    shifts = means - centre[None]
    noise = jnp.broadcast_to(mixture.law.noise_sd(mixture.by_draw), means.shape)
    lower = _lower_quantile(shifts, noise, (1 - prob) / 2)
    upper = -_lower_quantile(-shifts, noise, (1 - prob) / 2)
    return jnp.stack([centre + lower, centre + upper], axis=1)


class _Search(NamedTuple):
    point: Array
    low: Array
    high: Array
    change: Array  # in the last step, in sds
    steps: Array | int


def _lower_quantile(means: Array, noise: Array, level: float) -> Array:
    """Newton's method on the distribution function, kept inside a bracket. The means average 0."""
    sd = jnp.sqrt(jnp.mean(means**2 + noise**2, axis=0))

    def refine(search: _Search) -> _Search:
        point = search.point
        standard = (point[None] - means) / noise
        excess = jax.lax.erfc(-standard / jnp.sqrt(2.0)).mean(0) / 2 - level
        density = jnp.mean(jnp.exp(-(standard**2) / 2) / noise, axis=0) / (2 * np.pi) ** 0.5
        low = jnp.where(excess < 0, point, search.low)
        high = jnp.where(excess < 0, search.high, point)
        newton = point - excess / density
        # In a far tail Newton's steps creep, so each must be half the last, or else bisect.
        shrinks = jnp.abs(newton - point) / sd <= jnp.maximum(search.change / 2, _SETTLED)
        moved = jnp.where((low <= newton) & (newton <= high) & shrinks, newton, (low + high) / 2)
        return _Search(moved, low, high, jnp.abs(moved - point) / sd, search.steps + 1)

    each = means + noise * norm.ppf(level)
    low = each.min(0)
    high = each.max(0)
    start = _Search(jnp.clip(sd * norm.ppf(level), low, high), low, high, jnp.inf + sd, 0)
    return jax.lax.while_loop(
        lambda x: (x.change.max() > _SETTLED) & (x.steps < 100), refine, start
    ).point
