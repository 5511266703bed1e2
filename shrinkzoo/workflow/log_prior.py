"""The log densities of a fit's top-level priors at its draws, for power-scaling.

Raising every level of a hierarchy to a power would count one change many times. So only the top
level is given (Kallioinen et al. 2024): the likelihood's parameters, the prior's global variables,
the sds of group-level terms, and the weights under a fixed scale.

A weight θ ~ N(0, α²τ²) with a fixed τ counts by θ/α ~ N(0, τ²), which has no parent. Raising that
to a power divides τ by the power's root and leaves the law of α alone, whatever the mixture is.
"""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from scipy.sparse.linalg import spsolve

from shrinkzoo.analysis import group_effects
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.analysis.units import pooled
from shrinkzoo.data.design.level_coding import recoding
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.group_effects import GroupEffects
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.joint import Target, sample_shared
from shrinkzoo.models.priors.base import Prior
from shrinkzoo.runtime.compiling import QUICK_COMPILE
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.runtime.memory import blocks

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class _NotKeptError(Exception):
    """The fit lacks the draws of something that a top-level density needs."""


class _Globals(NamedTuple):
    """The part of the model above the local scales. Each entry leads with the axis of draws."""

    densities: dict[str, Any]  # by the name of the posterior's variable, in the model's units
    shared: dict[str, Any]  # what the prior computes from the draws
    fixed: dict[str, Any]  # those of the prior's choices that no density above covers


def log_prior(draws: Arrays, target: Target, setup: Setup) -> Arrays | None:
    """By variable, on axes (chain, draw, ...) and in the user's units. None if it is not known."""
    flat = {name: pooled(draws, name) for name in draws}
    try:
        found = _globals(flat, target, setup)
        densities = found.densities | _weight_densities(flat, found.fixed, target, setup)
    except _NotKeptError:
        return None
    densities |= _group_sd_densities(draws, target, setup)
    if not all(np.isfinite(values).all() for values in densities.values()):
        return None
    shape = draws[setup.model.arrays[0]].shape[:2]
    return {name: x.reshape(*shape, *x.shape[1:]) for name, x in densities.items()}


# The likelihood's parameters, and the prior's global variables.


