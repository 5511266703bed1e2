"""Metropolis moves of a few real numbers, whose step sizes are tuned in warm-up."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

_WALK_ACCEPTANCE = 0.4
_PATH_ACCEPTANCE = 0.8
_LEAPS = 4
_LONGEST = 3.0

type LogDensity = Callable[[Array], Array]


def accepts(key: Array, log_ratio: Array) -> Array:
    return log_ratio > -jax.random.exponential(key, log_ratio.shape)


def walk(
    key: Array,
    log_density: LogDensity,
    start: Array,
    steps: Array,
    rate: Array | float,
    rounds: int,
) -> tuple[Array, Array]:
    """Along one axis after another, so many `rounds`. Gives the position and the tuned steps."""

    def attempt(state: tuple[Array, Array, Array], trial: tuple) -> tuple[tuple, None]:
        position, current, steps = state
        is_first, axis, distance, threshold = trial
        proposal = position + axis * steps * distance * ~is_first
        found = log_density(proposal)
        taken = is_first | (found - current > threshold)
        tuned = steps * jnp.exp(rate * axis * ~is_first * (taken - _WALK_ACCEPTANCE))
        kept = jnp.where(taken, proposal, position), jnp.where(taken, found, current)
        return (*kept, tuned.clip(max=_LONGEST)), None

    numbers = jnp.arange(1 + rounds * len(start))  # the first only finds the density
    sign, size, test = jax.random.uniform(key, (3, len(numbers)))
    distances = jnp.sign(sign - 0.5) * 4 ** (2 * size - 1)
    trials = (
        numbers == 0,
        jax.nn.one_hot(numbers % len(start), len(start)),
        distances,
        jnp.log(test),
    )
    position, _, steps = jax.lax.scan(attempt, (start, jnp.zeros(()), steps), trials)[0]
    return position, steps


def follow_path(
    key: Array, log_density: LogDensity, start: Array, metric: Array, step: Array, rate: Array
) -> tuple[Array, Array]:
    """Hamiltonian Monte Carlo, where `metric` is a root of the covariance. Likewise."""
    momentum_key, length_key, test_key = jax.random.split(key, 3)
    size = step * jax.random.uniform(length_key, minval=0.3, maxval=1.2)

    def leap(state: tuple[Array, Array], shares: Array) -> tuple[tuple[Array, Array], Array]:
        position, momentum = state
        position += shares[0] * size * metric @ momentum
        density, slope = jax.value_and_grad(log_density)(position)
        return (position, momentum + shares[1] * size * slope @ metric), density

    first = jax.random.normal(momentum_key, start.shape)
    shares = jnp.array([[0.0, 0.5], *[[1.0, 1.0]] * (_LEAPS - 1), [1.0, 0.5]])  # drift, and kick
    (end, last), densities = jax.lax.scan(leap, (start, first), shares)
    taken = accepts(test_key, densities[-1] - densities[0] + (first @ first - last @ last) / 2)
    tuned = step * jnp.exp(rate * (taken - _PATH_ACCEPTANCE))
    return jnp.where(taken, end, start), tuned.clip(max=1.0)
