"""The Dirichlet-Laplace prior (Bhattacharya et al. 2015)."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.errors import positive
from shrinkzoo.models.priors.base import Context, LocalPrior, Shared


@dataclass(frozen=True, kw_only=True)
class DirichletLaplace(LocalPrior):
    """θ ~ Laplace(0, ψτ), where a Dirichlet shares out the total of the scales ψ.

    α = ψ · √v, with ψ ~ Gamma(concentration, 1/2) and v ~ Exponential with mean 2.

    Args:
        concentration: a smaller one gives most of the total to fewer coefficients, and shrinks
            the total too.
        scale: τ, which is always fixed. The default is 1.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> from numpyro.handlers import seed
        >>> beta = seed(DirichletLaplace(concentration=1).sample, 0)("beta", 10_000)
        >>> print(f"{np.abs(beta).mean():.0f}")
        2

    References:
        Bhattacharya, Pati, Pillai & Dunson (2015), Dirichlet-Laplace priors for optimal shrinkage.
    """

    name = "dirichlet-laplace"
    heavy_tailed = False
    concentration: float = 0.5
    scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "concentration", "scale")

    def shared(self, context: Context) -> Shared:
        return {"scale": self.scale or 1.0}

    def local_scale(self, shared: Shared) -> Array:
        # The paper multiplies Dirichlet(a) shares by a Gamma(pa, 1/2) total. Those p products are
        # independent Gamma(a, 1/2) variables, so the scales need no tie.
        share = numpyro.sample("share", dist.Gamma(self.concentration, 0.5))
        return share * jnp.sqrt(numpyro.sample("mixing", dist.Exponential(rate=0.5)))
