"""Many swaps of scales among the few columns of wide data that are often in use.

Nearly all weights mix in one sweep. The slow ones take turns with a correlated rival, so most of
the swaps are spent on them, at the price of two rank-one updates of a small matrix each.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from shrinkzoo.inference.gaussian.linalg import Wide
from shrinkzoo.inference.mcmc.gibbs.moves import Point, affinity, in_use
from shrinkzoo.inference.mcmc.gibbs.scan import LOUDEST

_RIVALS = 48
_SWAPS = 5  # for each of them


def usage(rows: Wide, point: Point, output: Array) -> Array:
    """How far each shrunk column is in use, from 0 to 1."""
    count = len(point.position.local)
    level = point.level
    return in_use(level.variances[:count, output] * rows.squares[:count] / level.noise**2)


def trade(rows: Wide, point: Point, output: Array, used: Array, key: Array) -> Point:
    """`used` is the mean `usage` in warm-up, so the pairs do not depend on the state."""
    rivals = jax.lax.top_k(used.astype(jnp.float32), min(_RIVALS, len(used)))[1]
    level = point.level
    inputs = rows.inputs[:, rivals]
    size = len(rivals)
    gram = inputs.T @ inputs
    shares = jnp.sqrt(used[rivals])
    squares = gram.diagonal()
    variances = level.variances[rivals, output]
    chances = affinity(gram, jnp.outer(squares, squares)) * jnp.outer(shares, shares)
    totals = jnp.cumsum(jnp.triu(chances, 1))
    uniforms = jax.random.uniform(key, (2, _SWAPS * size))
    pairs = jnp.divmod(jnp.searchsorted(totals[:-1], uniforms[0] * totals[-1]), size)
    both = jnp.column_stack([inputs, rows.response]) / level.noise
    white = solve_triangular(rows.root(point.kernel, level.noise), both, lower=True)
    quiet = variances * squares.max() / level.noise**2 <= LOUDEST

    def swap(
        state: tuple[Array, Array], plan: tuple[Array, ...]
    ) -> tuple[tuple[Array, Array], None]:
        table, order = state
        (one, other, limit) = plan
        change = variances[order[other]] - variances[order[one]]
        first = table[one]
        first_rest = 1 + change * first[one]
        second = table[other] - change / first_rest * first[other] * first
        second_rest = 1 - change * second[other]
        gains = change / first_rest, -change / second_rest
        fit = gains[0] * first[-1] ** 2 + gains[1] * second[-1] ** 2
        accepted = limit < (fit - jnp.log(first_rest * second_rest)) / 2
        accepted &= quiet[order[one]] & quiet[order[other]] & (one != other)
        moved = table - gains[0] * jnp.outer(first, first) - gains[1] * jnp.outer(second, second)
        swapped = order.at[one].set(order[other]).at[other].set(order[one])
        return (jnp.where(accepted, moved, table), jnp.where(accepted, swapped, order)), None

    plans = *pairs, jax.scipy.special.logit(uniforms[1])  # Barker's rule, as in `moves`
    order = jax.lax.scan(swap, (white.T @ white, jnp.arange(size)), plans)[0][1]
    local = point.position.local
    slot = output % point.position.local.shape[1]
    return point._replace(
        position=point.position._replace(
            local=local.at[rivals, slot].set(local[rivals[order], slot])
        ),
        level=level._replace(variances=level.variances.at[rivals, output].set(variances[order])),
        kernel=point.kernel + rows._replace(inputs=inputs).kernel(variances[order] - variances),
    )
