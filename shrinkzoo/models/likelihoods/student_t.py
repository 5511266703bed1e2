"""The Student-t likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy import special

from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.likelihoods.base import Fault
from shrinkzoo.models.likelihoods.gamma_variates import sample_gamma
from shrinkzoo.models.likelihoods.law import Augmented, Family
from shrinkzoo.models.likelihoods.location import LocationLikelihood
from shrinkzoo.models.rows import Rows


@dataclass(frozen=True, kw_only=True)
class StudentTLikelihood(LocationLikelihood):
    """Robust regression, which outliers hardly move: y ~ StudentT(df, predictor, σ).

    Args:
        noise: σ, if it is known.
        noise_scale: σ ~ HalfNormal(noise_scale). By default this is the sd of y.
        precision_prior: (shape, rate), for σ⁻² ~ Gamma(shape, rate).
        df: the degrees of freedom, above 2.

    Examples:
        >>> likelihood = StudentTLikelihood(df=3)
        >>> sz.prior_predictive(X, y, likelihood=likelihood, prior="normal", draws=10).shape
        (10, 120)
    """

    name = "student-t"
    resists_outliers = True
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

    def cdf(self, y: np.ndarray, predictor: np.ndarray, parameters: Any) -> np.ndarray:
        return special.stdtr(self.df, (y - predictor[..., 0]) / self.noise_sd(parameters))

    def augment(
        self, key: Array, predictor: Array, parameters: Tree, rows: Rows, output: Array
    ) -> Augmented:
        """A scale per row, as (1 + x)^−a ∝ ∫ λ^(a − 1) exp(−λ(1 + x)) dλ."""
        y = rows.response["y"]
        squares = ((y - predictor[:, 0]) / self.noise_sd(parameters)) ** 2
        precision = 2 * sample_gamma(key, rows.weights * (self.df + 1) / 2) / (self.df + squares)
        return Augmented(self._per_noise(precision), y)

    def family(self, parameters: Tree) -> Family:
        return Family("student-t", self.noise_sd(parameters), self.df)

    @property
    def _remedies(self) -> dict[Fault, str]:
        return super()._remedies | {
            "heavy tails": "fewer degrees of freedom, as in likelihood='student-t(df=2.1)'",
            "light tails": "likelihood='normal'",
        }
