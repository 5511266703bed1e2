"""The absence of a prior."""

from dataclasses import dataclass

from shrinkzoo.models.priors.base import Prior
from shrinkzoo.models.priors.penalties import Penalty


@dataclass(frozen=True, kw_only=True)
class Flat(Prior):
    """No prior: p(θ) ∝ 1. The data alone must pin down every weight."""

    proper = False
    flat = True

    def penalty(self) -> Penalty:
        return Penalty(1.0)
