"""The update of one output's local scales, which needs no more of a prior than its density.

Each scale chooses among evenly spaced points on a line through its value. The spacing and the
value's place among the points are random, which makes the choice an exact Gibbs step.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from shrinkzoo.inference.mcmc.gibbs.jax_kernel.hierarchy import Hierarchy, Level, Position
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.scan import Menu, pick, reachable, scan

CANDIDATES = 8


class Outcome(NamedTuple):
    position: Position
    moved: Array  # the share of the scales that changed
    stuck: Array  # whether some scale had no way to move


def update_local(
    hierarchy: Hierarchy,
    rows: Any,
    held: Callable[[Level], Array],
    output: Array,
    position: Position,
    weights: Array,
    spacing: Array,
    key: Array,
) -> Outcome:
    count = len(position.local)
    slot = output % hierarchy.shape[1]
    prior = hierarchy.target.prior
    uniforms = jax.random.uniform(key, (3 + hierarchy.num_sites, count + 1))
    (backward, test, *_) = uniforms[:, 0]
    uniforms = uniforms[:, 1:]
    points, current = _line(hierarchy, position.local[:, slot], spacing, uniforms[2:])
    menu = Menu(*hierarchy.untied(position.shared, points), current, uniforms[0])
    level = hierarchy.level(position)
    sharing = weights.shape[1] // hierarchy.shape[1]

    if hierarchy.groups:  # a scan weighs one column at a time, so these go by their weights alone
        members, squares = hierarchy.groups.pool(weights[: hierarchy.num_shrunk] ** 2)
        fit = squares / menu.variances + members * jnp.log(menu.variances)
        chosen = pick(menu.log_prior - fit / 2, jnp.ones(()), uniforms[1])
        position = position._replace(local=menu.at(points, chosen)[:, None])
        return Outcome(position, jnp.mean(chosen != current, dtype=float), jnp.array(False))

    own = weights[:count, output, None] ** 2
    if sharing > 1:  # the other classes' weights have the same scale
        others = jnp.sum(weights[:count] ** 2, axis=1, keepdims=True) - own
        fit = others / menu.variances + (sharing - 1) * jnp.log(menu.variances)
        menu = menu._replace(log_prior=menu.log_prior - fit / 2)
    scan_only = hierarchy.point_mass or prior.tied
    if not scan_only:
        # First given the weights, which also reaches the scales that the scan finds too loud.
        given = menu.log_prior - own / menu.variances / 2
        menu = menu._replace(current=pick(given, jax.lax.rsqrt(menu.variances), uniforms[1]))

    variances = level.variances[:, output].at[:count].set(menu.at(menu.variances, menu.current))
    chosen = scan(rows, variances, level.noise, menu, backward < 0.5)
    stuck = scan_only & jnp.any(reachable(rows, level.noise, menu).sum(1) == 1)
    local = position.local.at[:, slot].set(menu.at(points, chosen))
    if prior.tied:
        errors = jax.lax.map(
            lambda local: _tie(hierarchy, rows, held, output, position._replace(local=local)),
            jnp.stack([position.local, local]),
        )
        local = jnp.where(jnp.log(test) < errors[1] - errors[0], local, position.local)
    moved = jnp.mean(chosen != menu.current, dtype=float)
    return Outcome(position._replace(local=local), moved, stuck)


def _line(
    hierarchy: Hierarchy, local: Array, spacing: Array, uniforms: Array
) -> tuple[Array, Array]:
    """Points of shape (columns, candidates, sites), and where `local` is among them."""
    size = CANDIDATES if hierarchy.local_names else 2
    current = (size * uniforms[0]).astype(int)
    places = (jnp.arange(size)[None] - current[:, None])[..., None]
    centred = 2 * uniforms[1:].T - 1
    points = local[:, None] + places * spacing * (centred + jnp.sign(centred) / 2)[:, None]
    if hierarchy.point_mass:
        points = points.at[..., -1].set((local[:, None, -1] + places[..., 0]) % 2)
    return points, current


def _tie(
    hierarchy: Hierarchy,
    rows: Any,
    held: Callable[[Level], Array],
    output: Array,
    position: Position,
) -> Array:
    """The log density less that with the scales untied, for which the scan is reversible."""
    level = hierarchy.level(position)
    variances, log_prior = hierarchy.untied(*position)
    untied = level.variances.at[: len(variances)].set(variances)

    def density(variances: Array) -> Array:
        own = variances[:, output]
        return rows.evidence(rows.kernel(own), own, level.noise) + held(
            level._replace(variances=variances)
        )

    true, rough = jax.lax.map(density, jnp.stack([level.variances, untied]))
    return true + level.log_prior - rough - log_prior.sum()
