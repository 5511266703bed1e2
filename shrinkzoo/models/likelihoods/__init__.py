"""The likelihoods by name. Each owns its response, its law and its predictions."""

from shrinkzoo.choices import Registry
from shrinkzoo.models.likelihoods.base import Likelihood
from shrinkzoo.models.likelihoods.classes import BernoulliLikelihood, CategoricalLikelihood
from shrinkzoo.models.likelihoods.counts import NegativeBinomialLikelihood, PoissonLikelihood
from shrinkzoo.models.likelihoods.gamma import GammaLikelihood
from shrinkzoo.models.likelihoods.lognormal import LogNormalLikelihood
from shrinkzoo.models.likelihoods.normal import NormalLikelihood
from shrinkzoo.models.likelihoods.student_t import StudentTLikelihood

__all__ = [  # which `shrinkzoo.models` exports
    "BernoulliLikelihood",
    "CategoricalLikelihood",
    "GammaLikelihood",
    "LogNormalLikelihood",
    "NegativeBinomialLikelihood",
    "NormalLikelihood",
    "PoissonLikelihood",
    "StudentTLikelihood",
]

LIKELIHOODS: Registry[Likelihood] = Registry(
    "likelihood",
    Likelihood,
    NormalLikelihood,
    StudentTLikelihood,
    BernoulliLikelihood,
    CategoricalLikelihood,
    PoissonLikelihood,
    NegativeBinomialLikelihood,
    GammaLikelihood,
    LogNormalLikelihood,
    spellings={
        "gaussian": "normal",
        **dict.fromkeys(("t", "student", "robust"), "student-t"),
        **dict.fromkeys(("logistic", "logit", "binary", "binomial"), "bernoulli"),
        **dict.fromkeys(("softmax", "multinomial"), "categorical"),
        **dict.fromkeys(("negbinomial", "negbin", "nb", "nbinom", "nbinom2"), "negative-binomial"),
    },
)
