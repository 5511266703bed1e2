"""Metropolis moves under the likelihood itself, with the weights held.

Latent variables pin the predictor down far more tightly than labels do, above all where the classes
are separable. These moves are free of them, and cost only one pass over the predictor each.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from shrinkzoo.inference.mcmc.gibbs.jax_kernel.hierarchy import Hierarchy, Level, Position
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.moves import Walk

_ROUNDS = 3


def rescale(
    hierarchy: Hierarchy,
    log_likelihood: Callable[[Array, Level], Array],
    curvature: Array,
    state: tuple[Position, Array, Walk],
    key: Array,
) -> tuple[Position, Array, Walk]:
    """Step along each global site, taking the weights along in each of two ways.

    Either they keep their coordinates in `inference.whitening`, which frees the global scale of a
    softmax from the classes that are not integrated out. Or all grow by one factor, which leaves
    separable classes separated. The walk has a step for each site and way.
    """
    position, weights, walk = state
    count = hierarchy.num_shrunk
    sites = len(position.shared)
    uniforms = jax.random.uniform(key, (1 + _ROUNDS * len(walk.steps), 2))

    def move(index: Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        (position, weights, lengths, density), walk = state
        turn = index % len(walk.steps)
        first = index == 0  # which stays put, to fill in the state
        moved = optax.tree.where(first, position, walk.propose(position, turn, uniforms[index, 0]))
        level = hierarchy.level(moved)
        present = level.variances > 0
        variances = jnp.where(present, level.variances, 1.0)
        new_lengths = -jnp.log(1 / variances + curvature[:, None]) / 2  # as logarithms
        own = jnp.where(present & ~first, new_lengths - lengths, 0.0)
        common = own[:count].sum() / jnp.maximum(present[:count].sum(), 1)
        growth = jnp.where(turn < sites, own, common * present)
        carried = weights * jnp.exp(growth)
        prior = level.log_prior - jnp.sum(carried**2 / variances + jnp.log(variances)) / 2
        new = moved, carried, new_lengths, prior + log_likelihood(carried, level)
        accepted = first | (jnp.log(uniforms[index, 1]) < new[-1] - density + growth.sum())
        walk = optax.tree.where(first, walk, walk.learn(turn, accepted))
        return optax.tree.where(accepted, new, state[0]), walk

    start = (position, weights, jnp.zeros_like(weights), jnp.zeros(())), walk
    (position, weights, *_), walk = jax.lax.fori_loop(0, len(uniforms), move, start)
    return position, weights, walk
