"""The Gaussian likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy import special

from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.likelihoods.law import Augmented, Family
from shrinkzoo.models.likelihoods.location import LocationLikelihood
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.likelihoods.quantiles import gaussian_interval
from shrinkzoo.models.rows import Rows

_FEWEST_PROPORTIONS = 10  # rows


@dataclass(frozen=True, kw_only=True)
class NormalLikelihood(LocationLikelihood):
    """A continuous outcome with Gaussian noise: y ~ N(predictor, σ²).

    Give at most one of the options, in the units of y.

    Args:
        noise: σ, if it is known.
        noise_scale: σ ~ HalfNormal(noise_scale). By default this is the sd of y.
        precision_prior: (shape, rate), for σ⁻² ~ Gamma(shape, rate).

    Examples:
        >>> fit = sz.fit(X, y, likelihood=NormalLikelihood(noise=1), prior="normal(scale=1)")
        >>> fit.likelihood
        'normal(noise=1.0)'
    """

    name = "normal"
    gaussian = True
    steady_hessian = True

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.Normal(predictor[..., 0], self.noise_sd(parameters))

    def cdf(self, y: np.ndarray, predictor: np.ndarray, parameters: Any) -> np.ndarray:
        return special.ndtr((y - predictor[..., 0]) / self.noise_sd(parameters))

    def augment(
        self, key: Array, predictor: Array, parameters: Tree, rows: Rows, output: Array
    ) -> Augmented:
        return Augmented(self._per_noise(rows.weights), rows.response["y"])

    def family(self, parameters: Tree) -> Family:
        return Family("normal", self.noise_sd(parameters))

    def interval(self, mixture: Mixture, mean: np.ndarray, sd: np.ndarray, prob: float) -> Any:
        return gaussian_interval(mixture, prob)

    def response_notices(self, rows: Rows) -> list[str]:
        y = rows.response["y"][rows.weights > 0]
        inside = y[(y > 0) & (y < 1)]
        if not (len(y) >= _FEWEST_PROPORTIONS and y.min() >= 0 and y.max() <= 1 and len(inside)):
            return []
        return [
            "y lies between 0 and 1. If it holds proportions, the normal likelihood ignores their "
            "bounds and their denominators. Give the successes as y and their number of trials as "
            "trials= (--trials), for the binomial likelihood."
        ]
