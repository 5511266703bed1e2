"""What a fit remembers besides its draws."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkzoo.data.encoding import Features, Outcome
from shrinkzoo.inference.base import Run
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.linear import Linear


@dataclass(frozen=True)
class Setup:
    """Which posterior was asked for. The prior is only described: a fit opens without its code."""

    model: Linear
    likelihood: Likelihood  # resolved, in the units of y
    prior: str  # resolved
    features: Features
    outcome: Outcome
    unshrunk: list[str]
    wide_scales: list[float]  # the prior sds of the unshrunk columns, standardized
    fixed_scale: float  # τ, unless it is among the draws
    point_mass: bool
    likelihood_weight: float
    fingerprint: str
    notices: list[str]
    caveats: list[str]  # reasons to distrust any fit of this posterior


@dataclass(frozen=True)
class Provenance:
    """How the posterior was found."""

    method: str
    seed: int
    device: str
    seconds: float
    run: Run


class Training(NamedTuple):
    """The rows that were fitted, which LOO and the report need."""

    inputs: np.ndarray  # encoded
    y: np.ndarray  # in the user's units, or each label's position
    weights: np.ndarray
