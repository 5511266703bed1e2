"""The prior zoo. Each prior is a Gaussian scale mixture, θ | α, τ ~ N(0, α²τ²)."""

import re
from collections.abc import Callable

from shrinkzoo.choices import Registry, canonical
from shrinkzoo.errors import InputError
from shrinkzoo.models.priors.ard import ARD, Ridge
from shrinkzoo.models.priors.base import GlobalLocalPrior, Prior
from shrinkzoo.models.priors.flat import Flat
from shrinkzoo.models.priors.horseshoe import Horseshoe, RegularizedHorseshoe
from shrinkzoo.models.priors.laplace import Laplace
from shrinkzoo.models.priors.normal import Normal
from shrinkzoo.models.priors.normal_jeffreys import NormalJeffreys
from shrinkzoo.models.priors.r2d2 import R2D2
from shrinkzoo.models.priors.spike_and_slab import SpikeAndSlab
from shrinkzoo.models.priors.student_t import StudentT

__all__ = ["PRIORS", "GlobalLocalPrior", "Prior", "register_prior"]

PRIORS: Registry[Prior] = Registry(
    "prior",
    Prior,
    SpikeAndSlab,
    Laplace,
    StudentT,
    Horseshoe,
    RegularizedHorseshoe,
    R2D2,
    ARD,
    Ridge,
    Normal,
    NormalJeffreys,
    Flat,
    spellings={"lasso": "laplace", "gaussian": "normal", "hs": "horseshoe"},
)
_BUILT_IN = frozenset(PRIORS)


def register_prior[T: type[Prior]](name: str) -> Callable[[T], T]:
    """A class decorator that makes a prior of your own available by name.

    Args:
        name: letters, digits and hyphens. It may not be that of a built-in prior.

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
    if canonical(name) in _BUILT_IN:
        raise InputError(f"{name!r} is a built-in prior. Choose another name.")

    def register(prior: T) -> T:
        if not (isinstance(prior, type) and issubclass(prior, Prior)):
            raise InputError(f"{prior!r} is not a subclass of shrinkzoo.models.Prior.")
        prior.name = canonical(name)
        PRIORS.add(prior)
        return prior

    return register
