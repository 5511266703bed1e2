"""VADAM's optimizer. With g the gradient of the total negative log likelihood, a step is

    m ← β₁m + (1 − β₁)(g + ψμ)        v ← β₂v + (1 − β₂)g²        μ ← μ − rate · m̂ / (√v̂/u + ψ)

and the posterior precision is c + ψ, where c averages the curvature that the loss estimates. With
u = 1 and c = v/N this is the thesis' Eq. 2.39, with its root and its penalty (Eq. 2.43) corrected.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from numpyro.optim import _NumPyroOptim  # the base class that SVI asks for by name

from shrinkzoo.inference.stopping import Schedule
from shrinkzoo.inference.vadam.guide import Params, weight_factors
from shrinkzoo.models.priors.base import Tree

_MOMENTUM_DECAY, _SQUARE_DECAY = 0.9, 0.99
_CURVATURE_RATE, _PRIOR_RATE = 0.005, 0.05
_MAX_LOGIT = 30.0
_MAX_GROWTH = 5.0
_SITES = ("site_loc", "site_log_scale")


class Settings(NamedTuple):
    learning_rate: Schedule
    site_rate: Schedule  # of Adam, for the factors of the scales
    least_units: Tree | None  # u is the posterior sd, from this to a few times it; None makes u = 1
    hold_until: int  # ψ keeps its first value until this step, so the data speak before it prunes
    refine_from: int  # c comes from the Gauss-Newton diagonal from this step on


class State(NamedTuple):
    params: Params
    curvature: Tree
    momentum: Tree
    squares: Tree
    sites: optax.OptState


def vadam(settings: Settings) -> _NumPyroOptim:
    site_optimizer = optax.adam(settings.site_rate, b2=_SQUARE_DECAY)

    def init(params: Params) -> State:
        curvature = jax.tree.map(
            jnp.subtract, params["weight_precision"], params["prior_precision"]
        )
        zeros = optax.tree.zeros_like(curvature)
        sites = site_optimizer.init({name: params[name] for name in _SITES})
        return State(params, curvature, zeros, zeros, sites)

    def update(step: Array, carried: Params, state: State) -> State:
        old, count = state.params, step + 1
        momentum = _blend(state.momentum, _direction(carried, state), 1 - _MOMENTUM_DECAY)
        squared = jax.tree.map(jnp.square, carried["weight_loc"])
        squares = _blend(state.squares, squared, 1 - _SQUARE_DECAY)

        def move(loc: Array, m: Array, v: Array, unit: Array, precision: Array) -> Array:
            root = jnp.sqrt(v / (1 - _SQUARE_DECAY**count)) + 1e-100
            rate = settings.learning_rate(step) / (1 - _MOMENTUM_DECAY**count)
            return loc - rate * m / (root / unit + precision)

        units = {name: _unit(settings, name, q.scale) for name, q in weight_factors(old).items()}
        # The Gauss-Newton phase soon forgets the squared gradients before it.
        refined = step - settings.refine_from
        rate = jnp.where(refined > 0, jnp.maximum(1 / (refined + 5), _CURVATURE_RATE), 0.01)
        curvature = _blend(state.curvature, carried["weight_precision"], rate)
        rate = _PRIOR_RATE * (step >= settings.hold_until)
        precision = _blend(old["prior_precision"], carried["prior_precision"], rate)
        logit = jax.tree.map(lambda x: x.clip(-_MAX_LOGIT, _MAX_LOGIT), carried["logit"])
        changes, sites = site_optimizer.update(
            {name: carried[name] for name in _SITES}, state.sites
        )
        params = optax.apply_updates({name: old[name] for name in _SITES}, changes) | {
            "weight_loc": jax.tree.map(
                move, old["weight_loc"], momentum, squares, units, old["prior_precision"]
            ),
            "weight_precision": jax.tree.map(jnp.add, curvature, precision),
            "prior_precision": precision,
            "logit": _blend(old["logit"], logit, rate),
            "refining": (refined >= 0).astype(old["refining"].dtype),
        }
        return State(params, curvature, momentum, squares, sites)

    return _NumPyroOptim(lambda: (init, update, lambda state: state.params))


def _unit(settings: Settings, name: str, sd: Array) -> Array | float:
    if settings.least_units is None:
        return 1.0
    # Without a ceiling, long steps widen a weakly held prior, which lengthens the steps.
    return jnp.clip(sd, settings.least_units[name], _MAX_GROWTH * settings.least_units[name])


def _direction(carried: Params, state: State) -> Tree:
    """g + ψμ. Under a point mass g is moved from the weight's mean to its mean if included."""
    return {
        name: carried["weight_loc"][name]
        + state.curvature[name] * (factor.loc - factor.mean)
        + state.params["prior_precision"][name] * factor.loc
        for name, factor in weight_factors(state.params).items()
    }


def _blend(old: Tree, new: Tree, rate: Array | float) -> Tree:
    return optax.incremental_update(new, old, rate)
