"""Counts, whose mean is exp(predictor)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy import special

from shrinkzoo.errors import positive
from shrinkzoo.models.likelihoods.base import Augmented, Likelihood, Observed
from shrinkzoo.models.likelihoods.polya_gamma import augment_logistic
from shrinkzoo.models.priors.base import Tree

_FARTHEST = 40.0  # a predictor beyond this, as heavy-tailed priors draw, would overflow


@dataclass(frozen=True, kw_only=True)
class CountLikelihood(Likelihood):
    kind = "counts"

    def noise_sd(self, parameters: Tree) -> float:
        return 1.0  # 1/√mean at a mean of one

    def expectation(self, predictor: Array) -> Array:
        return jnp.exp(predictor.clip(-_FARTHEST, _FARTHEST))


@dataclass(frozen=True, kw_only=True)
class PoissonLikelihood(CountLikelihood):
    """Counts whose variance is their mean. The predictor is the log of that mean."""

    name = "poisson"
    augmentable = False

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.Poisson(self.expectation(predictor)[..., 0])

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        return self.expectation(predictor)

    def cdf(self, outcome: np.ndarray, mean: np.ndarray, parameters: Any) -> np.ndarray:
        return np.where(outcome < 0, 0.0, special.pdtr(np.maximum(outcome, 0), mean))

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        return (self.expectation(predictor) - self.expectation(reference) * predictor)[..., 0]


@dataclass(frozen=True, kw_only=True)
class NegativeBinomialLikelihood(CountLikelihood):
    """Counts of variance mean + dispersion · mean². Left out, dispersion ~ Exponential(1)."""

    name = "negative-binomial"
    dispersion: float | None = None

    def __post_init__(self) -> None:
        self.check(positive, "dispersion")

    def carried(self, draws: Any) -> Self:
        return replace(self, dispersion=self.dispersion or float(np.median(draws["dispersion"])))

    def parameters(self) -> Tree:
        if self.dispersion is not None:
            return {}
        return {"dispersion": numpyro.sample("dispersion", dist.Exponential(1.0))}

    def guess_parameters(self, residual_sd: Array) -> Tree:
        return {"dispersion": jnp.full_like(residual_sd, 0.3)} if self.dispersion is None else {}

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        size = self._size(parameters)
        logits = predictor[..., 0].clip(-_FARTHEST, _FARTHEST) - jnp.log(size)
        return dist.NegativeBinomialLogits(size, logits)

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        return 1 / (1 / self.expectation(predictor) + 1 / self._size(parameters))

    def cdf(self, outcome: np.ndarray, mean: np.ndarray, parameters: Any) -> np.ndarray:
        size = self._size(parameters)
        below = special.betainc(size, np.maximum(outcome, 0) + 1, size / (size + mean))
        return np.where(outcome < 0, 0.0, below)

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        size, mean = self._size(parameters), self.expectation(reference)[..., 0]
        logits = predictor[..., 0] - jnp.log(size)
        return size * jax.nn.softplus(logits) + mean * jax.nn.softplus(-logits)

    def augment(self, key: Array, rows: Observed, parameters: Tree, output: Array) -> Augmented:
        size = self._size(parameters)
        successes, trials = rows.weights * rows.outcome, rows.weights * (rows.outcome + size)
        logit = rows.predictor[:, 0] - jnp.log(size)
        return augment_logistic(key, logit, successes, trials).shifted(jnp.log(size))

    def _size(self, parameters: Any) -> Any:
        """The number of failures that ends the count."""
        return 1 / (parameters["dispersion"] if self.dispersion is None else self.dispersion)
