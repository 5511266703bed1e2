"""Natural-gradient optimizers (Khan et al. 2018), with the ARD step of Kulička (2022).

They are one update, and differ in their estimate of the curvature, in momentum, and in whether a
step divides by the curvature or by its root. Each is a guide, a loss and an optimizer that work
only together, inside NumPyro's stock `SVI`.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from numpyro import handlers
from numpyro.infer import SVI
from numpyro.infer.svi import SVIState

from shrinkzoo.choices import among
from shrinkzoo.errors import InputError, flag, positive
from shrinkzoo.inference.approx.variational import Approximation, Variational
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.natural.guide import guide, weight_factors
from shrinkzoo.inference.natural.loss import Estimate, GradientOnly, NaturalLoss
from shrinkzoo.inference.natural.optimizer import NEVER, Settings, natural_gradient
from shrinkzoo.inference.natural.own_model import build_svi
from shrinkzoo.inference.natural.transformation import Transformation
from shrinkzoo.inference.optim.optimizer import Inputs
from shrinkzoo.models.joint import Draw, Target, joint
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.models.priors.base import Tree

_FULL_BY_DEFAULT, _MAX_FULL = 100, 1000  # weights
_EVERY = 4  # steps of a network between updates of all but the means


@dataclass(frozen=True, kw_only=True)
class Natural(Variational):
    estimate: ClassVar[Estimate]
    momentum: ClassVar[float] = 0.9
    root: ClassVar[bool] = False

    def default_rate(self, target: Target) -> float:
        if target.model.identified:
            return 0.2
        # Longer steps prune faster. With labels that costs accuracy, and with numbers it does not.
        return 0.1 if not self.root else 0.05 if target.likelihood.labelled else 0.08

    def svi(self, model: Callable[..., Any]) -> SVI:
        """NumPyro's `SVI` for a model of your own, with a mean-field guide. Run it for `steps`."""
        return build_svi(self, model)

    def optax(self, num_rows: float, prior: Any = "ard", mask: Any = None) -> Transformation:
        """This optimizer for a loop of your own, on the mean loss over `num_rows` rows.

        As in Optax, `mask` is a tree of booleans, a prefix of one, or a function that gives one. It
        says which arrays the prior covers: by default all.
        """
        return Transformation(self, PRIORS.resolve(prior), positive("num_rows", num_rows), mask)

    def is_full(self, target: Target) -> bool:
        """Whether q(θ) has a full covariance."""
        return False

    def moments(self, params: Any) -> tuple[Tree, Tree] | None:
        sds = {name: q.scale for name, q in weight_factors(params).items()}
        return None if params["logit"] else (params["weight_loc"], sds)

    def settings(self, inputs: Inputs, batches: Batches) -> Settings:
        rates = self.schedule(inputs, batches), self.decay(0.05, inputs, batches)
        if inputs.target.model.identified:
            first = inputs.first_window
            return Settings(
                *rates, self.momentum, self.root, inputs.pilot.sds, first // 10, first // 4
            )
        every = 1 if self.is_full(inputs.target) else _EVERY
        return Settings(
            *rates,
            self.momentum,
            self.root,
            inputs.pilot.first_sds,
            hold_until=inputs.budget // 5,
            refine_from=inputs.budget // 16,
            growth=1.0,
            every=every,
            first_rate=0.01 * every,
            # A few rows can hold most of the curvature, so its average must span them all.
            curvature_rate=min(0.005 * every, 1 / batches.count),
            # With few rows, quick pruning settles on whichever weights fitted first.
            prior_rate=every * jnp.minimum(inputs.haste * max(0.001, batches.num_rows / 5e4), 0.05),
        )

    def loss(self, target: Target, batches: Batches) -> NaturalLoss:
        return NaturalLoss(self.estimate, 1 / batches.per_epoch, self.num_samples(target, batches))

    def approximation(self, inputs: Inputs, batches: Batches) -> Approximation:
        settings = self.settings(inputs, batches)
        family = partial(guide, inputs.pilot, self.is_full(inputs.target))
        svi = SVI(joint, family, natural_gradient(settings), self.loss(inputs.target, batches))
        return _Gaussian(svi, settings)


