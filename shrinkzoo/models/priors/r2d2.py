"""The R2-D2 prior (Zhang et al. 2022)."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.errors import positive
from shrinkzoo.models.arrays import Shape, Tree
from shrinkzoo.models.priors.base import Context, LocalPrior, Shared


@dataclass(frozen=True, kw_only=True)
class R2D2(LocalPrior):
    """A Beta prior on R², whose explained variance a Dirichlet shares out among the coefficients.

    τ² = σ² R²/(1 − R²), and α² = φ · Exponential(1) with φ ~ Dirichlet(concentration).

    Args:
        r2_mean: the prior mean of R².
        r2_precision: the sum of the Beta's two shapes. A larger one holds R² nearer its mean.
        concentration: a smaller one gives most of the variance to fewer coefficients.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> from numpyro.handlers import seed
        >>> prior = R2D2(r2_mean=0.5, r2_precision=10_000)  # the signal equals the noise
        >>> beta = seed(prior.sample, 0)("beta", 10_000, noise=1.0)
        >>> print(f"{np.sum(beta**2):.0f}")
        1

    References:
        Zhang, Naughton, Bondell & Reich (2022), Bayesian regression using a prior on the model
        fit: the R2-D2 shrinkage prior.
    """

    heavy_tailed = False
    r2_mean: float = 0.5
    r2_precision: float = 2.0
    concentration: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "r2_mean", below=1)
        self.check(positive, "r2_precision", "concentration")

    def shared(self, context: Context) -> Shared:
        r2 = numpyro.sample("r2", dist.BetaProportion(self.r2_mean, self.r2_precision))
        scale = context.noise * jnp.sqrt(r2 / (1 - r2))
        return {"scale": scale, "r2": r2, "total": self.concentration * context.num_scales}

    def local_scale(self, shared: Shared) -> Array:
        """With the total of the shares at its mean."""
        share = numpyro.sample("share", dist.Gamma(self.concentration, 1.0))
        return jnp.sqrt(numpyro.sample("mixing", dist.Exponential(1.0)) * share / shared["total"])

    def local_scales(self, shapes: Mapping[str, Shape], shared: Shared) -> Tree:
        # Gamma variables over their total are Dirichlet, across any number of weight arrays.
        with numpyro.handlers.trace() as sites:
            untied = super().local_scales(shapes, shared)
        total = sum(sites[f"{name}.share"]["value"].sum() for name in shapes)
        return {name: x * jnp.sqrt(shared["total"] / total) for name, x in untied.items()}
