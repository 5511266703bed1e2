"""NumPyro declarations: the priors, models and likelihoods behind the names."""

from shrinkzoo.models.likelihoods import (
    BernoulliLikelihood,
    CategoricalLikelihood,
    NormalLikelihood,
)
from shrinkzoo.models.linear import Linear
from shrinkzoo.models.priors import (
    ARD,
    R2D2,
    Flat,
    GlobalLocalPrior,
    Horseshoe,
    Laplace,
    Normal,
    Prior,
    RegularizedHorseshoe,
    Ridge,
    SpikeAndSlab,
    StudentT,
    register_prior,
)

__all__ = [
    "ARD",
    "R2D2",
    "BernoulliLikelihood",
    "CategoricalLikelihood",
    "Flat",
    "GlobalLocalPrior",
    "Horseshoe",
    "Laplace",
    "Linear",
    "Normal",
    "NormalLikelihood",
    "Prior",
    "RegularizedHorseshoe",
    "Ridge",
    "SpikeAndSlab",
    "StudentT",
    "register_prior",
]
