"""The Gaussian prior."""

from dataclasses import dataclass

from shrinkzoo.models.priors.base import GlobalPrior


@dataclass(frozen=True, kw_only=True)
class Normal(GlobalPrior):
    """α = 1, so that θ ~ N(0, τ²)."""
