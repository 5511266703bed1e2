"""Linear regression on log y, with densities and predictions in the units of y."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy import special

from shrinkzoo.data.checks import refuse
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.likelihoods.accelerated import CensoredLogNormal
from shrinkzoo.models.likelihoods.base import (
    Columns,
    Encoding,
    Fault,
    Label,
    Likelihood,
    OutputLayer,
)
from shrinkzoo.models.likelihoods.location import LocationLikelihood
from shrinkzoo.models.likelihoods.log_link import require_log_exposures
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.likelihoods.normal import NormalLikelihood
from shrinkzoo.models.likelihoods.quantiles import gaussian_interval
from shrinkzoo.models.rows import Response, Rows


@dataclass(frozen=True, kw_only=True)
class LogNormalLikelihood(LocationLikelihood):
    """A positive outcome whose log is Gaussian: log y ~ N(predictor, σ²).

    The median of y is exp(predictor), and its mean exp(predictor + σ²/2). With `events`, y is a
    survival time that may be right-censored. Give at most one option, in the units of log y.

    Args:
        noise: σ, if it is known.
        noise_scale: σ ~ HalfNormal(noise_scale). By default this is the sd of log y.
        precision_prior: (shape, rate), for σ⁻² ~ Gamma(shape, rate).

    Examples:
        >>> likelihood = LogNormalLikelihood(noise=1)
        >>> fit = sz.fit(X, np.exp(y), likelihood=likelihood, prior="normal(scale=1)")
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3
    """

    name = "lognormal"
    ratio = "ratio of means"

    def transform(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        return -np.log(y)

    def standardized(self, encoding: Encoding) -> Likelihood:
        """Methods see a normal likelihood of log y, so each that serves that serves this."""
        return NormalLikelihood(**self.options()).standardized(encoding)

    # The response.

    def for_columns(self, names: Collection[str]) -> Likelihood:
        return CensoredLogNormal(**self.options()) if "events" in names else self

    def read(self, columns: Columns, labels: list[Label] | None) -> Response:
        response = super().read(columns, labels)
        problem = "Under lognormal y must be positive, but it has zeros or negative values"
        refuse(response["y"] <= 0, columns["y"].index, problem)
        return response

    def stand_in(self, count: int) -> np.ndarray | None:
        log_y = super().stand_in(count)
        return None if log_y is None else np.exp(log_y)

    def standardize(self, rows: Rows, encoding: Encoding) -> Rows:
        require_log_exposures(rows)
        return super().standardize(rows, encoding)

    # Predictions.

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.LogNormal(predictor[..., 0], self.noise_sd(parameters))

    def expectation(self, predictor: Array, parameters: Tree) -> Array:
        return jnp.exp(predictor[..., 0] + self.noise_sd(parameters) ** 2 / 2)[..., None]

    def cdf(self, y: np.ndarray, predictor: np.ndarray, parameters: Any) -> np.ndarray:
        log_y = np.log(np.maximum(y, np.finfo(float).tiny))
        return special.ndtr((log_y - predictor[..., 0]) / self.noise_sd(parameters))

    def interval(self, mixture: Mixture, mean: np.ndarray, sd: np.ndarray, prob: float) -> Any:
        return np.exp(gaussian_interval(mixture, prob))

    def predictor_name(self, encoding: Encoding) -> str:
        return "the log of the outcome"

    def output_layer(self, parameters: Arrays) -> OutputLayer:
        noise = self.noise or parameters["noise"].item()
        return OutputLayer("Exp", shift=noise**2 / 2)

    @property
    def _remedies(self) -> dict[Fault, str]:
        return super()._remedies | {
            "right skew": "a stronger transform of the outcome than the log",
            "left skew": "likelihood='gamma' or 'normal'",
            "heavy tails": "likelihood='student-t' on the log of the outcome",
            "uneven noise": "likelihood='normal' if the noise does not grow with the mean, or else "
            "a separate fit for each group of rows",
        }
