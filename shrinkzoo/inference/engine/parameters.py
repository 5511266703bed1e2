"""A likelihood's learned parameters as one vector on the real line."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from shrinkzoo.inference.engine.sites import at_reals, supports
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.runtime.compiling import QUICK_COMPILE


def parameters_at(likelihood: Likelihood, reals: Array) -> tuple[Tree, Array]:
    """The likelihood's parameters, and the log prior density of their reals."""
    unravel = _flattened(likelihood, {})[1]
    parameters, densities = at_reals(likelihood.parameters, unravel(reals))
    return parameters, sum((x.sum() for x in densities.values()), jnp.zeros(()))


@jax.jit(compiler_options=QUICK_COMPILE)
def reals_of(likelihood: Likelihood, parameters: Tree) -> Array:
    """Any parameters that are left out are at the origin."""
    return _flattened(likelihood, parameters)[0]


@jax.jit(compiler_options=QUICK_COMPILE)
def expand_prior(likelihood: Likelihood, reals: Array) -> tuple[Tree, Array, Array]:
    """The parameters, and their log prior density's slope and negative Hessian."""
    slope = jax.grad(lambda x: parameters_at(likelihood, x)[1])
    return parameters_at(likelihood, reals)[0], slope(reals), -jax.jacfwd(slope)(reals)


def _flattened(likelihood: Likelihood, known: Tree) -> tuple[Array, Any]:
    values, transforms = supports(likelihood.parameters, known)
    reals, unravel = ravel_pytree({name: transforms[name].inv(x) for name, x in values.items()})
    return reals.astype(float), unravel


parameters_of_draws = jax.jit(jax.vmap(parameters_at, (None, 0)), compiler_options=QUICK_COMPILE)
