"""The spike-and-slab prior."""

from dataclasses import dataclass

import numpyro
import numpyro.distributions as dist

from shrinkzoo.errors import positive
from shrinkzoo.models.priors.base import Context, GlobalLocalPrior, Shared


@dataclass(frozen=True, kw_only=True)
class SpikeAndSlab(GlobalLocalPrior):
    """α ~ Bernoulli(inclusion): a weight is exactly zero, or else N(0, τ²).

    Left out, `inclusion` is learned under a uniform prior. `WeightLaw.sample` draws the indicator.
    """

    name = "spike-and-slab"
    point_mass = True
    inclusion: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "inclusion", below=1)

    def shared(self, context: Context) -> Shared:
        inclusion = self.inclusion or numpyro.sample("inclusion", dist.Uniform(0.0, 1.0))
        return super().shared(context) | {"inclusion": inclusion}
