"""The family's loss. Its value is the negative ELBO; its gradient carries what the optimizer needs.

| parameter | what arrives as its gradient |
| --- | --- |
| weight_loc | the gradient of the negative log likelihood and cross terms, at perturbed weights |
| weight_precision, coupling | an estimate of that function's curvature, on and off the diagonal |
| prior_precision | ψ, the prior's expected precision given E[θ²] |
| logit | the best log odds of inclusion |
| site_loc, site_log_scale | the ordinary gradient |
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers

from shrinkzoo.inference.engine.curvature import Pass, curvature_matrix
from shrinkzoo.inference.engine.replicas import in_any_replica
from shrinkzoo.inference.engine.sites import constrain, gaussian_scales
from shrinkzoo.inference.engine.weight_factor import standard_noise
from shrinkzoo.inference.natural.coupling import Coupled
from shrinkzoo.inference.natural.guide import Params, closed_form, weight_factors
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Target


class Estimate(Enum):
    """Of the curvature, with its equation in the thesis."""

    SQUARED = auto()  # the squared minibatch gradient, 2.36
    PER_EXAMPLE = auto()  # 2.34
    REPARAMETERIZED = auto()  # g·ε/σ, 2.33
    GAUSS_NEWTON = auto()  # 2.31


@dataclass(frozen=True)
class NaturalLoss:
    estimate: Estimate  # until the optimizer sets "refining", which asks for Gauss-Newton
    share: float  # turns the squared gradient of the total loss into a curvature
    mc_samples: int
    can_infer_discrete = True  # tells SVI that indicators are taken care of

    def loss(self, key: Array, params: Params, model: Any, guide: Any, target: Target) -> Array:
        fixed = jax.lax.stop_gradient(params)
        value, carried = self._average(partial(self._at_draw, fixed, target), key)
        # Zero, but with `carried` as its gradient.
        return value + carry({name: params[name] for name in carried}, carried)

    def _average(self, at_draw: Any, key: Array) -> tuple[Array, Params]:
        if self.mc_samples == 1:
            return at_draw(key, 1.0)
        # Successive draws of the weights mirror each other, which cancels most of their noise.
        pairs, mirrored = np.divmod(np.arange(self.mc_samples), 2)
        keys = jax.random.split(key, pairs[-1] + 1)[pairs]
        return jax.tree.map(lambda x: x.mean(0), jax.vmap(at_draw)(keys, 1.0 - 2 * mirrored))

    def _at_draw(
        self, params: Params, target: Target, key: Array, sign: Array
    ) -> tuple[Array, Params]:
        weight_key, site_key, curvature_key = jax.random.split(key, 3)
        factors = weight_factors(params)
        shifts = jax.tree.map(lambda shift: sign * shift, _perturb(params, weight_key))
        weights = {name: q.mean + shifts[name] for name, q in factors.items()}
        forward = Pass.through(target, weights)
        noise = standard_noise(site_key, params["site_loc"])

        def objective(predictor: Array, sites: Params) -> tuple[Array, tuple[Params, Tree]]:
            # A draw of the scales and its mirror image share one pass through the model.
            both = jax.vmap(lambda side: _terms(target, params | sites, predictor, noise, side))
            return jax.tree.map(lambda pair: pair.mean(0), both(jnp.array([1.0, -1.0])))

        sites = {name: params[name] for name in ("site_loc", "site_log_scale")}
        differentiate = jax.value_and_grad(objective, argnums=(0, 1), has_aux=True)
        (value, (updates, parameters)), (score, carried) = differentiate(forward.predictor, sites)
        (gradient,) = forward.pull_back(score)
        exact = closed_form(target, params)
        for name, precision in exact.precision.items():
            value -= jnp.sum(jnp.log(factors[name].scale) + 0.5)
            updates["prior_precision"][name] = jnp.broadcast_to(precision, weights[name].shape)
        value = value + exact.penalty
        coupled = updates.pop("coupling_gradient")
        total = gradient | {name: gradient[name] + slope for name, slope in coupled.items()}
        carried = carried | updates | {"weight_loc": total}
        if "coupling" in params:
            matrix = curvature_matrix(target, weights, parameters)
            diagonal = ravel_pytree(weights)[1](matrix.diagonal())
            curvature = {
                "weight_precision": diagonal,
                "coupling": matrix - jnp.diag(matrix.diagonal()),
            }
            return value + Coupled(params).lost_entropy, carried | curvature
        estimates = {
            Estimate.SQUARED: lambda: jax.tree.map(lambda g: self.share * g**2, gradient),
            Estimate.PER_EXAMPLE: lambda: forward.per_example(parameters, curvature_key),
            Estimate.REPARAMETERIZED: lambda: jax.tree.map(
                lambda g, shift, s: g * shift * s, gradient, shifts, params["weight_precision"]
            ),
            Estimate.GAUSS_NEWTON: lambda: forward.gauss_newton(parameters, curvature_key),
        }
        own = estimates[self.estimate]
        refined = estimates[Estimate.GAUSS_NEWTON]
        curvature = jax.lax.cond(in_any_replica(params["refining"] > 0), refined, own)
        return value, carried | {"weight_precision": curvature}


class GradientOnly:
    """For a step that moves only the means. Its value is not the ELBO."""

    can_infer_discrete = True

    def loss(self, key: Array, params: Params, model: Any, guide: Any, target: Target) -> Array:
        fixed = jax.lax.stop_gradient(params)
        shifts = _perturb(fixed, key)
        medians = constrain(target, fixed["site_loc"])
        weights = {name: q.mean + shifts[name] for name, q in weight_factors(fixed).items()}
        parameters = handlers.block(handlers.substitute(target.likelihood.parameters, medians))()
        gradient = jax.grad(lambda x: -target.log_likelihood(target.predictor(x), parameters))
        return carry(params["weight_loc"], gradient(weights))


@jax.custom_vjp
def carry(params: Params, carried: Params) -> Array:
    return jnp.zeros(())


carry.defvjp(lambda params, carried: (jnp.zeros(()), carried), lambda carried, _: (carried, None))


def _perturb(params: Params, key: Array) -> Tree:
    noise = standard_noise(key, params["weight_loc"])
    if "coupling" in params:
        return Coupled(params).colour(noise)
    return {name: q.sd * noise[name] for name, q in weight_factors(params).items()}


def _terms(
    target: Target, params: Params, predictor: Array, noise: Tree, side: Array
) -> tuple[Array, tuple[Params, Tree]]:
    """What a draw of the scales adds to the negative ELBO, and the updates that it suggests."""
    exact = closed_form(target, params)
    factors = weight_factors(params)
    point = {name: side * x for name, x in noise.items()}
    scales, value = gaussian_scales(target, params["site_loc"], params["site_log_scale"], point)
    value -= target.log_likelihood(predictor, scales.parameters)
    laws = {name: law for name, law in scales.laws.items() if name not in exact.precision}
    value += sum(factors[name].divergence(law) for name, law in laws.items())
    precision = {name: law.precision for name, law in laws.items()}
    logit = {name: factors[name].best_logit(laws[name]) for name in params["logit"]}
    means = {name: factors[name].mean for name, law in laws.items() if law.correlated}
    coupling, slope = jax.value_and_grad(
        lambda means: -sum((laws[x].coupling(mean) for x, mean in means.items()), jnp.zeros(()))
    )(means)
    updates = {"prior_precision": precision, "logit": logit, "coupling_gradient": slope}
    return value + coupling, (updates, scales.parameters)
