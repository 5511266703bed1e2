"""From a fit of the coefficients to a place in the prior's hierarchy, and uphill from there."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from shrinkzoo.inference.engine.sites import at_reals, starting_sites
from shrinkzoo.inference.gaussian.linalg import stack
from shrinkzoo.inference.glm.fitting import Estimate, Glm
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Target, sample_scales
from shrinkzoo.runtime.compiling import QUICK_COMPILE

_ASCENT_STEPS = 200
_CLIMBS = 12


class Place(NamedTuple):
    """A point of the posterior, in terms that both samplers can read."""

    sites: Any  # all those above the weights, on the real line
    included: Any  # the indicators of a point mass; else a single one
    weights: Any  # (columns of the design, outputs)


class PriorAt(NamedTuple):
    """The hierarchy at a place."""

    sds: Array  # shaped like the weights: zero if excluded, and infinite under a flat prior
    log_density: Array  # of the sites and the indicators
    parameters: Tree  # the likelihood's


def prior_at(target: Target, sites: Tree, included: Array) -> PriorAt:
    scales, densities = at_reals(lambda: sample_scales(target), sites)
    log_density = sum((x.sum() for x in densities.values()), jnp.zeros(()))
    sds = {}
    for name, law in scales.laws.items():
        sds[name] = jnp.asarray(jnp.inf if law.scale is None else law.scale)
        if law.inclusion is not None:
            sds[name] *= law.groups.expand(included)
            log_density += jnp.log(jnp.where(included, law.inclusion, 1 - law.inclusion)).sum()
    return PriorAt(stack(target, sds), log_density, scales.parameters)


def place_of(target: Target, glm: Glm, estimate: Estimate) -> Place:
    """The likeliest scales if the weights are as estimated, and all others indistinct from zero."""
    return _with_scales(target, glm, estimate)[0]


def climb(target: Target, glm: Glm, estimate: Estimate) -> tuple[Place, Estimate]:
    """By EM to a nearby mode of the posterior, on the same columns. Wide priors count as flat."""
    columns = estimate.columns
    for _ in range(_CLIMBS):
        sds = _with_scales(target, glm, estimate)[1][columns]
        errors = glm.curvature(estimate.expansion)[columns] ** -0.5
        precision = np.maximum(sds, 1e-3 * errors) ** -2.0 * (columns < glm.num_shrunk)[:, None]
        before = estimate.log_likelihood
        estimate = glm.fit(columns, precision)
        if abs(estimate.log_likelihood - before) < 0.01:
            break
    return place_of(target, glm, estimate), estimate


def _with_scales(target: Target, glm: Glm, estimate: Estimate) -> tuple[Place, np.ndarray]:
    columns = estimate.columns
    errors = 1 / glm.curvature(estimate.expansion)
    squares = errors.copy()
    squares[columns] = estimate.weights**2 + estimate.variances
    errors[columns] *= 1e-6
    weights = np.zeros_like(squares)
    weights[columns] = estimate.weights
    included = np.ones(())
    if target.point_masses:
        sizes = target.layout.groups.sizes or [1] * glm.num_shrunk
        units = np.repeat(np.arange(len(sizes)), sizes)
        included = np.zeros(target.point_masses["weight"])
        included[units[columns[columns < glm.num_shrunk]]] = 1
    no_rows: Any = None  # so that tables of any length share the compiled code
    sites, sds = jax.device_get(
        _likeliest_sites(
            replace(target, rows=no_rows), estimate.expansion.parameters, included, squares, errors
        )
    )
    return Place(sites, included, weights), sds


@jax.jit(compiler_options=QUICK_COMPILE)
def _likeliest_sites(
    target: Target, parameters: Tree, included: Array, squares: Array, errors: Array
) -> tuple[Tree, Array]:
    """Given readings of the weights, as their squares and the variances of their errors.

    Steps go by the sign of the gradient alone (Rprop), which suits any hierarchy in any units.
    """
    values, transforms = starting_sites(target, parameters)
    reals = {name: transforms[name].inv(value) for name, value in values.items()}
    held = {name: reals.pop(name) for name in parameters}
    start, unravel = ravel_pytree(reals)

    def log_density(flat: Array) -> tuple[Array, Array]:
        prior = prior_at(target, unravel(flat) | held, included)
        variances = prior.sds**2 + errors
        fit = jnp.sum(squares / variances + jnp.log(variances))
        return prior.log_density - fit / 2, prior.sds

    def ascend(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        flat, steps, _sds = state
        slope, sds = jax.grad(log_density, has_aux=True)(flat)
        steps = jnp.clip(steps * jnp.where(slope * steps > 0, 1.2, -0.5), -1, 1)  # NaN turns back
        return flat + steps, steps, sds

    if not start.size:
        return held, log_density(start)[1]
    state = start, jnp.full_like(start, 0.2), jnp.zeros_like(squares)
    flat, _, sds = jax.lax.fori_loop(0, _ASCENT_STEPS, ascend, state)
    return unravel(flat) | held, sds
