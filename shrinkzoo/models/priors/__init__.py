"""The prior zoo. Each prior is a Gaussian scale mixture, θ | α, τ ~ N(0, α²τ²)."""

import re
from collections.abc import Callable

from shrinkzoo.choices import Registry, canonical
from shrinkzoo.errors import InputError
from shrinkzoo.models.priors.ard import ARD, Ridge
from shrinkzoo.models.priors.base import GlobalLocalPrior, Prior
from shrinkzoo.models.priors.dirichlet_laplace import DirichletLaplace
from shrinkzoo.models.priors.flat import Flat
from shrinkzoo.models.priors.horseshoe import Horseshoe, RegularizedHorseshoe
from shrinkzoo.models.priors.horseshoe_plus import HorseshoePlus
from shrinkzoo.models.priors.laplace import Laplace
from shrinkzoo.models.priors.normal import Normal
from shrinkzoo.models.priors.normal_gamma import NormalGamma
from shrinkzoo.models.priors.normal_jeffreys import NormalJeffreys
from shrinkzoo.models.priors.r2d2 import R2D2
from shrinkzoo.models.priors.spike_and_slab import SpikeAndSlab
from shrinkzoo.models.priors.student_t import StudentT

__all__ = [
    "BUILT_IN_PRIORS",
    "PRIORS",
    "RESERVED_NAMES",
    "GlobalLocalPrior",
    "Prior",
    "register_prior",
]

BUILT_IN_PRIORS: Registry[Prior] = Registry(
    "prior",
    Prior,
    SpikeAndSlab,
    Laplace,
    StudentT,
    Horseshoe,
    RegularizedHorseshoe,
    HorseshoePlus,
    NormalGamma,
    DirichletLaplace,
    R2D2,
    ARD,
    Ridge,
    Normal,
    NormalJeffreys,
    Flat,
)
# With a user's own, which replace any built-in prior of the same name.
PRIORS: Registry[Prior] = Registry(
    "prior",
    Prior,
    *BUILT_IN_PRIORS.values(),
    spellings={"lasso": "laplace", "gaussian": "normal", "hs": "horseshoe"},
)
# Those of the first release. Never add one: users may have registered any other name since.
RESERVED_NAMES = frozenset(
    {
        "spike-and-slab",
        "laplace",
        "student-t",
        "horseshoe",
        "regularized-horseshoe",
        "r2d2",
        "ard",
        "ridge",
        "normal",
        "normal-jeffreys",
        "flat",
    }
)


def register_prior[T: type[Prior]](name: str) -> Callable[[T], T]:
    """A class decorator that makes a prior of your own available by name.

    Args:
        name: letters, digits and hyphens. The names of the first release's built-in priors are
            reserved. Yours replaces any later built-in prior of its name, such as normal-gamma.

    Examples:
        >>> @register_prior("tight")
        ... class Tight(Prior):
        ...     def shared(self, context):
        ...         return {"scale": 0.1}
        >>> sz.prior_predictive(X, prior="tight").shape
        (1000, 120)
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name):
        raise InputError(f"Name the prior, as in @register_prior('my-prior'); got {name!r}.")
    if canonical(name) in RESERVED_NAMES:
        raise InputError(f"{name!r} is a built-in prior. Choose another name.")

    def register(prior: T) -> T:
        if not (isinstance(prior, type) and issubclass(prior, Prior)):
            raise InputError(f"{prior!r} is not a subclass of shrinkzoo.models.Prior.")
        prior.name = canonical(name)
        PRIORS.add(prior)
        return prior

    return register
