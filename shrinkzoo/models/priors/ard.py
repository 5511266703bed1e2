"""Gamma priors on the precision: one per weight (ARD), or one for all (ridge)."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import log
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy.special import gammaln

from shrinkzoo.errors import positive
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.priors.base import (
    Context,
    Factors,
    LocalPrior,
    Penalty,
    Prior,
    Shared,
    StudentPenalty,
    Tree,
    gaussian_penalty,
)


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
        return self.shape < 0.1  # the marginal is a Student-t with 2·shape degrees of freedom

    def update(self, count: Any, squares: Array) -> tuple[dist.Gamma, Array]:
        """q(α⁻²) (thesis Eq. 2.42) and its penalty, given Σ E[θ²] over `count` weights."""
        shape, rate = self.shape + count / 2, self.rate + squares / 2
        constant = gammaln(self.shape) - self.shape * log(self.rate) - gammaln(shape)
        return dist.Gamma(shape, rate), jnp.sum(shape * jnp.log(rate) + constant)


@dataclass(frozen=True, kw_only=True)
class ARD(LocalPrior, GammaPrecision):
    """α⁻² ~ Gamma(shape, rate) for each weight: automatic relevance determination."""

    def local_scale(self, shared: Shared) -> Array:
        return numpyro.sample("precision", dist.Gamma(self.shape, self.rate)) ** -0.5

    def factors(self, second_moments: Tree, groups: Mapping[str, Groups]) -> Factors:
        sites, precision, total = {}, {}, jnp.zeros(())
        for name, moments in second_moments.items():
            pooled = (1, moments) if self.per == "weight" else groups[name].pool(moments)
            factor, penalty = self.update(*pooled)
            sites[f"{name}.precision"], precision[name] = factor, groups[name].spread(factor.mean)
            total += penalty
        return Factors(sites, precision, total)

    def penalty(self) -> Penalty | None:
        smooth = StudentPenalty(2 * self.shape, self.per)
        return None if self.vague else Penalty((self.rate / self.shape) ** 0.5, smooth)


@dataclass(frozen=True, kw_only=True)
class Ridge(GammaPrecision):
    """One α⁻² ~ Gamma(shape, rate) for all weights."""

    def shared(self, context: Context) -> Shared:
        return {"precision": numpyro.sample("precision", dist.Gamma(self.shape, self.rate))}

    def local_scale(self, shared: Shared) -> Array:
        return shared["precision"] ** -0.5

    def factors(self, second_moments: Tree, groups: Mapping[str, Groups]) -> Factors:
        moments = jnp.concatenate([array.ravel() for array in second_moments.values()])
        factor, penalty = self.update(moments.size, moments.sum())
        return Factors({"precision": factor}, dict.fromkeys(second_moments, factor.mean), penalty)

    def penalty(self) -> Penalty:
        return Penalty(None, gaussian_penalty)  # its one α is a learned τ by another name
