"""The members of the natural-gradient family."""

from dataclasses import dataclass, replace

from shrinkzoo.choices import among
from shrinkzoo.errors import InputError, flag
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.natural.base import Natural
from shrinkzoo.inference.natural.loss import Estimate, NaturalLoss
from shrinkzoo.inference.natural.optimizer import NEVER, Settings
from shrinkzoo.inference.optim.optimizer import Inputs
from shrinkzoo.models.joint import Target

_FULL_BY_DEFAULT, _MAX_FULL = 100, 1000  # weights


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
        small = target.model.convex and target.num_weights <= _FULL_BY_DEFAULT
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
