"""Where every method starts and how long a step is: a quick ridge fit, or a random network."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg

from shrinkzoo.inference.engine.curvature import mean_curvature
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.changes import Carried
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors.base import Prior
from shrinkzoo.runtime.compiling import QUICK_COMPILE

_NEWTON_STEPS = 6
_CURVATURE_SAMPLES = 32
_FIRST_BIAS_SD = 0.2
_USUAL_RANGE = 4.0  # in sds


class Pilot(NamedTuple):
    """Rough values. They change how fast a method runs, never the posterior that it targets."""

    weights: Tree
    sites: Tree  # the likelihood's parameters, and τ
    curvature: Tree  # of the negative log likelihood, per weight or per array
    penalty: Tree  # the ridge precision that was used

    @property
    def sds(self) -> Tree:
        return jax.tree.map(lambda h, psi: (h + psi) ** -0.5, self.curvature, self.penalty)

    @property
    def first_sds(self) -> Tree:
        """The size of a network's random weights."""
        return jax.tree.map(lambda psi: psi**-0.5, self.penalty)


def rough_sites(target: Target) -> Tree:
    """Values of a linear model's global sites from the sizes of the data, with nothing compiled."""
    rows = jax.device_get(target.rows)
    count = max(1, len(target.layout.shrunk))
    size = target.likelihood.predictor_size(rows.response, rows.weights) or 1.0
    input_size = np.sqrt(rows.mean_squares().sum() / count) or 1.0
    scale = size / input_size / (1 if target.point_masses else count**0.5)
    sites = {"noise": size / 2, "scale": scale, "inclusion": 1 / (1 + count)}
    return jax.device_put({name: np.float64(value) for name, value in sites.items()})


def fit_pilot(target: Target, key: Array) -> Pilot:
    fit = _fit if target.model.convex else _start_network
    pilot = fit(replace(target, prior=Prior()), key)  # all priors share the compiled code
    if target.model.start() and not isinstance(target.change, Carried):
        return pilot._replace(
            weights=jax.tree.map(partial(jnp.asarray, dtype=float), target.model.start())
        )
    return pilot


def random_network(target: Target, key: Array) -> Pilot:
    """Random weights, of a size at which each layer passes its inputs on at about unit size."""
    size = target.likelihood.predictor_size(target.rows.response, margin=1e-6)
    if isinstance(target.change, Carried):  # then zero is the earlier posterior's mean
        ones = {name: jnp.ones(shape) for name, shape in target.shapes.items()}
        sites = target.likelihood.guess_parameters(jnp.asarray(size / 2))
        return Pilot(optax.tree.zeros_like(ones), sites, ones, ones)
    sds: dict[str, Any]
    start = target.model.start()
    if start:
        sds = {name: jnp.asarray(x.std() or _FIRST_BIAS_SD, float) for name, x in start.items()}
        return _scattered(target, {name: x.mean() for name, x in start.items()}, sds, size, key)
    sds = dict.fromkeys(target.shapes, _FIRST_BIAS_SD)
    sds |= {name: shape[0] ** -0.5 for name, shape in target.shrunk_shapes.items()}
    output = target.model.layers[-1]
    factors = _input_factors(target) | {output.weight: size, str(output.bias): size}
    sds = {name: jnp.asarray(sd * factors.get(name, 1.0), float) for name, sd in sds.items()}
    return _scattered(target, dict.fromkeys(sds, 0.0), sds, size, key)


def _input_factors(target: Target) -> Tree:
    """On the first layer's weights, to make up for the sizes of its inputs."""
    first = target.model.layers[0]
    inputs = target.rows.inputs.to_dense()
    sizes = jnp.sqrt(target.model.average_by_weight(jnp.mean(inputs**2, 0)))
    if target.model.image:
        return {first.weight: 1 / jnp.where(sizes > 0, sizes, 1)[:, None]}
    # A column that is rarely far from its centre, such as a corner pixel, starts with less say.
    reach = jnp.maximum(sizes, jnp.abs(inputs).max(0) / _USUAL_RANGE)
    return {
        first.weight: 1 / reach[target.layout.shrunk, None],
        "unshrunk": 1 / reach[np.array(target.layout.unshrunk, int), None],
    }


