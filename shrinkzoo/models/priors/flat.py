"""The absence of a prior."""

from dataclasses import dataclass

from shrinkzoo.models.priors.base import Prior
from shrinkzoo.models.priors.penalties import Penalty


@dataclass(frozen=True, kw_only=True)
class Flat(Prior):
    """No prior: p(θ) ∝ 1. The data alone must identify every coefficient.

    Examples:
        >>> fit = sz.fit(X, y, prior=Flat(), likelihood="normal(noise=1)")  # least squares
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Gelman et al. (2013), Bayesian Data Analysis, third edition, section 14.2.
    """

    limits = (
        "It serves a network only under map, ensemble and mc-dropout. A linear model must have no"
        " exactly collinear predictors, no separated classes, and not the categorical likelihood."
    )
    proper = False
    flat = True

    def penalty(self) -> Penalty:
        return Penalty(1.0)
