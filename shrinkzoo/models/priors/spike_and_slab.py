"""The spike-and-slab prior."""

from dataclasses import dataclass

import numpyro
import numpyro.distributions as dist

from shrinkzoo.errors import positive
from shrinkzoo.models.priors.base import Context, GlobalLocalPrior, Shared


@dataclass(frozen=True, kw_only=True)
class SpikeAndSlab(GlobalLocalPrior):
    """A coefficient is exactly zero, or else N(0, τ²): α ~ Bernoulli(inclusion).

    The point mass is declared by `point_mass`, and the model draws the indicators.

    Args:
        inclusion: the prior inclusion probability. By default it is learned, under a uniform prior.
        scale: fixes the global scale τ.
        global_scale: otherwise τ ~ HalfCauchy(global_scale). The default is 1.
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> from numpyro.handlers import seed
        >>> beta = seed(SpikeAndSlab(inclusion=0.2).sample, 0)("beta", 10_000)
        >>> print(f"{np.mean(beta == 0):.1f} are zero")
        0.8 are zero

    References:
        Mitchell & Beauchamp (1988), Bayesian variable selection in linear regression.
    """

    name = "spike-and-slab"
    point_mass = True
    heavy_tailed = False
    inclusion: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "inclusion", below=1)

    def shared(self, context: Context) -> Shared:
        inclusion = self.inclusion or numpyro.sample("inclusion", dist.Uniform(0.0, 1.0))
        return super().shared(context) | {"inclusion": inclusion}
