"""Gamma priors on the precision: one per weight (ARD), or one for all (ridge)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import log
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy.special import gammaln

from shrinkzoo.choices import among
from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.priors.base import (
    Context,
    Factors,
    LocalPrior,
    Prior,
    SdLaw,
    Shared,
    gamma_precision,
)
from shrinkzoo.models.priors.penalties import Penalty, StudentPenalty, gaussian_penalty

VAGUE_SHAPE = 0.1
RULES = ("cross-validation", "evidence", "l-curve", "hyperprior")


@dataclass(frozen=True, kw_only=True)
class GammaPrecision(Prior):
    """α⁻² ~ Gamma(shape, rate) and τ = 1, which is conjugate to the weights."""

    shape: float = 1e-6
    rate: float = 1e-6

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "shape", "rate")

    @property
    def vague(self) -> bool:
        # The marginal is a Student-t with 2·shape degrees of freedom.
        return self.shape < VAGUE_SHAPE

    def update(self, count: Any, squares: Array) -> tuple[dist.Gamma, Array]:
        """q(α⁻²) (thesis Eq. 2.42) and its penalty, given Σ E[θ²] over `count` weights."""
        shape = self.shape + count / 2
        rate = self.rate + squares / 2
        constant = gammaln(self.shape) - self.shape * log(self.rate) - gammaln(shape)
        return dist.Gamma(shape, rate), jnp.sum(shape * jnp.log(rate) + constant)


@dataclass(frozen=True, kw_only=True)
class ARD(LocalPrior, GammaPrecision):
    """Automatic relevance determination: α⁻² ~ Gamma(shape, rate) for each coefficient; τ = 1.

    Args:
        shape: of the Gamma prior of the precision. The default is nearly flat on the log scale.
        rate: of that prior.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> fit = sz.fit(X, y, prior=ARD(), method="cavi")
        >>> print(f"{abs(fit.summary().loc['site', 'mean']):.3f}")  # it has no effect
        0.000

    References:
        Tipping (2001), Sparse Bayesian learning and the relevance vector machine.
    """

    def local_scale(self, shared: Shared) -> Array:
        return numpyro.sample("precision", dist.Gamma(self.shape, self.rate)) ** -0.5

    def factors(self, second_moments: Tree, groups: Mapping[str, Groups]) -> Factors:
        return local_factors(self.update, self.per, second_moments, groups)

    def penalty(self) -> Penalty | None:
        smooth = StudentPenalty(2 * self.shape, self.per)
        return None if self.vague else Penalty((self.rate / self.shape) ** 0.5, smooth)


def local_factors(
    update: Callable[[Any, Array], tuple[dist.Gamma, Array]],
    per: str,
    second_moments: Tree,
    groups: Mapping[str, Groups],
) -> Factors:
    """A Gamma factor for the precision of each weight or unit."""
    sites = {}
    precision = {}
    total = jnp.zeros(())
    for name, moments in second_moments.items():
        factor, penalty = update(*groups[name].pool(moments, per))
        sites[f"{name}.precision"] = factor
        precision[name] = groups[name].expand(factor.mean)
        total += penalty
    return Factors(sites, precision, total)


@dataclass(frozen=True, kw_only=True)
class Ridge(GammaPrecision):
    """Bayesian ridge regression: one α⁻² ~ Gamma(shape, rate) for all coefficients; τ = 1.

    Args:
        shape: of the Gamma prior of the precision. The default is nearly flat on the log scale.
        rate: of that prior.
        precision: fixes α⁻² instead, at a number or by one of the rules "cross-validation",
            "evidence" and "l-curve".

    Examples:
        >>> from numpyro.handlers import seed
        >>> beta = seed(Ridge(precision=4).sample, 0)("beta", 10_000)
        >>> print(f"{beta.std():.1f}")
        0.5

    References:
        MacKay (1992), Bayesian interpolation.
    """

    limits = "A rule for the precision needs the linear model and the normal likelihood."
    heavy_tailed = False
    precision: float | str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.precision, str):
            self.check(among, "precision", known=RULES)
        else:
            self.check(positive, "precision")
        if self.precision == "hyperprior":
            object.__setattr__(self, "precision", None)
        if self.precision and (self.shape, self.rate) != (Ridge.shape, Ridge.rate):
            raise InputError("ridge takes a precision, or its prior's shape and rate; not both.")

    def options(self) -> dict[str, Any]:
        return {"precision": self.precision} if self.precision else super().options()

    @property
    def scale(self) -> float | None:
        """τ, if the precision is fixed."""
        if isinstance(self.precision, str):
            raise InputError(f"{self} needs shrinkzoo.fit and its rows. Give a number instead.")
        return self.precision and self.precision**-0.5

    @property
    def vague(self) -> bool:
        return super().vague and not self.precision

    def shared(self, context: Context) -> Shared:
        if self.scale:
            return {"scale": self.scale}
        return {"precision": numpyro.sample("precision", dist.Gamma(self.shape, self.rate))}

    def local_scale(self, shared: Shared) -> Array:
        return shared.get("precision", 1.0) ** -0.5

    def factors(self, second_moments: Tree, groups: Mapping[str, Groups]) -> Factors | None:
        if self.scale:
            return None
        moments = jnp.concatenate([array.ravel() for array in second_moments.values()])
        factor, penalty = self.update(moments.size, moments.sum())
        return Factors({"precision": factor}, dict.fromkeys(second_moments, factor.mean), penalty)

    def penalty(self) -> Penalty:
        return Penalty(self.scale, gaussian_penalty)  # its one α is a τ by another name

    def common_sd(self) -> SdLaw:
        return self.scale or gamma_precision(self.shape, self.rate)
