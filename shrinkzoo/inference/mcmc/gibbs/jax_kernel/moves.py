"""Metropolis moves on the hierarchy, with one output's weights integrated out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from shrinkzoo.inference.engine.replicas import in_any_replica
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.hierarchy import Hierarchy, Level, Position

_SWAPS = 4
_ACCEPTANCE = 0.5


class Walk(NamedTuple):
    """A guided walk (Gustafson 1998): each site keeps its direction until a step is refused."""

    steps: Array  # signed
    adaptation: Array  # the rate at which they are tuned; zero after warm-up

    def propose(self, position: Position, site: Array, uniform: Array) -> Position:
        return position._replace(
            shared=position.shared.at[site % len(position.shared)].add(
                self.steps[site] * (0.5 + uniform)
            )
        )

    def learn(self, site: Array, accepted: Array) -> "Walk":
        growth = jnp.exp(self.adaptation * (accepted - _ACCEPTANCE))
        step = jnp.clip(self.steps[site] * growth, -5, 5) * jnp.where(accepted, 1, -1)
        return self._replace(steps=self.steps.at[site].set(step))


class Point(NamedTuple):
    position: Position
    level: Level
    kernel: Array
    log_density: Array


def collapsed(
    hierarchy: Hierarchy,
    rows: Any,
    held: Callable[[Level], Array],
    output: Array,
    position: Position,
    walk: Walk,
    key: Array,
) -> tuple[Point, Walk, Array]:
    """Swap the scales of correlated columns, then step along each global site.

    `held` gives the log density of whatever is not integrated out. Also returns whether rounding
    spoiled any move.
    """
    count = hierarchy.num_shrunk
    sites = len(hierarchy.collapsible)
    swaps = _SWAPS if hierarchy.can_swap else 0
    rounds = 2 if hierarchy.target.likelihood.gaussian else 1  # the others also have `direct`
    uniforms = jax.random.uniform(key, (1 + swaps + rounds * sites, 3))
    squares = rows.squares[:count]
    slot = output % hierarchy.shape[1]
    order = jnp.array([0] * (1 + swaps) + rounds * hierarchy.collapsible)

    def swap(point: Point, walk: Walk, index: Array) -> tuple[Position, Array, Array]:
        loudness = point.level.variances[:count, output] * squares.mean() / point.level.noise**2
        pair, log_odds = _pair(rows, squares, loudness, uniforms[index])
        local = point.position.local
        return (
            point.position._replace(local=local.at[pair, slot].set(local[pair[::-1], slot])),
            pair,
            log_odds,
        )

    def step(point: Point, walk: Walk, index: Array) -> tuple[Position, Array, Array]:
        moved = walk.propose(point.position, order[index], uniforms[index, 0])
        return moved, jnp.zeros(2, int), jnp.zeros(())

    def stay(point: Point, walk: Walk, index: Array) -> tuple[Position, Array, Array]:
        return point.position, jnp.zeros(2, int), jnp.zeros(())

    def move(index: Array, state: tuple[Point, Walk, Array]) -> tuple[Point, Walk, Array]:
        point, walk, spoiled = state
        kind = (index > 0).astype(int) + (index > swaps)
        branches = stay, swap if swaps else stay, step if sites else stay
        position, pair, log_odds = jax.lax.switch(kind, branches, point, walk, index)
        level = hierarchy.level(position)
        old = point.level.variances[:, output]
        new = level.variances[:, output]
        kernel = _update_kernel(rows, point.kernel, old, new, count, kind, pair)
        density = level.log_prior + held(level) + rows.evidence(kernel, new, level.noise)
        # A swap gets Barker's rule, or two in a row would always undo each other.
        limit = jnp.log(uniforms[index, 2]) - (kind == 1) * jnp.log1p(-uniforms[index, 2])
        accepted = (kind == 0) | (limit < density - point.log_density + log_odds)
        if sites:
            walk = optax.tree.where(kind == 2, walk.learn(order[index], accepted), walk)
        point = optax.tree.where(accepted, Point(position, level, kernel, density), point)
        return point, walk, spoiled | jnp.isnan(density)

    # The first move stays put, and so fills in the point by the same compiled code as the rest.
    level = jax.eval_shape(hierarchy.level, position)
    level, kernel = optax.tree.zeros_like(
        (level, jax.eval_shape(rows.kernel, jnp.zeros(len(rows.squares))))
    )
    start = Point(position, level, kernel, jnp.zeros(())), walk, jnp.array(False)
    return jax.lax.fori_loop(0, len(uniforms), move, start)


def _update_kernel(
    rows: Any, kernel: Array, old: Array, new: Array, count: int, kind: Array, pair: Array
) -> Array:
    """Without a pass over all columns, where a move leaves their variances in proportion."""
    if not kernel.ndim:
        return kernel
    if not count:
        return rows.kernel(new)
    ratio = new[:count].sum() / old[:count].sum()
    proportional = jnp.all(jnp.abs(new - ratio * old)[:count] <= 1e-12 * new[:count])
    change = new[pair[0]] - old[pair[0]]
    # Taking a large variance out again would leave its rounding error behind.
    gentle = jnp.abs(change) < 1e4 * jnp.trace(kernel) / len(kernel)
    wide = rows._replace(inputs=rows.inputs[:, count:])
    branches = (
        lambda: rows.kernel(new),
        lambda: rows.exchanged(kernel, change, pair),
        lambda: ratio * kernel + wide.kernel((1 - ratio) * new[count:]),
    )
    needs_all = in_any_replica(~jnp.where(kind == 2, proportional, gentle))
    return jax.lax.switch(jnp.where(needs_all, 0, kind), branches)


def in_use(loudness: Array) -> Array:
    """From 0 to 1, given a column's variance times its squared length over that of the noise."""
    return 1 / (1 + 100 / loudness**2) + 1e-30


def affinity(products: Array, squares: Array) -> Array:
    """How often to try a swap, from two columns' product and that of their squared lengths."""
    shared = jnp.minimum(products**2 / (squares + 1e-300), 1)
    return (shared**2 / (1.02 - shared)) ** 2 + 1e-30


def _pair(rows: Any, squares: Array, loudness: Array, uniforms: Array) -> tuple[Array, Array]:
    """A column that is in use and one like it, with the log of the Hastings ratio for a swap."""

    def affinities(index: Array) -> Array:
        products = rows.products(index)[: len(squares)]
        chances = affinity(products, squares * squares[index])
        return jnp.where(jnp.arange(len(squares)) == index, 0, chances)

    def draw(chances: Array, uniform: Array) -> Array:
        totals = jnp.cumsum(chances)
        return jnp.sum(totals[:-1] <= uniform * totals[-1])

    first = draw(in_use(loudness), uniforms[0])
    forward = affinities(first)
    second = draw(forward, uniforms[1])
    return jnp.stack([first, second]), jnp.log(forward.sum() / affinities(second).sum())
