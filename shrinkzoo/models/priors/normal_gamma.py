"""The normal-gamma prior (Griffin & Brown 2010)."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.errors import positive
from shrinkzoo.models.priors.base import GlobalLocalPrior, Shared


@dataclass(frozen=True, kw_only=True)
class NormalGamma(GlobalLocalPrior):
    """α² ~ Gamma(shape, shape), so that θ has the variance τ² and exponential tails.

    Args:
        shape: a smaller one puts more of the mass near zero. At 1 this is the Bayesian lasso.
        scale: fixes the global scale τ.
        global_scale: otherwise τ ~ HalfCauchy(global_scale). The default is 1.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> from numpyro.handlers import seed
        >>> beta = seed(NormalGamma(shape=0.3, scale=2).sample, 0)("beta", 10_000)
        >>> print(f"{beta.std():.0f}")
        2

    References:
        Griffin & Brown (2010), Inference with normal-gamma prior distributions in regression
        problems.
    """

    name = "normal-gamma"
    heavy_tailed = False
    shape: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "shape")

    def local_scale(self, shared: Shared) -> Array:
        # The paper learns the shape too. Here it is fixed, and τ has the prior that the others use.
        return jnp.sqrt(numpyro.sample("local_variance", dist.Gamma(self.shape, self.shape)))