def _scattered(target: Target, means: Any, sds: Tree, size: Any, key: Array) -> Pilot:
    noise = optax.tree.random_like(key, {name: jnp.zeros(x) for name, x in target.shapes.items()})
    penalty = {name: sd**-2 for name, sd in sds.items()}
    typical = jnp.stack([sds[name].mean() for name in target.shrunk_shapes]).mean()
    return Pilot(
        weights={name: means[name] + sd * noise[name] for name, sd in sds.items()},
        sites=target.likelihood.guess_parameters(jnp.asarray(size / 2)) | {"scale": typical},
        curvature=jax.tree.map(lambda psi: 100 * psi, penalty),  # so that q starts out narrow
        penalty=penalty,
    )


_start_network = jax.jit(random_network, compiler_options=QUICK_COMPILE)


@jax.jit
def _fit(target: Target, key: Array) -> Pilot:
    zeros = {name: jnp.zeros(shape) for name, shape in target.shapes.items()}
    origin, unravel = ravel_pytree(zeros)
    total = target.rows.weights.sum()

    def residual_sd(flat: Array) -> Array:
        residuals = target.likelihood.residuals(
            target.predictor(unravel(flat)), target.rows.response
        )
        return jnp.sqrt(jnp.sum(target.rows.weights * residuals**2) / total)

    def curvature_at(flat: Array, noise: Array) -> Array:
        parameters = target.likelihood.guess_parameters(noise)
        keys = jax.random.split(key, _CURVATURE_SAMPLES)
        return ravel_pytree(mean_curvature(target, unravel(flat), parameters, keys))[0] + 1e-100

    # The penalty lets all weights together explain about as much as there is to explain.
    size = jnp.maximum(residual_sd(origin), 1e-100)
    diagonal = curvature_at(origin, size)
    num_weights = target.num_weights
    shares = dict.fromkeys(target.shrunk_shapes, target.population.num_weights)
    shares |= {name: shape[0] for name, shape in target.group_shapes.items()}
    share = ravel_pytree(
        {name: jnp.full(shape, shares.get(name, 0.01)) for name, shape in target.shapes.items()}
    )[0]
    penalty = diagonal * share / jnp.maximum(total, 1.0)
    penalty *= target.likelihood.noise_share(size)
    longest_step = target.likelihood.longest_step

    def newton_step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        flat, noise = state
        parameters = target.likelihood.guess_parameters(noise)

        def loss(flat: Array) -> Array:
            fit = target.log_likelihood(target.predictor(unravel(flat)), parameters)
            return jnp.sum(penalty * flat**2) / 2 - fit

        gradient, hessian = jax.linearize(jax.grad(loss), flat)
        if not target.likelihood.steady_hessian:
            predictor, push = jax.linearize(lambda flat: target.predictor(unravel(flat)), flat)
            bend = target.information(predictor, parameters)
            pull = jax.linear_transpose(push, flat)
            hessian = lambda v: pull(bend * push(v))[0] + penalty * v  # noqa: E731
        change = cg(hessian, gradient, M=lambda v: v / (diagonal + penalty), maxiter=50)[0]
        if longest_step:
            change /= jnp.maximum(1, jnp.abs(push(change)).max() / longest_step)
        flat -= change
        # Residuals tell the noise only when rows far outnumber weights.
        spare = 1 - num_weights / len(target.rows)
        noise = residual_sd(flat) / spare**0.5 if spare > 0.3 else size / 2
        return flat, jnp.maximum(noise, 1e-8 * size)

    steps = _NEWTON_STEPS * (3 if longest_step else 1)
    flat, noise = jax.lax.fori_loop(0, steps, newton_step, (origin, size))
    shrunk = [unravel(penalty)[name] for name in target.shrunk_shapes]
    scale = {"scale": jnp.exp(-jnp.log(ravel_pytree(shrunk)[0]).mean() / 2)} if shrunk else {}
    return Pilot(
        weights=unravel(flat),
        sites=target.likelihood.guess_parameters(noise) | scale,
        curvature=unravel(curvature_at(flat, noise)),
        penalty=unravel(penalty),
    )
