"""The likelihoods by name. Each owns its response, its law and its predictions."""

from shrinkzoo.choices import Registry
from shrinkzoo.models.likelihoods.accelerated import WeibullLikelihood
from shrinkzoo.models.likelihoods.base import Likelihood
from shrinkzoo.models.likelihoods.binomial import BinomialLikelihood
from shrinkzoo.models.likelihoods.classes import BernoulliLikelihood, CategoricalLikelihood
from shrinkzoo.models.likelihoods.counts import NegativeBinomialLikelihood, PoissonLikelihood
from shrinkzoo.models.likelihoods.cox import CoxLikelihood
from shrinkzoo.models.likelihoods.gamma import GammaLikelihood
from shrinkzoo.models.likelihoods.lognormal import LogNormalLikelihood
from shrinkzoo.models.likelihoods.normal import NormalLikelihood
from shrinkzoo.models.likelihoods.ordinal import OrdinalLikelihood
from shrinkzoo.models.likelihoods.student_t import StudentTLikelihood

__all__ = [  # which `shrinkzoo.models` exports
    "BernoulliLikelihood",
    "BinomialLikelihood",
    "CategoricalLikelihood",
    "CoxLikelihood",
    "GammaLikelihood",
    "LogNormalLikelihood",
    "NegativeBinomialLikelihood",
    "NormalLikelihood",
    "OrdinalLikelihood",
    "PoissonLikelihood",
    "StudentTLikelihood",
    "WeibullLikelihood",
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
    BinomialLikelihood,
    OrdinalLikelihood,
    CoxLikelihood,
    WeibullLikelihood,
    spellings={
        "gaussian": "normal",
        **dict.fromkeys(("t", "student", "robust"), "student-t"),
        **dict.fromkeys(("logistic", "logit", "binary"), "bernoulli"),
        **dict.fromkeys(("cumulative", "ordered", "ordered-logit", "polr"), "ordinal"),
        **dict.fromkeys(("coxph", "survival"), "cox"),
        **dict.fromkeys(("softmax", "multinomial"), "categorical"),
        **dict.fromkeys(("negbinomial", "negbin", "nb", "nbinom", "nbinom2"), "negative-binomial"),
    },
)
