"""Real-valued y with outliers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy import special

from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.likelihoods.base import Augmented, Observed
from shrinkzoo.models.likelihoods.gamma_variates import sample_gamma
from shrinkzoo.models.likelihoods.normal import NoiseLikelihood
from shrinkzoo.models.priors.base import Tree


@dataclass(frozen=True, kw_only=True)
class StudentTLikelihood(NoiseLikelihood):
    """y ~ StudentT(df, predictor, σ), which outliers hardly move. σ is as for normal."""

    name = "student-t"
    df: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "df")
        if self.df <= 2:
            raise InputError(
                f"df of student-t must be above 2 for y to have an sd, not {self.df:g}."
            )

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.StudentT(self.df, predictor[..., 0], self.noise_sd(parameters))

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        return super().curvature(predictor, parameters) * (self.df + 1) / (self.df + 3)

    def cdf(self, outcome: np.ndarray, mean: np.ndarray, parameters: Any) -> np.ndarray:
        return special.stdtr(self.df, (outcome - mean) / self.noise_sd(parameters))

    def augment(self, key: Array, rows: Observed, parameters: Tree, output: Array) -> Augmented:
        """A scale per row, as (1 + x)^−a ∝ ∫ λ^(a − 1) exp(−λ(1 + x)) dλ."""
        squares = ((rows.outcome - rows.predictor[:, 0]) / self.noise_sd(parameters)) ** 2
        precision = 2 * sample_gamma(key, rows.weights * (self.df + 1) / 2) / (self.df + squares)
        return Augmented(self._per_noise(precision), rows.outcome)
