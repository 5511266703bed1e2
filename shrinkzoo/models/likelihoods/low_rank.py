"""Intervals for very many rows, whose draws of the predictor are a product of two thin matrices.

The draws are centred and whitened first, so float32 loses only about 1e-7 of an sd.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from shrinkzoo.models.likelihoods.quantiles import sample_quantiles
from shrinkzoo.runtime.compiling import LIGHT_COMPILE

ROWS_AT_ONCE = 32  # whose draws stay in a core's cache
_LAST_STEP = 0.01  # in noise sds. Halley's method leaves an error of about half its cube.
_MOST_STEPS = 4
_LEAST_DENSITY = 0.3  # relative to a Gaussian's; where it is flatter, rounding moves a quantile
_FAR_TAIL = 0.02  # beyond which 1 + erf is too coarse, and the slower erfc is needed


class LowRank(NamedTuple):
    """A row's draws of the predictor, less their mean, are `loadings[row] @ factors`."""

    loadings: np.ndarray  # (rows, rank)
    factors: np.ndarray  # (rank, draws), uncorrelated and with mean square 1

    @property
    def variance(self) -> np.ndarray:
        return np.sum(self.loadings**2, axis=1)

    def interval(self, prob: float) -> np.ndarray:
        """The central interval of the draws, as (rows, 2)."""
        unit = np.sqrt(self.variance)[:, None].clip(min=np.finfo(float).tiny)
        loadings = (self.loadings / unit).astype(np.float32)
        factors = self.factors.astype(np.float32)
        levels = [(1 - prob) / 2, (1 + prob) / 2]
        blocks = np.split(loadings, range(ROWS_AT_ONCE, len(loadings), ROWS_AT_ONCE))
        return unit * np.vstack([sample_quantiles(block @ factors, levels) for block in blocks])

    def noisy_interval(self, noise: np.ndarray, prob: float) -> np.ndarray:
        """Likewise with each draw's Gaussian noise. It is NaN where it has not been found.

        The number of rows must be a multiple of `ROWS_AT_ONCE`.
        """
        unit = np.sqrt(np.mean(noise**2))
        level = (1 - prob) / 2
        loadings = (self.loadings / unit).reshape(-1, ROWS_AT_ONCE, len(self.factors))
        arrays = (loadings, self.factors, unit / noise, level, ndtri(level))
        ends = _noisy_interval(*map(np.float32, arrays), far=level < _FAR_TAIL)
        return unit * np.asarray(ends, float).reshape(-1, 2)


class _Search(NamedTuple):
    ends: Array  # (rows, 2)
    found: Array
    steps: Array | int


@partial(jax.jit, static_argnames="far", compiler_options=LIGHT_COMPILE)
def _noisy_interval(
    loadings: Array, factors: Array, sharpness: Array, level: Array, z: Array, far: bool
) -> Array:
    """In units of the noise's root mean square. `sharpness` is 1 over each draw's noise sd."""
    signs = jnp.array([[1, -1]], jnp.float32)  # the upper end is the lower one of the mirror image

    last_step = _LAST_STEP / jnp.cbrt(jnp.mean(sharpness**3))

    def of_block(loadings: Array) -> Array:
        shifts = loadings @ factors
        sd = jnp.sqrt(1 + jnp.sum(loadings**2, axis=1, keepdims=True))
        least_density = _LEAST_DENSITY * jnp.exp(-(z**2) / 2) / (2 * np.pi) ** 0.5 / sd

        def refine(search: _Search) -> _Search:
            lower = _cdf_and_slopes(search.ends[:, :1] - shifts, sharpness, far)
            upper = _cdf_and_slopes(search.ends[:, 1:] + shifts, sharpness, far)
            cdf, density, slope = (jnp.stack(x, axis=1) for x in zip(lower, upper, strict=True))
            newton = (level - cdf) / density
            halley = newton / (1 + newton * slope / (2 * density))
            found = (jnp.abs(newton) < last_step) & (density > least_density)
            return _Search(search.ends + halley, found, search.steps + 1)

        start = _Search(jnp.tile(z * sd, 2), jnp.zeros((len(sd), 2), bool), 0)
        last = jax.lax.while_loop(lambda x: ~x.found.all() & (x.steps < _MOST_STEPS), refine, start)
        return jnp.where(last.found, signs * last.ends, jnp.nan)

    return jax.lax.map(of_block, loadings)


def _cdf_and_slopes(distances: Array, sharpness: Array, far: bool) -> tuple[Array, Array, Array]:
    """The mixture's distribution function and its first two derivatives, for each row.

    The means over the draws are matrix products, which XLA runs twice as fast as sums.
    """
    shares = jnp.full_like(sharpness, 1 / len(sharpness))
    x = distances * sharpness[None] / 2**0.5
    twice_cdf = jax.lax.erfc(-x) if far else 1 + jax.lax.erf(x)
    bell = jnp.exp(-(x**2))
    return (
        twice_cdf @ shares / 2,
        bell @ (shares * sharpness) / (2 * np.pi) ** 0.5,
        -((x * bell) @ (shares * sharpness**2)) / np.pi**0.5,
    )
