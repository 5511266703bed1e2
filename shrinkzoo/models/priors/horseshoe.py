"""The horseshoe, and its regularized form (Piironen & Vehtari 2017)."""

from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.priors.base import Context, GlobalLocalPrior, Shared


@dataclass(frozen=True, kw_only=True)
class Horseshoe(GlobalLocalPrior):
    """α ~ HalfCauchy(1). A learned τ has median p₀/(p − p₀) · σ/√n, p₀ = `expected_nonzero`."""

    expected_nonzero: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "expected_nonzero")
        if self.expected_nonzero and (self.scale or self.global_scale):
            raise InputError(f"{self.name} takes one of expected_nonzero, scale and global_scale.")

    def resolve(self, num_scales: int) -> Self:
        if self.scale or self.global_scale or not num_scales:
            return self
        expected = self.expected_nonzero or min(5.0, num_scales / 2)
        if expected >= num_scales:
            raise InputError(
                f"expected_nonzero is {expected:g}, but must be less than the {num_scales} "
                "weights that are shrunk."
            )
        return replace(self, expected_nonzero=expected)

    def scale_guess(self, context: Context) -> ArrayLike:
        if self.expected_nonzero is None:
            return super().scale_guess(context)
        odds = self.expected_nonzero / (context.num_scales - self.expected_nonzero)
        return odds * context.noise / jnp.sqrt(context.num_rows)

    def local_scale(self, shared: Shared) -> Array:
        return numpyro.sample("local_scale", dist.HalfCauchy(1.0))


@dataclass(frozen=True, kw_only=True)
class RegularizedHorseshoe(Horseshoe):
    """α⁻² = λ⁻² + τ²/c² with λ ~ HalfCauchy(1): a horseshoe whose large weights are N(0, c²).

    c² ~ InverseGamma(slab_df/2, slab_df · slab_scale²/2).
    """

    name = "regularized-horseshoe"
    slab_scale: float = 2.0
    slab_df: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "slab_scale", "slab_df")

    def shared(self, context: Context) -> Shared:
        law = dist.InverseGamma(self.slab_df / 2, self.slab_df / 2)
        slab = self.slab_scale * jnp.sqrt(numpyro.sample("slab_variance", law))
        return super().shared(context) | {"slab": slab}

    def local_scale(self, shared: Shared) -> Array:
        unbounded = super().local_scale(shared)
        return unbounded / jnp.sqrt(1 + (unbounded * shared["scale"] / shared["slab"]) ** 2)
