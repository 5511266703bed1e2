"""Metropolis moves under the likelihood itself, with the weights held.

Latent variables pin the predictor down far more tightly than labels do, above all where the classes
are separable. These moves are free of them, and cost only one pass over the predictor each.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from shrinkzoo.inference.mcmc.gibbs.hierarchy import Hierarchy, Level, Position
from shrinkzoo.inference.mcmc.gibbs.moves import Walk
from shrinkzoo.models.joint import Target

_ROUNDS = 3
_MOVERS = 12  # the largest weights, which look for other columns


class Leads(NamedTuple):
    """Where a large weight is most likely to be of use: by each column's own bearing on y."""

    bearings: Array  # (shrunk columns, labels or 1)
    chances: Array

    @classmethod
    def of(cls, target: Target, columns: np.ndarray) -> "Leads":
        weights = np.asarray(target.rows.weights)
        values = target.likelihood.targets(target.rows.response, target.layout.num_outputs)
        bearings = columns * weights @ (values - np.average(values, 0, weights))
        ranks = np.argsort(np.argsort(-np.sum(bearings**2, 1) / (columns**2 @ weights + 1e-300)))
        return jax.device_put(cls(bearings, (ranks + 3.0) ** -1.2))  # type: ignore[arg-type]


def relocate(
    log_likelihood: Callable[[Array], Array],
    columns: Array,
    leads: Leads,
    state: tuple[Array, Array, Array],
    key: Array,
) -> tuple[Array, Array]:
    """Hand a large weight, with its local scale, to another column in exchange for that one's.

    The prior treats all columns alike, so only the likelihood has a say. `state` has the local
    sites, the weights and the predictor, and the first two are returned.
    """
    local, weights, predictor = state
    count = len(local)
    sizes = jnp.sum(weights[: len(local)] ** 2, axis=1)
    movers = jax.lax.top_k(sizes.astype(jnp.float32), min(_MOVERS, count))[1].astype(int)
    uniforms = jax.random.uniform(key, (3, max(32, count)))
    totals = jnp.cumsum(leads.chances)
    partners = jnp.searchsorted(totals[:-1], uniforms[0] * totals[-1]).astype(int)
    turns = (uniforms[1] ** 2 * len(movers)).astype(int)
    # A zero is no mover, as which zeros rank highest would depend on their places.
    limits = jnp.where(sizes[movers][turns] > 0, jnp.log(uniforms[2]), jnp.inf)

    def exchange(
        state: tuple[Array, ...], plan: tuple[Array, ...]
    ) -> tuple[tuple[Array, ...], None]:
        (local, weights, predictor, value, movers) = state
        (turn, second, limit) = plan
        first = movers[turn]
        sign = jnp.where(jnp.sum(leads.bearings[first] * leads.bearings[second]) < 0, -1.0, 1.0)
        change = sign * weights[second] - weights[first]
        moved = predictor + (columns[first] - sign * columns[second])[:, None] * change[None]
        new = log_likelihood(moved)
        accepted = limit < new - value + jnp.log(leads.chances[first] / leads.chances[second])
        accepted &= first != second
        second = jnp.where(accepted, second, first)
        pair = jnp.stack([first, second])
        sign = jnp.where(accepted, sign, 1.0)
        return (
            local.at[pair].set(local[pair[::-1]]),
            weights.at[pair].set(sign * weights[pair[::-1]]),
            jnp.where(accepted, moved, predictor),
            jnp.where(accepted, new, value),
            jnp.where(movers == first, second, jnp.where(movers == second, first, movers)),
        ), None

    start: tuple[Array, ...] = local, weights, predictor, log_likelihood(predictor), movers
    local, weights, *_ = jax.lax.scan(exchange, start, (turns, partners, limits))[0]
    return local, weights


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
