"""The horseshoe, and its regularized form (Piironen & Vehtari 2017)."""

from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import transforms

from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.priors.base import Context, GlobalLocalPrior, Shared


@dataclass(frozen=True, kw_only=True)
class Horseshoe(GlobalLocalPrior):
    """α ~ HalfCauchy(1): small coefficients are shrunk hard, and large ones hardly at all.

    τ ~ HalfCauchy(p₀/(p − p₀) · σ/√n), for p local scales, n rows and a noise sd σ.

    Args:
        expected_nonzero: p₀, a guess at how many coefficients matter. The default is min(5, p/2).
        scale: fixes τ instead.
        global_scale: the median of τ, given directly.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> fit = sz.fit(X, y, prior=Horseshoe(expected_nonzero=2))
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Carvalho, Polson & Scott (2010), The horseshoe estimator for sparse signals.
        Piironen & Vehtari (2017), Sparsity information and regularization in the horseshoe and
        other shrinkage priors, for the prior of τ.
    """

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
    """A horseshoe whose large coefficients are N(0, c²): α⁻² = λ⁻² + τ²/c², λ ~ HalfCauchy(1).

    c² ~ InverseGamma(slab_df/2, slab_df · slab_scale²/2), and τ is as for `Horseshoe`.

    Args:
        slab_scale: the typical size of a large coefficient.
        slab_df: the degrees of freedom of the slab.
        expected_nonzero: a guess at how many coefficients matter, which sets the prior of τ.
        scale: fixes τ instead.
        global_scale: the median of τ, given directly.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> from numpyro.handlers import seed
        >>> prior = RegularizedHorseshoe(scale=1, slab_scale=1, slab_df=100)
        >>> beta = seed(prior.sample, 0)("beta", 10_000)
        >>> bool(np.abs(beta).max() < 5)  # a horseshoe would reach thousands
        True

    References:
        Piironen & Vehtari (2017), Sparsity information and regularization in the horseshoe and
        other shrinkage priors.
    """

    name = "regularized-horseshoe"
    heavy_tailed = False
    slab_scale: float = 2.0
    slab_df: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "slab_scale", "slab_df")

    def shared(self, context: Context) -> Shared:
        law = dist.InverseGamma(self.slab_df / 2, self.slab_df / 2)
        slab = self.slab_scale * jnp.sqrt(numpyro.sample("slab_variance", law))
        return super().shared(context) | {"slab": slab}

    def kept_as(self, site: str) -> tuple[str, transforms.Transform]:
        if site != "slab_variance":
            return super().kept_as(site)
        steps = [transforms.PowerTransform(0.5), transforms.AffineTransform(0.0, self.slab_scale)]
        return "slab", transforms.ComposeTransform(steps)

    def local_scale(self, shared: Shared) -> Array:
        unbounded = super().local_scale(shared)
        return unbounded / jnp.sqrt(1 + (unbounded * shared["scale"] / shared["slab"]) ** 2)
