"""The horseshoe+ prior (Bhadra et al. 2017)."""

from dataclasses import dataclass

import numpyro
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.models.priors.base import Shared
from shrinkzoo.models.priors.horseshoe import Horseshoe


@dataclass(frozen=True, kw_only=True)
class HorseshoePlus(Horseshoe):
    """α = λ · η, both HalfCauchy(1): a sharper spike and heavier tails than the horseshoe's.

    τ is as for `Horseshoe`.

    Args:
        expected_nonzero: a guess at how many coefficients matter, which sets the prior of τ.
        scale: fixes τ instead.
        global_scale: the median of τ, given directly.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> from numpyro.handlers import seed
        >>> beta = seed(HorseshoePlus(scale=1).sample, 0)("beta", 10_000)
        >>> print(f"{np.mean(np.abs(beta) < 0.1):.1f}")
        0.2

    References:
        Bhadra, Datta, Polson & Willard (2017), The horseshoe+ estimator of ultra-sparse signals.
    """

    name = "horseshoe-plus"

    def local_scale(self, shared: Shared) -> Array:
        return super().local_scale(shared) * numpyro.sample("mixing", dist.HalfCauchy(1.0))
