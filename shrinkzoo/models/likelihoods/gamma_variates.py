"""Gamma variables for whole arrays at once. On a CPU, JAX's own sampler loops over the elements."""

import jax
import jax.numpy as jnp
from jax import Array


def sample_gamma(key: Array, shape: Array) -> Array:
    """Of rate 1, and zero where `shape` is. Exact, by Marsaglia & Tsang (2000)."""

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        key, subkey = jax.random.split(state[0])
        draws = state[1]
        first, second = jax.random.uniform(subkey, (2, *shape.shape), minval=1e-300)
        normal = 2**0.5 * jax.lax.erf_inv(2 * first - 1)
        mode = shape + 2 / 3  # that of Gamma(shape + 1), which is then scaled down
        cube = (1 + normal / jnp.sqrt(9 * mode)) ** 3
        slack = jnp.log(second) - normal**2 / 2 - mode * (1 - cube + jnp.log(cube))
        # Given acceptance, exp(slack) is a fresh uniform variable.
        return key, jnp.where(
            (draws < 0) & (slack < 0), mode * cube * jnp.exp(slack / shape), draws
        )

    waiting = jnp.where(jnp.isfinite(shape) & (shape > 0), -1.0, 0 * shape)
    return jax.lax.while_loop(lambda state: jnp.any(state[1] < 0), attempt, (key, waiting))[1]
