"""The members of the natural-gradient family."""

from dataclasses import dataclass, replace

from shrinkzoo.choices import among
from shrinkzoo.errors import InputError, flag
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.natural.base import Natural
from shrinkzoo.inference.natural.loss import Estimate, NaturalLoss
from shrinkzoo.inference.natural.optimizer import NEVER, Settings
from shrinkzoo.inference.optim.optimizer import OptimizerInputs
from shrinkzoo.models.joint import Target

_FULL_BY_DEFAULT = 100  # weights
_MAX_FULL = 1000  # weights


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

    def settings(self, inputs: OptimizerInputs, batches: Batches) -> Settings:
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
    """Adam on perturbed weights, with a mean-field posterior; under ard this is VADAM-ARD.

    q(θ) = N(μ, 1/(c + ψ)), where ψ is the expected prior precision. The curvature c is a moving
    average of the squared gradient g². A step is g + ψμ, with momentum, over √c + ψ.

    Args:
        steps: how many to take. By default a linear model runs until it has converged.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: a number, which starts a decaying schedule, or an Optax schedule.
        mc_samples: the Monte Carlo draws in each step's gradient.
        members: for a network, how many independent runs to combine as one mixture.
        corrected: whether the Gauss-Newton diagonal soon replaces the squared gradients, which
            are a biased curvature. False gives the published update.

    Examples:
        >>> fit = sz.fit(X, y, prior="horseshoe", method=Vadam())
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Khan et al. (2018), Fast and scalable Bayesian deep learning by weight-perturbation in Adam.
        Kulička (2022), Estimating Sparse Parameterization of Neural Networks, Algorithm 1.
    """

    estimate = Estimate.SQUARED
    root = True


@dataclass(frozen=True, kw_only=True)
class Vprop(Squared):
    """RMSprop on perturbed weights: vadam without momentum.

    q(θ) = N(μ, 1/(c + ψ)), where ψ is the expected prior precision. The curvature c is a moving
    average of the squared gradient g². A step is (g + ψμ)/(√c + ψ).

    Args:
        steps: how many to take. By default a linear model runs until it has converged.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: a number, which starts a decaying schedule, or an Optax schedule.
        mc_samples: the Monte Carlo draws in each step's gradient.
        members: for a network, how many independent runs to combine as one mixture.
        corrected: whether the Gauss-Newton diagonal soon replaces the squared gradients, which
            are a biased curvature. False gives the published update.

    Examples:
        >>> fit = sz.fit(X, y, prior="ard", method=Vprop())
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Khan, Liu, Tangkaratt & Gal (2017), Vprop: variational inference using RMSprop.
    """

    estimate = Estimate.SQUARED
    momentum = 0.0
    root = True


@dataclass(frozen=True, kw_only=True)
class Vogn(Squared):
    """Variational online Gauss-Newton: Newton steps on each row's squared gradient.

    q(θ) = N(μ, 1/(c + ψ)), where ψ is the expected prior precision. The curvature c is a moving
    average of Σᵢgᵢ², over rows i. A step is (g + ψμ)/(c + ψ), with momentum.

    Args:
        steps: how many to take. By default a linear model runs until it has converged.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: a number, which starts a decaying schedule, or an Optax schedule.
        mc_samples: the Monte Carlo draws in each step's gradient.
        members: for a network, how many independent runs to combine as one mixture.
        corrected: whether the Gauss-Newton diagonal soon replaces the squared gradients, which
            are a biased curvature. False gives the published update.

    Examples:
        >>> fit = sz.fit(X, y, prior="ard", method=Vogn())
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Khan et al. (2018), Fast and scalable Bayesian deep learning by weight-perturbation in Adam.
    """

    estimate = Estimate.PER_EXAMPLE


@dataclass(frozen=True, kw_only=True)
class Von(Natural):
    """Variational online Newton, on the Hessian in full or on its diagonal.

    q(θ) = N(μ, (C + ψ)⁻¹), where ψ is the expected prior precision and C a moving average of the
    Hessian. A step is (C + ψ)⁻¹(g + ψμ). A network's Hessian is not positive, so its Gauss-Newton
    part stands in.

    Args:
        hessian: "full" or "diagonal". By default it is full for a linear model of up to 100
            coefficients with no point mass.
        steps: how many to take. By default a linear model runs until it has converged.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: a number, which starts a decaying schedule, or an Optax schedule.
        mc_samples: the Monte Carlo draws in each step's gradient.
        members: for a network, how many independent runs to combine as one mixture.

    Examples:
        >>> fit = sz.fit(X, y, prior="ard", method=Von(hessian="full"))
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Khan et al. (2018), Fast and scalable Bayesian deep learning by weight-perturbation in Adam.
    """

    limits = (
        "spike-and-slab needs the diagonal Hessian, and a full one serves up to 1,000 coefficients."
    )
    estimate = Estimate.GAUSS_NEWTON
    hessian: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(among, "hessian", known=("full", "diagonal"))

    def is_full(self, target: Target) -> bool:
        small = target.model.convex and target.num_weights <= _FULL_BY_DEFAULT
        small &= not any(term.correlated for term in target.layout.group_terms)
        return self.hessian == "full" if self.hessian else small and not target.point_masses

    def validate(self, target: Target) -> None:
        super().validate(target)
        if self.is_full(target) and any(term.correlated for term in target.layout.group_terms):
            raise InputError(
                "A full Hessian does not serve correlated group-level effects. Use "
                "hessian='diagonal', or svi(guide='full-rank')."
            )
        if self.is_full(target) and (target.point_masses or target.num_weights > _MAX_FULL):
            raise InputError(
                f"A full Hessian serves up to {_MAX_FULL:,} weights with no point mass, but there "
                f"are {target.num_weights:,} under {target.prior.name}. Use hessian='diagonal'."
            )


@dataclass(frozen=True, kw_only=True)
class Ivon(Natural):
    """Improved von, whose curvature comes free with the perturbed gradient.

    q(θ) = N(μ, 1/(c + ψ)), where ψ is the expected prior precision. The curvature c is a moving
    average of g·ε/σ, for the gradient g at μ + σε. A step is (g + ψμ)/(c + ψ), with momentum.

    Args:
        steps: how many to take. By default a linear model runs until it has converged.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: a number, which starts a decaying schedule, or an Optax schedule.
        mc_samples: the Monte Carlo draws in each step's gradient.
        members: for a network, how many independent runs to combine as one mixture.

    Examples:
        >>> fit = sz.fit(X, y, prior="ard", method=Ivon())
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Shen et al. (2024), Variational learning is effective for large deep networks.
    """

    estimate = Estimate.REPARAMETERIZED

    def loss(self, target: Target, batches: Batches) -> NaturalLoss:
        loss = super().loss(target, batches)
        # An excluded weight is not perturbed, so its gradient shows no curvature.
        return replace(loss, estimate=Estimate.GAUSS_NEWTON) if target.point_masses else loss

    def settings(self, inputs: OptimizerInputs, batches: Batches) -> Settings:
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
