"""The family's update for weights that no `Target` describes."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from shrinkzoo.errors import InputError
from shrinkzoo.inference.natural.guide import Params
from shrinkzoo.inference.natural.loss import Estimate
from shrinkzoo.inference.natural.optimizer import NEVER, Settings
from shrinkzoo.inference.optim.optimizer import MIN_BUDGET
from shrinkzoo.inference.optim.stopping import Schedule
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.matrix import Matrix
from shrinkzoo.models.priors.base import Factors, Prior

FIRST_SD = 0.03
WIDE_PRECISION = 1e-6  # for a weight whose prior is part of the loss
_UNIT = 0.25  # the size of a weight, which is all that can be assumed


class Member(Protocol):
    """What is needed here of a natural-gradient method."""

    name: ClassVar[str]
    estimate: ClassVar[Estimate]
    momentum: ClassVar[float]
    root: ClassVar[bool]

    def options(self) -> dict[str, Any]:
        """Among them steps, batch_size, learning_rate and mc_samples."""


def require_defaults(method: Member, use: str, *unused: str) -> None:
    """Refuse the options that only `fit` can honour."""
    options = method.options()
    plain = type(method)().options() | {"hessian": "diagonal", "members": 1}
    for name in (*unused, "corrected", "hessian", "members"):
        if options.get(name) not in (None, plain.get(name)):
            raise InputError(f"{use}() cannot honour {name}={options[name]!r}. Leave it out.")


def standalone_settings(method: Member, weights: Tree, signed: bool) -> Settings:
    """The rate is level for half of `steps`, and then falls to a hundredth."""
    steps = method.options()["steps"] or MIN_BUDGET
    rate = method.options()["learning_rate"] or 0.1

    def fading(step: Array) -> Array:
        return jnp.clip(2 * (1 - step / steps), 0.01, 1)

    schedule: Schedule = rate if callable(rate) else lambda step: rate * fading(step)
    return Settings(
        schedule,
        fading,
        method.momentum,
        method.root,
        dict.fromkeys(weights, jnp.asarray(_UNIT)),
        hold_until=steps // 5,
        refine_from=NEVER,
        growth=1.0,
        first_rate=min(0.05, 30 / steps),
        prior_rate=min(0.05, 100 / steps),
        signed=signed,
    )


def first_params(weights: Tree, precision: Mapping[str, float]) -> Params:
    return {
        "weight_loc": weights,
        "weight_precision": {name: jnp.full_like(x, FIRST_SD**-2) for name, x in weights.items()},
        "prior_precision": {name: jnp.full_like(x, precision[name]) for name, x in weights.items()},
        "logit": {},
        "site_loc": {},
        "site_log_scale": {},
        "refining": jnp.zeros(()),
    }


def factors_of(prior: Prior, names: list[str], params: Params) -> Factors:
    """The prior's factors for these arrays, with ψ in their own shapes."""
    loc = params["weight_loc"]
    precision = params["weight_precision"]
    moments = {x: Matrix(loc[x].shape).of(loc[x] ** 2 + 1 / precision[x]) for x in names}
    factors = prior.factors(moments, dict.fromkeys(names, Groups()))
    assert factors is not None
    return factors._replace(
        precision={x: Matrix(loc[x].shape).back(factors.precision[x]) for x in names}
    )


def carried(params: Params, gradient: Tree, curvature: Tree, precision: Tree) -> Params:
    """What the optimizer takes in place of a gradient."""
    return jax.tree.map(jnp.zeros_like, params) | {
        "weight_loc": gradient,
        "weight_precision": curvature,
        "prior_precision": params["prior_precision"] | precision,
    }
