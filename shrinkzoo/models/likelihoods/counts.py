"""Counts: Poisson and negative binomial regression."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy import special

from shrinkzoo.data.checks import as_counts
from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.likelihoods.base import Columns, Encoding, Fault, Label
from shrinkzoo.models.likelihoods.law import Augmented, Family
from shrinkzoo.models.likelihoods.log_link import (
    LogLinkLikelihood,
    require_log_exposures,
)
from shrinkzoo.models.likelihoods.polya_gamma import augment_logistic
from shrinkzoo.models.likelihoods.whole_numbers import WholeNumberLikelihood
from shrinkzoo.models.rows import Response, Rows

_FARTHEST = 40.0  # a predictor beyond this, as heavy-tailed priors draw, would overflow
_LARGE_COUNT = 30
_HUGE_COUNT = 10_000
_LARGE_RATE = 2000.0


@dataclass(frozen=True, kw_only=True)
class CountLikelihood(WholeNumberLikelihood, LogLinkLikelihood):
    measure = "counts"
    ratio = "rate ratio"

    def noise_sd(self, parameters: Tree) -> float:
        return 1.0  # 1/√mean at a mean of one

    def expectation(self, predictor: Array, parameters: Tree) -> Array:
        return jnp.exp(_bounded(predictor))

    def read(self, columns: Columns, labels: list[Label] | None) -> Response:
        return {"y": as_counts(columns["y"], "y").copy()}

    def stand_in(self, count: int) -> np.ndarray | None:
        return np.ones(count, int)

    def learn(
        self, rows: Rows, labels: list[Label] | None, centred: bool, standardize: bool
    ) -> tuple[Self, Encoding]:
        if not rows.weights @ rows.response["y"]:
            raise InputError("y is constant: every count is zero.")
        return self, Encoding()

    def baseline(self, rows: Rows) -> float:
        """The log of the mean count for an exposure of one."""
        require_log_exposures(rows)
        return _log_rate(rows)

    def standardize(self, rows: Rows, encoding: Encoding) -> Rows:
        return replace(rows, offset=encoding.baseline + rows.offsets)

    def null_loss(self, training: Rows, rows: Rows) -> float:
        """That of a negative binomial with the training rate and variance."""
        from scipy import stats

        log_rate = _log_rate(training)
        means = np.exp(log_rate + training.offsets)
        excess = training.weights @ ((training.response["y"] - means) ** 2 - means)
        size = 1 / max(excess / (training.weights @ means**2), 1e-6)
        chance = size / (size + np.exp(log_rate + rows.offsets))
        return -float(stats.nbinom.logpmf(rows.response["y"], size, chance).mean())

    def shows_signal(self, expected: np.ndarray, rows: Rows) -> bool:
        return bool(expected.std() >= 0.01 * expected.mean())

    def remedy(self, fault: Fault) -> str:
        if fault == "excess zeros":
            return (
                "two fits: likelihood='bernoulli' for whether a count is positive, and "
                "'negative-binomial' for the positive counts less one"
            )
        if fault == "too little noise":
            return "likelihood='binomial' with trials=, if the counts have an upper limit"
        return self._looser_model

    @property
    def _looser_model(self) -> str:
        return "likelihood='negative-binomial', which learns the dispersion"

    @property
    def _overdispersion_remedy(self) -> str:
        return "Use negative-binomial, with its dispersion learned."


@dataclass(frozen=True, kw_only=True)
class PoissonLikelihood(CountLikelihood):
    """Counts whose variance is their mean: y ~ Poisson(exp(predictor)).

    Examples:
        >>> counts = sz.prior_predictive(X, likelihood=PoissonLikelihood(), prior="normal(scale=1)")
        >>> counts.dtype
        dtype('int64')
    """

    name = "poisson"
    has_family = True

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.Poisson(self.expectation(predictor, parameters)[..., 0])

    def simulate(
        self, key: Array, predictor: Array, parameters: Tree, response: Response
    ) -> Response:
        return response | {
            "y": _sample_poisson(key, self.expectation(predictor, parameters)[..., 0])
        }

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        return self.expectation(predictor, parameters)

    def family(self, parameters: Tree) -> Family:
        """Its log likelihood is that of so many Gumbel events at one residual."""
        return Family("gumbel", direction=1)

    def cdf(self, y: np.ndarray, predictor: np.ndarray, parameters: Arrays) -> np.ndarray:
        mean = np.exp(_bounded(predictor[..., 0]))
        return np.where(y < 0, 0.0, special.pdtr(np.maximum(y, 0), mean))

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        true_mean = self.expectation(reference, parameters)
        return (self.expectation(predictor, parameters) - true_mean * predictor)[..., 0]


@dataclass(frozen=True, kw_only=True)
class NegativeBinomialLikelihood(CountLikelihood):
    """Overdispersed counts, of mean μ = exp(predictor) and variance μ + dispersion · μ².

    Args:
        dispersion: if it is known. By default, dispersion ~ Exponential(1).

    Examples:
        >>> likelihood = NegativeBinomialLikelihood(dispersion=0.5)
        >>> sz.prior_predictive(X, likelihood=likelihood, prior="normal(scale=1)").shape
        (1000, 120)
    """

    name = "negative-binomial"
    parameter_names = ("dispersion",)
    dispersion: float | None = None

    def __post_init__(self) -> None:
        self.check(positive, "dispersion")

    def parameters(self) -> Tree:
        if self.dispersion is not None:
            return {}
        return {"dispersion": numpyro.sample("dispersion", dist.Exponential(1.0))}

    def guess_parameters(self, residual_sd: Array) -> Tree:
        return {"dispersion": jnp.full_like(residual_sd, 0.3)} if self.dispersion is None else {}

    def carried(self, draws: Arrays) -> Self:
        return replace(self, dispersion=self.dispersion or float(np.median(draws["dispersion"])))

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        size = self._size(parameters)
        return dist.NegativeBinomialLogits(size, _bounded(predictor[..., 0]) - jnp.log(size))

    def simulate(
        self, key: Array, predictor: Array, parameters: Tree, response: Response
    ) -> Response:
        gamma_key, poisson_key = jax.random.split(key)
        size = self._size(parameters)
        rates = dist.Gamma(size, size / self.expectation(predictor, parameters)[..., 0])
        return response | {"y": _sample_poisson(poisson_key, rates.sample(gamma_key))}

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        return 1 / (1 / self.expectation(predictor, parameters) + 1 / self._size(parameters))

    def cdf(self, y: np.ndarray, predictor: np.ndarray, parameters: Arrays) -> np.ndarray:
        size = self._size(parameters)
        mean = np.exp(_bounded(predictor[..., 0]))
        below = special.betainc(size, np.maximum(y, 0) + 1, size / (size + mean))
        return np.where(y < 0, 0.0, below)

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        size = self._size(parameters)
        true_mean = self.expectation(reference, parameters)[..., 0]
        logits = predictor[..., 0] - jnp.log(size)
        return size * jax.nn.softplus(logits) + true_mean * jax.nn.softplus(-logits)

    def augment(
        self, key: Array, predictor: Array, parameters: Tree, rows: Rows, output: Array
    ) -> Augmented:
        size = self._size(parameters)
        successes = rows.weights * rows.response["y"]
        trials = rows.weights * (rows.response["y"] + size)
        logit = predictor[:, 0] - jnp.log(size)
        return augment_logistic(key, logit, successes, trials).shifted(jnp.log(size))

    def family(self, parameters: Tree) -> Family:
        return Family("negative-binomial", 1 / self._size(parameters))

    def slow_augmentation(self, rows: Rows, has_free_moves: bool) -> str | None:
        mean = np.average(rows.response["y"], weights=rows.weights)
        return "large counts" if mean > (_HUGE_COUNT if has_free_moves else _LARGE_COUNT) else None

    @property
    def _looser_model(self) -> str:
        if self.dispersion is None:
            return "adding any predictor that is left out, or a separate fit for each group of rows"
        return super()._looser_model

    @property
    def _overdispersion_remedy(self) -> str:
        if self.dispersion is None:
            return "Look for outliers, or for a predictor that is left out."
        return super()._overdispersion_remedy

    def _size(self, parameters: Any) -> Any:
        """The number of failures that ends the count."""
        return 1 / (parameters["dispersion"] if self.dispersion is None else self.dispersion)


def _sample_poisson(key: Array, rate: Array) -> Array:
    """As floats. JAX samples in float32, which distorts the law at large rates.

    There a normal variate with the Cornish-Fisher correction for skew takes over, whose
    distribution function is off by less than 1e-5.
    """
    is_large = rate > _LARGE_RATE
    normal = jax.random.normal(jax.random.fold_in(key, 1), rate.shape, rate.dtype)
    large = jnp.round(rate + jnp.sqrt(rate) * normal + (normal**2 - 1) / 6)
    return jnp.where(is_large, large, jax.random.poisson(key, jnp.where(is_large, 1, rate)))


def _bounded(predictor: Any) -> Any:
    return predictor.clip(-_FARTHEST, _FARTHEST)


def _log_rate(rows: Rows) -> float:
    log_exposure = special.logsumexp(rows.offsets, b=rows.weights)
    return float(np.log(rows.weights @ rows.response["y"]) - log_exposure)
