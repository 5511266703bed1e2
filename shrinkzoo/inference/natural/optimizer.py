"""The family's update. With g the gradient of the total negative log likelihood, a step is

    m ← β₁m + (1 − β₁)(g + ψμ)        v ← β₂v + (1 − β₂)g²
    μ ← μ − rate · m̂ / (√v̂/u + ψ)     or     μ ← μ − rate · clip(m̂ / (c + ψ), ±u)

and the posterior precision is c + ψ, where c averages the curvature that the loss estimates. With
u = 1 and c = v/N the first is the thesis' Eq. 2.39, with its root and penalty (Eq. 2.43) corrected.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from numpyro.optim import _NumPyroOptim  # the base class that SVI asks for by name

from shrinkzoo.inference.natural.coupling import Coupled
from shrinkzoo.inference.natural.guide import Params, weight_factors
from shrinkzoo.inference.optim.stopping import Schedule
from shrinkzoo.models.arrays import Tree

_SQUARE_DECAY = 0.99
_MAX_LOGIT = 30.0
_SITES = ("site_loc", "site_log_scale")
_SITE_ADAM = optax.scale_by_adam(b2=_SQUARE_DECAY)

NEVER = 2**30  # as a step


class Settings(NamedTuple):
    learning_rate: Schedule
    site_rate: Schedule  # of Adam, for the factors of the scales
    momentum: float  # β₁
    root: bool  # whether to take the first kind of step
    units: Tree | None  # u is the posterior sd, from this to `growth` times it; None makes u = 1
    hold_until: float  # ψ keeps its first value until then, so the data speak before it prunes
    refine_from: float  # c comes from the Gauss-Newton diagonal from this step on
    growth: float = 5.0
    every: int = 1  # one step in this many updates more than the means
    first_rate: float = 0.01  # of the moving average c, before it is refined
    curvature_rate: float = 0.005  # and after
    prior_rate: Array | float = 0.05  # of the moving average ψ
    signed: bool = False  # whether an estimate of the curvature can be negative


class State(NamedTuple):
    params: Params
    curvature: Tree
    momentum: Tree
    squares: Tree | None
    sites: optax.OptState


def natural_gradient(settings: Settings, means_only: bool = False) -> _NumPyroOptim:
    def init(params: Params) -> State:
        curvature = optax.tree.sub(params["weight_precision"], params["prior_precision"])
        zeros = optax.tree.zeros_like(curvature)
        sites = _SITE_ADAM.init({name: params[name] for name in _SITES})
        return State(params, curvature, zeros, zeros if settings.root else None, sites)

    def update(step: Array, carried: Params, state: State) -> State:
        momentum = _blend(state.momentum, _direction(carried, state), 1 - settings.momentum)
        squared = jax.tree.map(jnp.square, carried["weight_loc"])
        squares = state.squares and _blend(state.squares, squared, 1 - _SQUARE_DECAY)
        state = state._replace(momentum=momentum, squares=squares)
        state = state._replace(params=state.params | {"weight_loc": _move(settings, step, state)})
        return state if means_only else _update_spread(settings, step, carried, state)

    return _NumPyroOptim(lambda: (init, update, lambda state: state.params))


def _update_spread(settings: Settings, step: Array, carried: Params, state: State) -> State:
    """Everything but the means: c, ψ, the indicators and the factors of the scales."""
    old = state.params
    rate = settings.prior_rate * (step >= settings.hold_until)
    precision = _blend(old["prior_precision"], carried["prior_precision"], rate)
    logit = jax.tree.map(lambda x: x.clip(-_MAX_LOGIT, _MAX_LOGIT), carried["logit"])
    curvature, coupling = _average_curvature(settings, step, carried, state, precision)
    changes, sites = _SITE_ADAM.update({name: carried[name] for name in _SITES}, state.sites)
    params = {
        "weight_precision": optax.tree.add(curvature, precision),
        "prior_precision": precision,
        "logit": _blend(old["logit"], logit, rate),
        "refining": (step + settings.every >= settings.refine_from).astype(old["refining"].dtype),
    }
    params |= optax.tree.add_scale(
        {name: old[name] for name in _SITES}, -settings.site_rate(step), changes
    )
    return state._replace(params=old | params | coupling, curvature=curvature, sites=sites)


def _direction(carried: Params, state: State) -> Tree:
    """g + ψμ. Under a point mass g is moved from the weight's mean to its mean if included."""
    direction = {}
    for name, factor in weight_factors(state.params).items():
        gradient = carried["weight_loc"][name]
        if factor.logit is not None:
            gradient += state.curvature[name] * (factor.loc - factor.mean)
        direction[name] = gradient + state.params["prior_precision"][name] * factor.loc
    return direction


def _move(settings: Settings, step: Array, state: State) -> Tree:
    params = state.params
    moved = {}
    momentum = optax.tree.scale(1 / (1 - settings.momentum ** (step + 1)), state.momentum)
    newton = Coupled(params).solve(momentum) if "coupling" in params else None
    for name, factor in weight_factors(params).items():
        unit = _unit(settings, name, factor.scale)
        if newton:
            change = newton[name]
        elif state.squares:
            root = jnp.sqrt(state.squares[name] / (1 - _SQUARE_DECAY ** (step + 1)))
            root += jnp.finfo(root.dtype).tiny ** 0.3
            change = momentum[name] / (root / unit + params["prior_precision"][name])
        else:
            change = jnp.clip(momentum[name] / params["weight_precision"][name], -unit, unit)
        moved[name] = factor.loc - settings.learning_rate(step) * change
    return moved


def _unit(settings: Settings, name: str, sd: Array) -> Array | float:
    if settings.units is None:
        return 1.0
    # Without a ceiling, long steps widen a weakly held prior, which lengthens the steps.
    least = settings.units[name]
    return least if settings.growth == 1 else jnp.clip(sd, least, settings.growth * least)


def _average_curvature(
    settings: Settings, step: Array, carried: Params, state: State, precision: Tree
) -> tuple[Tree, Params]:
    """c, and the coupling if there is one."""
    # The Gauss-Newton phase soon forgets the estimates before it.
    refined = (step - settings.refine_from) / settings.every
    later = jnp.maximum(1 / (refined + 5), settings.curvature_rate)
    rate = jnp.where(refined > 0, later, settings.first_rate)
    estimate = carried["weight_precision"]
    curvature = _blend(state.curvature, estimate, rate)
    if settings.signed:
        # Shen et al. keep c + ψ positive by this term. Here ψ moves too, so there is a floor.
        gaps = optax.tree.sub(state.curvature, estimate)
        curvature = jax.tree.map(
            lambda c, gap, s, psi: jnp.maximum(c + (rate * gap) ** 2 / (2 * s), -psi / 2),
            *(curvature, gaps, state.params["weight_precision"], precision),
        )
    if "coupling" not in carried:
        return curvature, {}
    return curvature, {"coupling": _blend(state.params["coupling"], carried["coupling"], rate)}


def _blend(old: Tree, new: Tree, rate: Array | float) -> Tree:
    return optax.incremental_update(new, old, rate)
