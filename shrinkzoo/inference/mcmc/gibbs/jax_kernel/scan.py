"""Redraw the prior variances one at a time, with all the weights integrated out.

Given the other variances, column j has a precision S and a pull Q, and the evidence for its own
variance d is (1 + dS)^−½ · exp(Q²d / 2(1 + dS)). Changing d is a rank-one update. Those are made
inside a block of columns, and passed on to the large matrix by one product per block.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from shrinkzoo.inference.gaussian.linalg import Regression, Tall, Wide

BLOCK = 16
LOUDEST = 1e6  # d·|x|²/noise², beyond which rounding hides S in a matrix over the rows
_FAINTEST = 1e-8  # and below which it does in one over the columns; the data cannot see so little


class Menu(NamedTuple):
    """The variances among which each shrunk column chooses."""

    variances: Array  # (columns, candidates)
    log_prior: Array  # likewise
    current: Array  # (columns,): an index into the candidates
    uniform: Array  # (columns,): decides the choice

    def at(self, values: Array, chosen: Array) -> Array:
        """Each column's chosen one of `values`, which lead with (columns, candidates)."""
        return values[jnp.arange(len(chosen)), chosen]


def pick(log_weights: Array, factors: Array, uniform: Array) -> Array:
    """An index on the last axis, with probability in proportion to factors · exp(log_weights)."""
    weights = factors * jnp.exp(log_weights - log_weights.max(-1, keepdims=True))
    size = weights.shape[-1]
    earlier = jnp.tri(size).reshape(*[1] * (weights.ndim - 1), size, size)
    totals = jnp.sum(earlier * weights[..., None, :], axis=-1)
    return jnp.sum(totals[..., :-1] <= uniform[..., None] * totals[..., -1:], axis=-1)


def choose(
    precision: Array, pull: Array, variances: Array, log_prior: Array, uniform: Array
) -> Array:
    """Among the candidates on the last axis, given S and Q."""
    damping = 1 / (1 + variances * jnp.maximum(precision, 0)[..., None])
    gain = pull[..., None] ** 2 * variances * damping / 2
    return pick(log_prior + gain, jnp.sqrt(damping), uniform)


def reachable(rows: Regression, noise: Array, menu: Menu) -> Array:
    """The candidates that a scan can judge. No column moves to or from one that is too loud."""
    if isinstance(rows, Tall):
        return jnp.ones(menu.variances.shape, bool)
    quiet = menu.variances * rows.squares[: len(menu.current), None] / noise**2 <= LOUDEST
    stays = jnp.arange(quiet.shape[1])[None] == menu.current[:, None]
    return stays | quiet & menu.at(quiet, menu.current)[:, None]


def scan(rows: Regression, variances: Array, noise: Array, menu: Menu, backward: Array) -> Array:
    """Each column's choice. `variances` are the current ones of all weights, shrunk ones first."""
    count = len(menu.current)
    squares = rows.squares[: len(menu.current), None] / noise**2
    size = min(BLOCK, count)
    padded = -(-count // size) * size
    order = jnp.where(backward, jnp.arange(padded)[::-1], jnp.arange(padded)).reshape(-1, size)
    if isinstance(rows, Wide):
        allowed = reachable(rows, noise, menu)
        menu = menu._replace(log_prior=jnp.where(allowed, menu.log_prior, -jnp.inf))
        chosen = _scan_wide(rows, variances, noise, menu, order)
    else:
        menu = menu._replace(variances=jnp.maximum(menu.variances, _FAINTEST / (squares + 1e-100)))
        variances = variances.at[:count].set(menu.at(menu.variances, menu.current))
        chosen = _scan_tall(rows, variances, noise, menu, order)
    return jnp.where(backward, chosen.ravel()[::-1], chosen.ravel())[:count]


def _scan_wide(rows: Wide, variances: Array, noise: Array, menu: Menu, order: Array) -> Array:
    """Carries the inverse of the rows' covariance."""

    def block(inverse: Array, indices: Array) -> tuple[Array, Array]:
        columns = rows.columns[indices] / noise
        solved = columns @ inverse
        pulls = solved @ rows.response / noise
        chosen, mixing, gains = _visit(solved @ columns.T, pulls, menu, indices, inverted=False)
        moved = mixing @ solved
        return inverse - (moved.T * gains[None]) @ moved, chosen

    root = rows.root(rows.kernel(variances), noise)
    return jax.lax.scan(block, cho_solve((root, True), jnp.eye(len(root))), order)[1]


def _scan_tall(rows: Tall, variances: Array, noise: Array, menu: Menu, order: Array) -> Array:
    """Carries the weights' posterior covariance and mean."""

    def block(state: tuple[Array, Array], indices: Array) -> tuple[tuple[Array, Array], Array]:
        covariance, mean = state
        part = state[0][indices]
        chosen, mixing, gains = _visit(
            part[:, indices], mean[indices], menu, indices, inverted=True
        )
        moved = mixing @ part
        shift = (gains * (mixing @ mean[indices])) @ moved
        return (covariance - (moved.T * gains[None]) @ moved, mean - shift), chosen

    sds = jnp.sqrt(variances)
    right = jnp.column_stack([jnp.diag(sds), sds * rows.pull / noise**2])
    solved = sds[:, None] * cho_solve((rows.root(sds, noise), True), right)
    return jax.lax.scan(block, (solved[:, :-1], solved[:, -1]), order)[1]


def _visit(
    matrix: Array, vector: Array, menu: Menu, indices: Array, inverted: bool
) -> tuple[Array, Array, Array]:
    """One block's choices, and its update as Σ gain · (mixing row)ᵀ(mixing row).

    It takes XᵀM⁻¹X and XᵀM⁻¹y; or if `inverted`, the posterior covariance and mean.
    """
    size = len(indices)
    real = indices < len(menu.current)
    part = jax.tree.map(lambda array: array[indices], menu)
    current = part.at(part.variances, part.current)

    def step(index: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        table, chosen, gains = state
        row = table[index]
        old = current[index]
        own = row[index]
        value = row[-1]
        rest = own if inverted else 1 - old * own
        precision = 1 / own - 1 / old if inverted else own / rest
        options = part.variances[index], part.log_prior[index], part.uniform[index]
        choice = choose(precision, value / rest, *options)
        moves = real[index] & (rest > 0) & (choice != part.current[index])
        new = part.variances[index, choice]
        change = 1 / new - 1 / old if inverted else new - old
        after = own * (jnp.maximum(precision, 0) + 1 / new) if inverted else rest + new * own
        gain = jnp.where(moves, change / after, 0.0)
        later = jnp.where(jnp.arange(size) > index, gain * row[:size], 0.0)
        return (
            table - later[:, None] * row[None],
            chosen.at[index].set(jnp.where(moves, choice, chosen[index])),
            gains.at[index].set(gain),
        )

    table = jnp.column_stack([matrix, jnp.eye(size), vector])
    steps = partial(jax.lax.fori_loop, 0, size, step)
    # On a GPU each turn of a loop costs more than so small a step.
    table, chosen, gains = jax.lax.platform_dependent(
        (table, part.current, jnp.zeros(size)), cpu=steps, default=partial(steps, unroll=True)
    )
    return chosen, table[:, size:-1], gains
