"""The Gaussian prior."""

from dataclasses import dataclass

import numpy as np

from shrinkzoo.models.priors.base import GlobalPrior, SdLaw
from shrinkzoo.models.priors.penalties import Penalty, gaussian_penalty


@dataclass(frozen=True, kw_only=True)
class Normal(GlobalPrior):
    """α = 1, so that θ ~ N(0, τ²). It shrinks all coefficients alike, and selects none.

    Args:
        scale: fixes the global scale τ.
        global_scale: otherwise τ ~ HalfCauchy(global_scale). The default is 1.

    Examples:
        >>> from numpyro.handlers import seed
        >>> beta = seed(Normal(scale=2).sample, 0)("beta", 10_000)
        >>> print(f"{beta.std():.1f}")
        2.0

    References:
        Lindley & Smith (1972), Bayes estimates for the linear model.
    """

    heavy_tailed = False

    def penalty(self) -> Penalty:
        return Penalty(self.scale, gaussian_penalty)

    def common_sd(self) -> SdLaw:
        median = np.log(self.global_scale or 1.0)
        return self.scale or (lambda x: np.log(2 / np.pi) - np.logaddexp(x - median, median - x))
