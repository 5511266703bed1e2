"""Quantiles and ranks under the predictive distribution, which is a mixture over the draws."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm
from scipy.optimize.elementwise import bracket_root, find_root
from scipy.special import gammaincinv

from shrinkzoo.analysis.predict.predictive import (
    Predictive,
    expectation,
    expectation_by_draw,
    uncertainty,
)
from shrinkzoo.models.likelihoods import Likelihood

_DRAWS = 500  # of a mixture that is not of Gaussians, whose distribution function is slow

type Cdf = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of values, for these rows


def describe_mean(predictive: Predictive, inputs: Array, prob: float) -> np.ndarray:
    """Each row's mean, sd and interval of the regression function."""
    means = np.asarray(expectation_by_draw(predictive, inputs))[..., 0]
    ends = np.quantile(means, [(1 - prob) / 2, (1 + prob) / 2], axis=1)  # XLA would sort
    return np.column_stack([means.mean(1), means.std(1), *ends])


def describe_outcome(predictive: Predictive, inputs: Array, prob: float) -> Any:
    """Each row's mean, sd and interval of a new y."""
    if predictive.likelihood.gaussian:
        return _describe_gaussians(predictive, inputs, prob)
    mean = np.asarray(expectation(predictive, inputs))[:, 0]
    sd, cdf = np.sqrt(np.sum(uncertainty(predictive, inputs), axis=1)), cdf_of(predictive, inputs)
    levels, likelihood = ((1 - prob) / 2, (1 + prob) / 2), predictive.likelihood
    ends = [quantile(likelihood, cdf, mean, np.asarray(sd), level) for level in levels]
    return np.column_stack([mean, sd, *ends])


def quantile(
    likelihood: Likelihood, cdf: Cdf, mean: np.ndarray, sd: np.ndarray, level: float
) -> np.ndarray:
    return (_count_quantile if likelihood.kind == "counts" else _real_quantile)(
        cdf, mean, sd, level
    )


def rank(predictive: Predictive, inputs: Array, outcome: np.ndarray) -> np.ndarray:
    """The probability that a new y falls below each row's. Ties of counts are broken at random."""
    cdf, rows = cdf_of(predictive, inputs), np.arange(len(outcome))
    if predictive.likelihood.kind != "counts":
        return cdf(outcome, rows)
    share = np.random.default_rng(0).uniform(size=len(rows))
    return share * cdf(outcome, rows) + (1 - share) * cdf(outcome - 1, rows)


def cdf_of(predictive: Predictive, inputs: Array) -> Cdf:
    few = jax.device_get(predictive).thinned(_DRAWS)
    means = np.asarray(expectation_by_draw(few, inputs))[..., 0]
    return lambda y, rows: few.likelihood.cdf(y[:, None], means[rows], few.parameters).mean(1)


def _real_quantile(cdf: Cdf, mean: np.ndarray, sd: np.ndarray, level: float) -> np.ndarray:
    def excess(standard: np.ndarray, rows: np.ndarray) -> np.ndarray:
        rows = rows.astype(int)
        return cdf(mean[rows] + sd[rows] * standard, rows) - level

    guess, rows = np.full(len(mean), float(norm.ppf(level))), (np.arange(len(mean)),)
    bracket = bracket_root(excess, guess - 0.2, guess + 0.2, args=rows).bracket
    return mean + sd * find_root(excess, bracket, args=rows, tolerances={"xatol": 1e-5}).x


def _count_quantile(cdf: Cdf, mean: np.ndarray, sd: np.ndarray, level: float) -> np.ndarray:
    """Gallop away from a Gamma's quantile until it is bracketed, then bisect."""
    trial = np.round(np.nan_to_num(gammaincinv((mean / sd) ** 2, level) * sd**2 / mean))
    low, high, stride = np.full(len(mean), -1.0), np.full(len(mean), np.inf), 1.0
    while len(rows := np.flatnonzero((high - low > 1) & (high > low * (1 + 1e-9)))):
        short = cdf(trial[rows], rows) < level
        low[rows[short]], high[rows[~short]] = trial[rows[short]], trial[rows[~short]]
        middle = np.floor((low + high) / 2)
        trial = np.where(
            trial == low, np.minimum(low + stride, middle), np.maximum(high - stride, middle)
        )
        stride *= 2
    return high


@jax.jit
def _describe_gaussians(predictive: Predictive, inputs: Array, prob: float) -> Array:
    means = predictive.predictor(inputs)[..., 0]
    noise = jnp.broadcast_to(predictive.likelihood.noise_sd(predictive.by_draw()), means.shape)
    sd = jnp.sqrt(means.var(0) + jnp.mean(noise**2, axis=0))
    lower = _lower_quantile(means, noise, sd, (1 - prob) / 2)
    upper = -_lower_quantile(-means, noise, sd, (1 - prob) / 2)
    return jnp.stack([means.mean(0), sd, lower, upper], axis=1)


def _lower_quantile(means: Array, noise: Array, sd: Array, level: float) -> Array:
    """Newton's method on the mixture's distribution function, kept inside a bracket."""

    def refine(state: tuple[Any, ...]) -> tuple[Any, ...]:
        point, low, high, _, count = state
        standard = (point[None] - means) / noise
        excess = jax.lax.erfc(-standard / jnp.sqrt(2.0)).mean(0) / 2 - level
        low, high = jnp.where(excess < 0, point, low), jnp.where(excess < 0, high, point)
        newton = (
            point - excess / jnp.mean(jnp.exp(-(standard**2) / 2) / noise, 0) * (2 * np.pi) ** 0.5
        )
        moved = jnp.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        return moved, low, high, jnp.max(jnp.abs(moved - point) / sd), count + 1

    each = means + noise * norm.ppf(level)
    low, high = each.min(0), each.max(0)
    start = jnp.clip(means.mean(0) + sd * norm.ppf(level), low, high)
    state = (start, low, high, jnp.inf, 0)
    return jax.lax.while_loop(lambda state: (state[3] > 1e-6) & (state[4] < 100), refine, state)[0]
