"""Labelled y: logistic and softmax regression. Labels arrive as 0, 1, 2, ..."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.errors import InputError
from shrinkzoo.models.likelihoods.base import Augmented, Likelihood, Observed
from shrinkzoo.models.likelihoods.polya_gamma import augment_logistic
from shrinkzoo.models.priors.base import Tree


@dataclass(frozen=True, kw_only=True)
class ClassLikelihood(Likelihood):
    kind = "labels"

    def noise_sd(self, parameters: Tree) -> float:
        return 2.0  # 1/√(p(1 − p)) at even odds

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        probability = self.expectation(predictor)[..., -predictor.shape[-1] :]
        return probability * (1 - probability)


@dataclass(frozen=True, kw_only=True)
class BernoulliLikelihood(ClassLikelihood):
    """Two labels. The predictor is the log odds of the later one."""

    name = "bernoulli"

    def num_outputs(self, num_labels: int) -> int:
        if num_labels != 2:
            raise InputError(
                f"bernoulli needs two distinct values of y, but there are {num_labels}. "
                "Use likelihood='categorical' for labels, or 'normal' for numbers."
            )
        return 1

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.Bernoulli(logits=predictor[..., 0])

    def expectation(self, predictor: Array) -> Array:
        return jax.nn.sigmoid(jnp.concatenate([-predictor, predictor], axis=-1))

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        return (jax.nn.softplus(predictor) - jax.nn.sigmoid(reference) * predictor)[..., 0]

    def augment(self, key: Array, rows: Observed, parameters: Tree, output: Array) -> Augmented:
        successes = rows.weights * rows.outcome
        return augment_logistic(key, rows.predictor[:, 0], successes, rows.weights)


@dataclass(frozen=True, kw_only=True)
class CategoricalLikelihood(ClassLikelihood):
    """Any number of labels: a softmax over one predictor per label."""

    name = "categorical"

    def num_outputs(self, num_labels: int) -> int:
        return num_labels

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.Categorical(logits=predictor)

    def expectation(self, predictor: Array) -> Array:
        return jax.nn.softmax(predictor, axis=-1)

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        return -jnp.sum(self.expectation(reference) * jax.nn.log_softmax(predictor), axis=-1)

    def augment(self, key: Array, rows: Observed, parameters: Tree, output: Array) -> Augmented:
        """One class against the rest, whose predictors are held (Holmes & Held 2006)."""
        others = jnp.arange(rows.predictor.shape[1])[None] != output
        rest = jax.nn.logsumexp(rows.predictor, axis=1, where=others)
        logit, successes = rows.predictor[:, output] - rest, rows.weights * (rows.outcome == output)
        return augment_logistic(key, logit, successes, rows.weights).shifted(rest)