@dataclass(frozen=True, kw_only=True)
class Squared(Natural):
    """Squared gradients are a biased curvature, so the Gauss-Newton diagonal soon takes over.

    `corrected=False` gives the published update instead.
    """

    corrected: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(flag, "corrected")

    def default_rate(self, target: Target) -> float:
        return super().default_rate(target) if self.corrected else 0.01

    def settings(self, inputs: Inputs, batches: Batches) -> Settings:
        settings = super().settings(inputs, batches)
        return settings if self.corrected else settings._replace(units=None, refine_from=NEVER)

    def loss(self, target: Target, batches: Batches) -> NaturalLoss:
        loss = super().loss(target, batches)
        return (
            loss
            if self.corrected
            else NaturalLoss(
                loss.estimate, 1 / (batches.num_rows * batches.chunks), loss.mc_samples
            )
        )


@dataclass(frozen=True, kw_only=True)
class Vadam(Squared):
    """Adam on perturbed weights, with a mean-field posterior; under ard this is VADAM-ARD."""

    estimate = Estimate.SQUARED
    root = True


@dataclass(frozen=True, kw_only=True)
class Vprop(Squared):
    """RMSprop on perturbed weights: vadam without momentum."""

    estimate = Estimate.SQUARED
    momentum = 0.0
    root = True


@dataclass(frozen=True, kw_only=True)
class Vogn(Squared):
    """Variational online Gauss-Newton: Newton steps on each row's squared gradient."""

    estimate = Estimate.PER_EXAMPLE


@dataclass(frozen=True, kw_only=True)
class Von(Natural):
    """Variational online Newton, on the Hessian in full or on its diagonal.

    Left out, `hessian` is full for a linear model of up to 100 weights with no point mass. A
    network's Hessian is not positive, so its Gauss-Newton part stands in.
    """

    estimate = Estimate.GAUSS_NEWTON
    hessian: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(among, "hessian", known=("full", "diagonal"))

    def is_full(self, target: Target) -> bool:
        small = target.model.identified and target.num_weights <= _FULL_BY_DEFAULT
        return self.hessian == "full" if self.hessian else small and not target.point_masses

    def validate(self, target: Target) -> None:
        super().validate(target)
        if self.is_full(target) and (target.point_masses or target.num_weights > _MAX_FULL):
            raise InputError(
                f"A full Hessian serves up to {_MAX_FULL:,} weights with no point mass, but there "
                f"are {target.num_weights:,} under {target.prior.name}. Use hessian='diagonal'."
            )


@dataclass(frozen=True, kw_only=True)
class Ivon(Natural):
    """Improved von (Shen et al. 2024): the curvature comes free with the perturbed gradient."""

    estimate = Estimate.REPARAMETERIZED

    def loss(self, target: Target, batches: Batches) -> NaturalLoss:
        loss = super().loss(target, batches)
        # An excluded weight is not perturbed, so its gradient shows no curvature.
        return replace(loss, estimate=Estimate.GAUSS_NEWTON) if target.point_masses else loss

    def settings(self, inputs: Inputs, batches: Batches) -> Settings:
        settings = super().settings(inputs, batches)
        if inputs.target.point_masses:
            return settings
        # Unless draws mirror each other, the estimate carries all of a minibatch's noise.
        mirrored = self.num_samples(inputs.target, batches) % 2 == 0
        rate = 0.005 / (1 if mirrored else batches.per_epoch**0.5)
        return settings._replace(
            refine_from=NEVER,
            every=1,
            first_rate=rate,
            prior_rate=settings.prior_rate / settings.every,
            signed=True,
        )


@dataclass
class _Gaussian(Approximation):
    svi: SVI
    settings: Settings

    def update(self, state: SVIState, batch: Target, last_loss: Array) -> tuple[SVIState, Array]:
        if self.settings.every == 1:
            return self.svi.update(state, batch)
        brief = copy(self.svi)
        brief.optim, brief.loss = natural_gradient(self.settings, means_only=True), GradientOnly()
        return jax.lax.cond(
            state.optim_state[0] % self.settings.every == 0,
            lambda: self.svi.update(state, batch),
            lambda: (brief.update(state, batch)[0], last_loss),
        )

    def model(self, target: Target) -> Draw:
        return joint(target)

    def guide(self, target: Target, params: Any) -> None:
        handlers.substitute(self.svi.guide, params)(target)
