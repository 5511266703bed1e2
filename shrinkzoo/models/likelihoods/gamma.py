"""Gamma regression with a log link."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike
from scipy import special

from shrinkzoo.data.checks import as_numbers, refuse
from shrinkzoo.data.design.encoder import locate
from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.likelihoods.base import Columns, Encoding, Fault, Label
from shrinkzoo.models.likelihoods.log_link import (
    LogLinkLikelihood,
    require_log_exposures,
)
from shrinkzoo.models.rows import Response, Rows

_LEAST_SIGNAL = 0.005  # the share of the variance of log y that predictions must span
_LEAST_DISPERSION = 1e-12
_PROJECTION_STEPS = 12  # each gains about a digit


@dataclass(frozen=True, kw_only=True)
class GammaLikelihood(LogLinkLikelihood):
    """A positive outcome, of mean μ = exp(predictor) and variance dispersion · μ².

    y ~ Gamma(shape = 1/dispersion, rate = shape/μ).

    Args:
        dispersion: the squared coefficient of variation, if it is known. By default,
            dispersion ~ Exponential(1).

    Examples:
        >>> likelihood = GammaLikelihood(dispersion=0.5)
        >>> costs = sz.prior_predictive(X, likelihood=likelihood, prior="normal(scale=1)")
        >>> bool(costs.min() > 0)
        True
    """

    name = "gamma"
    ratio = "ratio of means"
    parameter_names = ("dispersion",)
    dispersion: float | None = None

    def __post_init__(self) -> None:
        self.check(positive, "dispersion")

    # The law.

    def parameters(self) -> Tree:
        if self.dispersion is not None:
            return {}
        return {"dispersion": numpyro.sample("dispersion", dist.Exponential(1.0))}

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        shape = self._shape(parameters)
        return dist.Gamma(shape, shape * jnp.exp(-_bounded(predictor[..., 0])))

    def log_prob(self, predictor: Array, parameters: Tree, response: Response) -> Array:
        return self.distribution(predictor, parameters).log_prob(_filled(response["y"]))

    def expectation(self, predictor: Array, parameters: Tree) -> Array:
        return jnp.exp(_bounded(predictor))

    def cdf(self, y: np.ndarray, predictor: np.ndarray, parameters: Arrays) -> np.ndarray:
        shape = self._shape(parameters)
        ratio = np.maximum(y, 0) * np.exp(-_bounded(predictor[..., 0]))
        return special.gammainc(shape, shape * ratio)

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        return jnp.full_like(predictor, self._shape(parameters))

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        excess = _bounded(predictor - reference)[..., 0]
        return self._shape(parameters) * (excess + jnp.expm1(-excess))

    def noise_sd(self, parameters: Tree) -> ArrayLike:
        return self._shape(parameters) ** -0.5

    def carried(self, draws: Arrays) -> Self:
        return replace(self, dispersion=self.dispersion or float(np.median(draws["dispersion"])))

    def widened(self, parameters: Arrays, lost: np.ndarray) -> Arrays:
        """The nearest Gamma in KL divergence, which matches log E y − E log y.

        What goes unexplained multiplies y by a lognormal factor, and so adds half its variance.
        """
        if not parameters:
            return parameters
        dispersion = parameters["dispersion"]
        wanted = _jensen_gap(dispersion) + lost / 2
        for _ in range(_PROJECTION_STEPS):
            dispersion = dispersion * wanted / _jensen_gap(dispersion)
        return {"dispersion": dispersion}

    # Rough values.

    def residuals(self, predictor: Array, response: Response) -> Array:
        """On the log scale, where no outlier swamps the rest."""
        return jnp.log(_filled(response["y"])) - predictor[:, 0]

    def guess_parameters(self, residual_sd: Array) -> Tree:
        """The dispersion d at which d + d², which is about the variance of log y, matches."""
        if self.dispersion is not None:
            return {}
        variance = residual_sd**2
        return {"dispersion": variance / (jnp.sqrt(variance + 0.25) + 0.5)}

    def noise_share(self, size: Array) -> ArrayLike:
        return 1.0 if self.dispersion is None else jnp.minimum(1.0, self.dispersion / size**2)

    # The response.

    def read(self, columns: Columns, labels: list[Label] | None) -> Response:
        y = as_numbers(columns["y"], "y")
        problem = "Under gamma y must be positive, but it has zeros or negative values"
        refuse(y <= 0, columns["y"].index, problem)
        return {"y": y.copy()}

    def stand_in(self, count: int) -> np.ndarray | None:
        return 0.5 + np.arange(count) % 2

    def learn(
        self, rows: Rows, labels: list[Label] | None, centred: bool, standardize: bool
    ) -> tuple[Self, Encoding]:
        require_log_exposures(rows)
        _, variation = locate(_log_rates(rows), rows.weights, centred=True)
        if self.dispersion is None and not variation:
            raise InputError(
                "y is constant, so its dispersion cannot be learned. Check the outcome, or give "
                "the dispersion as in likelihood='gamma(dispersion=1)'."
            )
        return self, Encoding(centre=_log_mean_rate(rows) if centred else 0.0)

    def standardize(self, rows: Rows, encoding: Encoding) -> Rows:
        """The Gamma is a scale family, so the centre and the offset divide y."""
        y = np.exp(_log_rates(rows) - encoding.centre)
        return replace(rows, response={"y": y}, offset=None)

    def log_jacobian(self, rows: Rows, encoding: Encoding) -> np.ndarray:
        return -(encoding.centre + rows.offsets)

    # How good predictions are.

    def null_loss(self, training: Rows, rows: Rows) -> float:
        """That of a Gamma with the training mean and variance."""
        from scipy import stats

        log_mean = _log_mean_rate(training)
        errors = np.expm1(_log_rates(training) - log_mean)
        dispersion = max(np.average(errors**2, weights=training.weights), _LEAST_DISPERSION)
        scale = dispersion * np.exp(log_mean + rows.offsets)
        return -float(stats.gamma.logpdf(rows.response["y"], 1 / dispersion, scale=scale).mean())

    def shows_signal(self, expected: np.ndarray, rows: Rows) -> bool:
        return bool(np.log(expected).var() >= _LEAST_SIGNAL * _log_rates(rows).var())

    def remedy(self, fault: Fault) -> str:
        if fault in ("too much noise", "too little noise") and self.dispersion is not None:
            return "likelihood='gamma', which learns the dispersion"
        remedies: dict[Fault, str] = {
            "right skew": "likelihood='lognormal'",
            "left skew": "likelihood='normal'",
            "heavy tails": "likelihood='student-t' on the log of the outcome",
            "uneven noise": "likelihood='normal' if the noise does not grow with the mean, or else "
            "a separate fit for each group of rows",
        }
        return remedies.get(fault) or super().remedy(fault)

    def _shape(self, parameters: Any) -> Any:
        return 1 / (parameters["dispersion"] if self.dispersion is None else self.dispersion)


def _bounded(predictor: Any) -> Any:
    """So that the square of the mean stays finite, as it would not under heavy-tailed priors."""
    farthest = float(np.log(np.finfo(predictor.dtype).max)) / 2.5
    return predictor.clip(-farthest, farthest)


def _filled(y: Any) -> Array:
    """With ones for the zeros that stand in rows of no weight."""
    return jnp.where(y == 0, 1.0, y)


def _jensen_gap(dispersion: np.ndarray) -> np.ndarray:
    """log E y − E log y. A series takes over where the exact form would cancel."""
    exact = -np.log(dispersion) - special.digamma(1 / dispersion)
    return np.where(dispersion < 1e-4, dispersion / 2 + dispersion**2 / 12, exact)


def _log_rates(rows: Rows) -> np.ndarray:
    """The log of y for an exposure of one."""
    return np.log(rows.response["y"]) - rows.offsets


def _log_mean_rate(rows: Rows) -> float:
    """The maximum-likelihood intercept of a model with no predictors."""
    return float(special.logsumexp(_log_rates(rows), b=rows.weights / rows.weights.sum()))
