"""NumPyro declarations: the priors, models and likelihoods behind the names."""

from importlib import import_module

from shrinkzoo.models import likelihoods
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.likelihoods import *  # noqa: F403
from shrinkzoo.models.linear import Linear
from shrinkzoo.models.networks.cnn import Cnn
from shrinkzoo.models.networks.mil import Mil
from shrinkzoo.models.networks.mlp import Mlp
from shrinkzoo.models.priors import (
    ARD,
    R2D2,
    DirichletLaplace,
    Flat,
    GlobalLocalPrior,
    Horseshoe,
    HorseshoePlus,
    Laplace,
    Normal,
    NormalGamma,
    NormalJeffreys,
    Prior,
    RegularizedHorseshoe,
    Ridge,
    SpikeAndSlab,
    StudentT,
    register_prior,
)
from shrinkzoo.models.priors.base import Context, Factors
from shrinkzoo.runtime import handler_stack

__all__ = [
    "ARD",
    "R2D2",
    "Cnn",
    "Context",
    "DirichletLaplace",
    "Factors",
    "Flat",
    "GlobalLocalPrior",
    "Groups",
    "Horseshoe",
    "HorseshoePlus",
    "Laplace",
    "Linear",
    "Mil",
    "Mlp",
    "Normal",
    "NormalGamma",
    "NormalJeffreys",
    "Prior",
    "RegularizedHorseshoe",
    "Ridge",
    "SpikeAndSlab",
    "StudentT",
    "register_prior",
]
__all__ += likelihoods.__all__

# ArviZ leaves NumPyro half imported until first use. If that use is `import numpyro.distributions`,
# Python runs that package twice and it loses its submodules, on which `numpyro.factor` then fails.
for _name in ("constraints", "distribution", "transforms"):
    _submodule = import_module(f"numpyro.distributions.{_name}")
    setattr(import_module("numpyro.distributions"), _name, _submodule)

handler_stack.give_each_thread_its_own()
