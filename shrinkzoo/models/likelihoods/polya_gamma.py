"""Pólya-Gamma variables (Polson et al. 2013), which make a logistic likelihood Gaussian."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.models.likelihoods.gamma_variates import sample_gamma
from shrinkzoo.models.likelihoods.law import Augmented

_TERMS = 4


def augment_logistic(key: Array, logit: Array, successes: Array, trials: Array) -> Augmented:
    """For the factor σ(logit)^successes · σ(−logit)^(trials − successes)."""
    precision = sample_polya_gamma(key, trials, logit)
    return Augmented(precision, (successes - trials / 2) / jnp.where(precision > 0, precision, 1))


def sample_polya_gamma(key: Array, count: Array, tilt: Array) -> Array:
    """PG(b, c) = Σₖ Gamma(b) / (2π²(k − ½)² + c²/2), for any b ≥ 0.

    Four terms are drawn. An inverse Gaussian, which PG itself tends to as c grows, stands for the
    rest. The mean and variance are exact, and the third cumulant is within 1%.
    """
    gamma_key, tail_key = jax.random.split(key)
    half = jnp.maximum(jnp.abs(tilt) / 2, 1e-3)  # below this the formulas lose more than they gain
    factors = 0.5 / ((np.pi * (np.arange(_TERMS)[:, None] + 0.5)) ** 2 + half[None] ** 2)
    head = jnp.sum(factors * sample_gamma(gamma_key, jnp.broadcast_to(count, factors.shape)), 0)
    tanh = jnp.tanh(half)
    mean = tanh / (4 * half) - factors.sum(0)
    variance = (tanh - half * (1 - tanh**2)) / (16 * half**3) - jnp.sum(factors**2, 0)
    relative_variance = variance / (jnp.maximum(count, 1e-30) * mean**2)
    return head + count * mean * _inverse_gaussian(tail_key, relative_variance)


def _inverse_gaussian(key: Array, variance: Array) -> Array:
    """Of mean 1, by Michael, Schucany & Haas (1976) in a form that does not cancel."""
    first, second = jax.random.uniform(key, (2, *variance.shape))
    excess = variance * jax.lax.erf_inv(first) ** 2
    larger = 1 + excess + jnp.sqrt(excess * (2 + excess))
    return jnp.where(second * (1 + larger) < 1, larger, 1 / larger)
