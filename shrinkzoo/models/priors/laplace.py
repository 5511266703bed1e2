"""The Laplace prior, or Bayesian lasso."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.models.priors.base import GlobalLocalPrior, Shared
from shrinkzoo.models.priors.penalties import Penalty


@dataclass(frozen=True, kw_only=True)
class Laplace(GlobalLocalPrior):
    """The Bayesian lasso: α² ~ Exponential with mean 2, so that θ ~ Laplace(0, τ).

    Args:
        scale: fixes the global scale τ.
        global_scale: otherwise τ ~ HalfCauchy(global_scale). The default is 1.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> from numpyro.handlers import seed
        >>> beta = seed(Laplace(scale=0.5).sample, 0)("beta", 10_000)
        >>> print(f"{np.abs(beta).mean():.1f}")
        0.5

    References:
        Park & Casella (2008), The Bayesian lasso.
    """

    heavy_tailed = False

    def local_scale(self, shared: Shared) -> Array:
        # The thesis' "Exp(2)" in Eq. 1.14 gives the mean, not the rate.
        return jnp.sqrt(numpyro.sample("local_variance", dist.Exponential(rate=0.5)))

    def penalty(self) -> Penalty | None:
        # Weights that share a scale have a joint density with a pole at zero.
        return Penalty(self.scale, kink=1.0) if self.per == "weight" else None
