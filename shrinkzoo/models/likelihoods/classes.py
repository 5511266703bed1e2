"""Labelled y: logistic and softmax regression. Labels arrive as 0, 1, 2, ..."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.errors import InputError
from shrinkzoo.models.likelihoods.base import Likelihood
from shrinkzoo.models.priors.base import Tree


@dataclass(frozen=True, kw_only=True)
class ClassLikelihood(Likelihood):
    labelled = True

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
