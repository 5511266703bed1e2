"""A quick ridge fit that tells every method where to start and how long a step is."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg

from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors.base import Prior, Tree

_NEWTON_STEPS = 6
_CURVATURE_SAMPLES = 32


class Pilot(NamedTuple):
    """Rough values. They change how fast a method runs, never the posterior that it targets."""

    weights: Tree
    sites: Tree  # the likelihood's parameters, and τ
    curvature: Tree  # of the negative log likelihood, per weight
    penalty: Tree  # the ridge precision that was used

    @property
    def sds(self) -> Tree:
        return jax.tree.map(lambda h, psi: (h + psi) ** -0.5, self.curvature, self.penalty)


def sample_curvature(target: Target, weights: Tree, parameters: Tree, key: Array) -> Tree:
    """An unbiased estimate of the Gauss-Newton diagonal: the squared gradient for simulated y.

    Unlike the squared gradient for the real y, this is not inflated by a poor fit or by
    correlated columns, and its relative noise is about √2 at any batch size.
    """
    predictor, pull_back = jax.vjp(target.predictor, weights)
    outcome = target.likelihood.distribution(predictor, parameters).sample(key)
    simulated = replace(target, outcome=outcome, row_weights=jnp.sqrt(target.row_weights))
    (gradient,) = pull_back(jax.grad(simulated.log_likelihood)(predictor, parameters))
    return jax.tree.map(jnp.square, gradient)


def fit_pilot(target: Target, key: Array) -> Pilot:
    return _fit(replace(target, prior=Prior()), key)  # all priors share the compiled code


@jax.jit
def _fit(target: Target, key: Array) -> Pilot:
    zeros = {name: jnp.zeros(shape) for name, shape in target.shapes.items()}
    origin, unravel = ravel_pytree(zeros)
    total = target.row_weights.sum()

    def residual_sd(flat: Array) -> Array:
        residuals = target.outcome - target.predictor(unravel(flat))[:, 0]
        return jnp.sqrt(jnp.sum(target.row_weights * residuals**2) / total)

    def curvature_at(flat: Array, noise: Array) -> Array:
        parameters = target.likelihood.guess_parameters(noise)
        samples = jax.lax.map(
            lambda key: ravel_pytree(sample_curvature(target, unravel(flat), parameters, key))[0],
            jax.random.split(key, _CURVATURE_SAMPLES),
        )
        return samples.mean(0) + 1e-100

    # The penalty lets all weights together explain about as much as there is to explain.
    size = jnp.maximum(residual_sd(origin), 1e-100)
    diagonal = curvature_at(origin, size)
    num_weights = target.num_weights
    share = ravel_pytree(
        {
            name: jnp.full(shape, num_weights if name in target.shrunk_shapes else 0.01)
            for name, shape in target.shapes.items()
        }
    )[0]
    penalty = diagonal * share / jnp.maximum(total, 1.0)
    if not target.likelihood.labelled:
        noise_sd = target.likelihood.noise_sd(target.likelihood.guess_parameters(size))
        penalty *= jnp.minimum(1.0, (noise_sd / size) ** 2)

    def newton_step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        flat, noise = state
        parameters = target.likelihood.guess_parameters(noise)

        def loss(flat: Array) -> Array:
            fit = target.log_likelihood(target.predictor(unravel(flat)), parameters)
            return jnp.sum(penalty * flat**2) / 2 - fit

        gradient, hessian = jax.linearize(jax.grad(loss), flat)
        flat -= cg(hessian, gradient, M=lambda v: v / (diagonal + penalty), maxiter=50)[0]
        # Residuals tell the noise only when rows far outnumber weights.
        spare = 1 - num_weights / len(target.outcome)
        noise = residual_sd(flat) / spare**0.5 if spare > 0.3 else size / 2
        return flat, jnp.maximum(noise, 1e-8 * size)

    flat, noise = jax.lax.fori_loop(0, _NEWTON_STEPS, newton_step, (origin, size))
    shrunk = [unravel(penalty)[name] for name in target.shrunk_shapes]
    scale = {"scale": jnp.exp(-jnp.log(ravel_pytree(shrunk)[0]).mean() / 2)} if shrunk else {}
    return Pilot(
        weights=unravel(flat),
        sites=target.likelihood.guess_parameters(noise) | scale,
        curvature=unravel(curvature_at(flat, noise)),
        penalty=unravel(penalty),
    )
