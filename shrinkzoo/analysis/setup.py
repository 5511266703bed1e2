"""What a fit remembers besides its draws."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from shrinkzoo.analysis.predict.predictive import Shifted
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.outcome import Outcome
from shrinkzoo.inference.base import Run
from shrinkzoo.models.bags import Inputs, instances_of
from shrinkzoo.models.base import Layout, Model
from shrinkzoo.models.likelihoods import Likelihood


@dataclass(frozen=True)
class Setup:
    """Which posterior was asked for. The prior is only described: a fit opens without its code."""

    model: Model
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
    confidence: float = 1.0  # the factor by which a tempered network's log odds were drawn back
    bag_column: str | None = None  # the name of the column of bag ids, if it had one
    offset_column: str | None = None  # that which --offset named; a Series keeps its name under log
    size: float = 1.0  # of the encoded y, which the wide priors follow
    baseline: float = 0.0  # the log of the mean count, at which the intercept's prior is centred
    reading: dict[str, Any] | None = None  # what a command assumes of later files, as of the first
    standardize: bool = True
    streamed: int = 0  # the rows on disk, of which the training rows are a weighted sample
    updates: int = 0  # how often it has learned from more rows
    unseen: list[str] = field(default_factory=list)  # columns in which those had new values

    @property
    def layout(self) -> Layout:
        names, outputs = (
            self.features.names,
            self.likelihood.num_outputs(len(self.outcome.labels or ())),
        )
        return Layout(len(names), outputs, tuple(map(names.index, self.unshrunk)))


@dataclass(frozen=True)
class Pruning:
    rule: str
    num_parameters: int
    checks: dict[str, Any]  # the diagnostics of the fit before it was pruned


@dataclass(frozen=True)
class Provenance:
    """How the posterior was found."""

    method: str
    seed: int
    device: str
    seconds: float
    run: Run
    pruning: Pruning | None = None
    version: str | None = None  # of shrinkzoo


class Training(NamedTuple):
    """The rows or bags that were fitted, which LOO and the report need."""

    inputs: Inputs  # encoded
    y: np.ndarray  # in the user's units, or each label's position
    weights: np.ndarray
    bags: np.ndarray | None = None  # their ids, as text
    offset: np.ndarray | None = None  # in the units of the predictor

    @property
    def rows(self) -> Inputs:
        """What a prediction for them takes."""
        return Shifted.of(self.inputs, self.offset)

    @property
    def has_empty_bags(self) -> bool:
        return self.bags is not None and bool(np.any((self.inputs.sizes == 0) * self.weights))

    @property
    def mean_squares(self) -> np.ndarray:
        """Of each input: 1 if they were standardized."""
        weights = self.weights if self.bags is None else self.weights[self.inputs.bag]
        return np.average(instances_of(self.inputs) ** 2, axis=0, weights=weights)

    def spread(self, most: int) -> np.ndarray:
        """Up to `most` evenly spaced rows of those that count."""
        rows = np.flatnonzero(self.weights)
        return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]
