"""The log likelihood of some rows, to second order in their predictor."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from shrinkzoo.inference.engine.sites import at_reals, supports
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.rows import Response
from shrinkzoo.runtime.compiling import QUICK_COMPILE

_LONGEST_STEP = 2.0  # of a parameter of the likelihood, on the real line
# NumPyro's Bernoulli is built from |x| and max(x, 0), so its gradient is wrong at exactly zero.
OFF_ZERO = 1e-100


class Expansion(NamedTuple):
    log_likelihood: Any
    score: Any  # (rows, outputs)
    information: Any  # (rows, outputs, outputs)
    parameters: Any  # the likelihood's learned ones
    log_prior: Any = 0.0  # of those, which keeps them off the ends of their supports


@jax.jit(compiler_options=QUICK_COMPILE)
def _expand(
    likelihood: Likelihood,
    response: Response,
    weights: Array,
    predictor: Array,
    parameters: Tree,
    step_size: float,
) -> tuple[Expansion, Tree]:
    predictor += OFF_ZERO
    values, transforms = supports(likelihood.parameters, parameters)
    reals, unravel = ravel_pytree({name: transforms[name].inv(x) for name, x in values.items()})

    def log_likelihood(predictor: Array, parameters: Tree) -> Array:
        return weights @ likelihood.log_prob(predictor, parameters, response)

    def hierarchy(reals: Array) -> tuple[Tree, Array]:
        parameters, densities = at_reals(likelihood.parameters, unravel(reals))
        return parameters, sum((x.sum() for x in densities.values()), jnp.zeros(()))

    def log_posterior(reals: Array) -> Array:
        parameters, log_prior = hierarchy(reals)
        return log_likelihood(predictor, parameters) + log_prior

    parameters, log_prior = hierarchy(reals)
    value, score = jax.value_and_grad(log_likelihood)(predictor, parameters)
    if predictor.shape[1] == 1:
        by_row = likelihood.information(predictor, parameters, response)
        information = (weights[:, None] * by_row)[..., None]
    else:
        bend = jax.linearize(lambda x: jax.grad(log_likelihood)(x, parameters), predictor)[1]
        along = jax.vmap(lambda axis: bend(jnp.broadcast_to(axis, predictor.shape)), out_axes=2)
        information = -along(jnp.eye(predictor.shape[1]))
    expansion = Expansion(value, score, information, parameters, log_prior)
    if not parameters:
        return expansion, {}
    slope, bend = jax.linearize(jax.grad(log_posterior), reals)
    sizes, axes = jnp.linalg.eigh(-jax.vmap(bend)(jnp.eye(len(reals))))
    slope = slope @ axes
    step = axes @ (slope / jnp.maximum(sizes, jnp.abs(slope) / _LONGEST_STEP + 1e-12))
    return expansion, hierarchy(reals + step_size * step)[0]


def expand(
    likelihood: Likelihood,
    response: Response,
    weights: np.ndarray,
    predictor: np.ndarray,
    parameters: Arrays,
    step_size: float = 1.0,
) -> tuple[Expansion, Arrays]:
    """The expansion, and the parameters after a Newton step. Any left out start at the origin."""
    return jax.device_get(_expand(likelihood, response, weights, predictor, parameters, step_size))
