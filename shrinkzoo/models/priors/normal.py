"""The Gaussian prior."""

from dataclasses import dataclass

from shrinkzoo.models.priors.base import GlobalPrior, Penalty, gaussian_penalty


@dataclass(frozen=True, kw_only=True)
class Normal(GlobalPrior):
    """α = 1, so that θ ~ N(0, τ²)."""

    def penalty(self) -> Penalty:
        return Penalty(self.scale, gaussian_penalty)
