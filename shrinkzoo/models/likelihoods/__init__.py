"""The law of y given the linear predictor."""

from shrinkzoo.choices import Registry
from shrinkzoo.models.likelihoods.base import Likelihood
from shrinkzoo.models.likelihoods.classes import BernoulliLikelihood, CategoricalLikelihood
from shrinkzoo.models.likelihoods.normal import NormalLikelihood

LIKELIHOODS: Registry[Likelihood] = Registry(
    "likelihood", Likelihood, NormalLikelihood, BernoulliLikelihood, CategoricalLikelihood
)