def _globals(draws: Arrays, target: Target, setup: Setup) -> _Globals:
    likelihood = setup.likelihood
    units = {x: likelihood.parameter_unit(x, setup.encoding) for x in likelihood.parameter_names}
    others = {*setup.model.arrays, "local_scale", *group_effects.kept_names(setup)}
    values = {x: np.asarray(draws[x], float) / units.get(x, 1.0) for x in draws.keys() - others}
    count = len(draws[setup.model.arrays[0]])
    with computing_on():
        found = jax.device_get(_trace_globals(_without_rows(target), values, count))
    for name, computed in found.shared.items():
        kept = _kept_name(name, values)
        if kept in found.densities and not np.allclose(computed, values[kept], atol=0):
            raise _NotKeptError  # a site of that name holds something else
    densities = {
        name: x - np.log(units.get(name, 1.0)) * (values[name].size // x.size)
        for name, x in found.densities.items()
    }
    return found._replace(densities=densities)


@partial(jax.jit, static_argnums=2, compiler_options=QUICK_COMPILE)
def _trace_globals(target: Target, values: Tree, count: int) -> _Globals:
    return jax.vmap(partial(_trace_one, target), axis_size=count)(values)


def _trace_one(target: Target, values: Tree) -> _Globals:
    """It runs that part of the model at one draw."""
    prior = target.prior
    densities = {}

    def kept_value(site: dict[str, Any]) -> Array | None:
        if site["type"] != "sample":
            return None
        name, transform = prior.kept_as(site["name"])
        if name not in target.likelihood.parameter_names:
            name = _kept_name(name, values)
        if name not in values:
            raise _NotKeptError
        value = transform.inv(values[name])
        jacobian = transform.log_abs_det_jacobian(value, values[name])
        by_entry = _by_entry(site["fn"]).log_prob(value)
        densities[name] = by_entry - jnp.reshape(jacobian, (*by_entry.shape, -1)).sum(-1)
        return value

    parameters, shared = handlers.substitute(sample_shared, substitute_fn=kept_value)(target)
    computed = {name: x for name, x in shared.items() if isinstance(x, Array)}
    fixed = {name: x for name, x in shared.items() if name not in computed}
    if densities.keys() <= parameters.keys():  # the prior has no global variable of its own
        fixed = {"scale": 1.0} | shared
    return _Globals(densities, computed, fixed)


def _kept_name(name: str, kept: Tree) -> str:
    """That of one of the prior's variables."""
    return f"prior_{name}" if f"prior_{name}" in kept else name


def _by_entry(law: dist.Distribution) -> dist.Distribution:
    return law.base_dist if isinstance(law, dist.Independent) else law


def _without_rows(target: Target) -> Target:
    """So that their number causes no compiling."""
    no_rows: dict[str, Any] = {"rows": None}
    return replace(target, **no_rows)


# Group-level terms.


def _group_sd_densities(draws: Arrays, target: Target, setup: Setup) -> Arrays:
    """Of the sds where the prior is set: under a correlation, at the means of the slopes' columns.

    The prior of the correlations is uniform, so that no power changes it.
    """
    densities = {}
    for effects in target.layout.group_terms:
        name = effects.name
        unit = target.wide_scales[name] * setup.encoding.scale * setup.group_terms[name].unscaling
        roots = np.linalg.inv(unit) @ group_effects.covariance_roots(draws, name)
        sds = np.linalg.norm(roots, axis=-1).reshape(-1, effects.width)
        with computing_on():
            standard = np.asarray(_standard_sd_density(effects, sds))
        densities[f"{name}_sd"] = standard - np.log(unit.diagonal())[None]
    return densities


@partial(jax.jit, static_argnums=0, compiler_options=QUICK_COMPILE)
def _standard_sd_density(effects: GroupEffects, sds: Array) -> Array:
    independent = replace(effects, correlated=False)

    def density(own: Array) -> Array:
        model = handlers.substitute(independent.sample_root, substitute_fn=lambda _: own)
        (site,) = handlers.trace(model).get_trace(1.0).values()
        return _by_entry(site["fn"]).log_prob(own)

    return jax.vmap(density)(sds)


# Weights.


def _weight_densities(draws: Arrays, fixed: Arrays, target: Target, setup: Setup) -> Arrays:
    """For each array that has any weight with a top-level prior. Its other weights get zero."""
    model = setup.model
    if set(target.shapes) - {*model.arrays, "unshrunk", *target.group_shapes}:
        raise _NotKeptError  # a block that is assembled into some other array
    count = len(draws[model.arrays[0]])
    densities: Arrays = {}
    for part in blocks(count, target.num_weights):
        some = {name: np.asarray(x[part], float) for name, x in draws.items()}
        choices = {name: x[part] for name, x in fixed.items()}
        for name, values in _of_some_draws(some, choices, target, setup).items():
            whole = densities.setdefault(name, np.empty(draws[name].shape))
            whole[part] = values.reshape(some[name].shape)
    return densities


def _of_some_draws(draws: Arrays, fixed: Arrays, target: Target, setup: Setup) -> Arrays:
    layout = target.layout
    weights = _as_sampled(draws, setup)
    log_units = _log_units(weights, setup)
    first = setup.model.input_weight
    densities: Arrays = {}
    for block in target.shapes.keys() - target.group_shapes.keys():
        name = first if block == "unshrunk" and first else block
        rows: Any = slice(None)
        if name == first:
            rows = list(layout.unshrunk) if block == "unshrunk" else layout.shrunk
        values = weights[name][:, rows]
        log_unit = log_units[name][:, rows]
        if block not in target.shrunk_shapes:
            own = _wide_density(block, values, log_unit, target)
        elif fixed.keys() & {"scale", "inclusion"}:
            local = draws.get("local_scale") if name == first else None
            local = None if local is None else local.reshape(weights[name].shape)[:, rows]
            own = _shrunk_density(block, values, log_unit, local, fixed, target)
        else:
            continue
        densities.setdefault(name, np.zeros(weights[name].shape))[:, rows] = own
    return dict(sorted(densities.items()))


def _as_sampled(draws: Arrays, setup: Setup) -> Arrays:
    """The model's arrays as its prior sees them: the inverse of `target.kept_draws`."""
    model = setup.model
    weights = dict(model.to_model_units({x: draws[x] for x in model.arrays}, setup.units))
    if model.output_bias:
        weights[model.output_bias] = weights[model.output_bias] - setup.encoding.baseline
    if setup.level_scales:
        matrix = recoding(setup.features, setup.layout.unshrunk, setup.level_scales)
        by_input = np.moveaxis(weights["weight"], 1, 0)
        recoded = spsolve(matrix, by_input.reshape(len(by_input), -1))
        weights["weight"] = np.moveaxis(recoded.reshape(by_input.shape), 0, 1)
    return weights


def _log_units(weights: Arrays, setup: Setup) -> Arrays:
    """The log of what takes each weight to the user's units, with an axis of one draw."""
    model = setup.model
    uncentred = setup.units._replace(input_centre=0 * setup.units.input_centre, centre=0.0)
    ones = {name: np.ones_like(x[:1]) for name, x in weights.items()}
    units = model.to_user_units(ones, uncentred)
    return {name: np.log(units[name]).reshape(ones[name].shape) for name in ones}


def _wide_density(
    block: str, values: np.ndarray, log_unit: np.ndarray, target: Target
) -> np.ndarray:
    """Under a softmax the classes sum to zero, and share the constants of one class fewer."""
    sd = target.wide_scales[block]
    free = prod(target.shapes[block]) / values[0].size
    densities = -((values / sd) ** 2) / 2 - free * (_LOG_ROOT_TWO_PI + np.log(sd) + log_unit)
    if block == "unshrunk":  # a smooth learns the sd of its basis' coefficients
        densities[:, target.layout.in_smooths[list(target.layout.unshrunk)]] = 0
    return densities


def _shrunk_density(
    block: str,
    values: np.ndarray,
    log_unit: np.ndarray,
    local: np.ndarray | None,
    fixed: Arrays,
    target: Target,
) -> np.ndarray:
    """That of θ/α if τ is fixed, and that of the indicators if their probability is."""
    densities = np.zeros(values.shape)
    is_included = (values if local is None else local) != 0
    if "scale" in fixed:
        scale = fixed["scale"].reshape(-1, 1, 1)
        if local is None:
            squares = values**2 * _precision(block, values, scale, target)
        else:
            squares = (values / (np.where(is_included, local, 1.0) * scale)) ** 2
        # An excluded weight's θ/α is as the prior draws it, and counts by its expectation.
        squares = np.where(is_included, squares, 1.0)
        densities -= squares / 2 + _LOG_ROOT_TWO_PI + np.log(scale) + log_unit
    if "inclusion" in fixed and target.prior.point_mass:
        inclusion = fixed["inclusion"].reshape(-1, 1, 1)
        chances = np.where(is_included, inclusion, 1 - inclusion)
        densities += np.log(chances) / _sharers(block, target)
    return densities


def _precision(block: str, values: np.ndarray, scale: np.ndarray, target: Target) -> np.ndarray:
    """The expectation of 1/(ατ)² given the weights, for a fit that has kept no local scales."""
    prior = target.prior
    if target.layout.smooths:
        raise _NotKeptError
    if prior.common_sd() or not prior.has_local_scales:
        return scale**-2.0
    with computing_on():
        precision = _factor_precision(prior, values**2, target.groups[block])
    if precision is None:
        raise _NotKeptError
    return np.asarray(precision)


@partial(jax.jit, static_argnums=0, compiler_options=QUICK_COMPILE)
def _factor_precision(prior: Prior, squares: Array, groups: Groups) -> Array | None:
    """Given a point, a mean-field factor is the exact conditional law."""

    def precision(own: Array) -> Array | None:
        factors = prior.factors({"": own}, {"": groups})
        return None if factors is None else factors.precision[""]

    return jax.vmap(precision)(squares)


def _sharers(block: str, target: Target) -> np.ndarray:
    """For each row of a block, how many weights have the same indicator."""
    sizes = np.array(target.groups[block].sizes or [1] * target.shapes[block][0])
    outputs = target.shapes[block][1] / target.scale_shapes[block][1]
    return outputs * np.repeat(sizes, sizes)[:, None]
