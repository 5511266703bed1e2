"""The Student-t prior."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.errors import positive
from shrinkzoo.models.priors.base import GlobalLocalPrior, Shared
from shrinkzoo.models.priors.penalties import Penalty, StudentPenalty


@dataclass(frozen=True, kw_only=True)
class StudentT(GlobalLocalPrior):
    """α² ~ InverseGamma(df/2, df/2), so that θ ~ StudentT(df, 0, τ).

    Args:
        df: the degrees of freedom. Fewer give heavier tails.
        scale: fixes the global scale τ.
        global_scale: otherwise τ ~ HalfCauchy(global_scale). The default is 1.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> from numpyro.handlers import seed
        >>> beta = seed(StudentT(df=1, scale=1).sample, 0)("beta", 10_000)  # a Cauchy
        >>> print(f"{np.mean(np.abs(beta) < 1):.1f}")
        0.5

    References:
        Andrews & Mallows (1974), Scale mixtures of normal distributions.
    """

    name = "student-t"
    df: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "df")

    def local_scale(self, shared: Shared) -> Array:
        law = dist.InverseGamma(self.df / 2, self.df / 2)
        return jnp.sqrt(numpyro.sample("local_variance", law))

    def penalty(self) -> Penalty:
        return Penalty(self.scale, StudentPenalty(self.df, self.per))
