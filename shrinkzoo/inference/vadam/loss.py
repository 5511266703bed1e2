"""VADAM's loss. Its value is the negative ELBO; its gradient carries what the optimizer needs.

| parameter | what arrives as its gradient |
| --- | --- |
| weight_loc | the gradient of the negative log likelihood at perturbed weights |
| weight_precision | an estimate of that function's curvature |
| prior_precision | ψ, the prior's expected precision given E[θ²] |
| logit | the best log odds of inclusion |
| site_loc, site_log_scale | the ordinary gradient |
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from shrinkzoo.inference.pilot import sample_curvature
from shrinkzoo.inference.sites import scales_at, starting_sites
from shrinkzoo.inference.vadam.guide import Params, closed_form, weight_factors
from shrinkzoo.models.joint import Scales, Target
from shrinkzoo.models.priors.base import Tree


@dataclass(frozen=True)
class VadamLoss:
    share: float  # turns the squared gradient of the total loss into a curvature
    mc_samples: int
    can_infer_discrete = True  # tells SVI that indicators are taken care of

    def loss(self, key: Array, params: Params, model: Any, guide: Any, target: Target) -> Array:
        fixed = jax.lax.stop_gradient(params)
        # Successive draws of the weights mirror each other, which cancels most of their noise.
        pairs, mirrored = np.divmod(np.arange(self.mc_samples), 2)
        keys = jax.random.split(key, pairs[-1] + 1)[pairs]
        estimates = jax.vmap(partial(self._estimate, fixed, target))(keys, 1.0 - 2 * mirrored)
        value, carried = jax.tree.map(lambda samples: samples.mean(0), estimates)
        # Zero, but with `carried` as its gradient.
        moved = jax.tree.map(jnp.subtract, params, fixed)
        return value + optax.tree.vdot({name: moved[name] for name in carried}, carried)

    def _estimate(
        self, params: Params, target: Target, key: Array, sign: Array
    ) -> tuple[Array, Params]:
        weight_key, site_key, curvature_key = jax.random.split(key, 3)
        factors = weight_factors(params)
        keys = dict(zip(factors, jax.random.split(weight_key, len(factors)), strict=True))
        weights = {name: q.mean + sign * q.perturb(keys[name]) for name, q in factors.items()}
        noise = optax.tree.random_like(site_key, params["site_loc"])

        def objective(weights: Tree, sites: Params) -> tuple[Array, tuple[Params, Tree]]:
            # A draw of the scales and its mirror image share one pass through the model.
            predictor = target.predictor(weights)
            both = jax.vmap(lambda side: _terms(target, params | sites, predictor, noise, side))
            return jax.tree.map(lambda pair: pair.mean(0), both(jnp.array([1.0, -1.0])))

        sites = {name: params[name] for name in ("site_loc", "site_log_scale")}
        differentiate = jax.value_and_grad(objective, argnums=(0, 1), has_aux=True)
        (value, (updates, parameters)), (gradient, site_gradients) = differentiate(weights, sites)
        curvature = jax.lax.cond(
            params["refining"] > 0,
            lambda: sample_curvature(target, weights, parameters, curvature_key),
            lambda: jax.tree.map(lambda g: self.share * g**2, gradient),
        )
        carried = {"weight_loc": gradient, "weight_precision": curvature}
        return value, carried | updates | site_gradients


def _terms(
    target: Target, params: Params, predictor: Array, noise: Tree, side: Array
) -> tuple[Array, tuple[Params, Tree]]:
    """The negative ELBO at one draw of the scales, and the updates that the draw suggests."""
    exact, factors = closed_form(target, params), weight_factors(params)
    scales, value = _draw_scales(target, params, noise, side)
    value += exact.penalty - target.log_likelihood(predictor, scales.parameters)
    precision = {}
    for name, law in scales.laws.items():
        if name in exact.precision:
            value -= jnp.sum(jnp.log(factors[name].scale) + 0.5)
            precision[name] = jnp.broadcast_to(exact.precision[name], law.shape)
        else:
            value += factors[name].divergence(law)
            precision[name] = law.precision
    logit = {name: factors[name].best_logit(scales.laws[name]) for name in params["logit"]}
    return value, ({"prior_precision": precision, "logit": logit}, scales.parameters)


def _draw_scales(target: Target, params: Params, noise: Tree, side: Array) -> tuple[Scales, Array]:
    """The hierarchy at a draw of its Gaussian factors, and an estimate of their KL divergence."""
    values, transforms = starting_sites(target, {})
    divergence = jnp.zeros(())
    for name, loc in params["site_loc"].items():
        log_scale = params["site_log_scale"][name]
        real = loc + side * jnp.exp(log_scale) * noise[name]
        values[name] = transforms[name](real)
        entropy = jnp.sum(log_scale + jnp.log(2 * jnp.pi * jnp.e) / 2)
        divergence -= entropy + transforms[name].log_abs_det_jacobian(real, values[name]).sum()
    scales, log_prior = scales_at(target, values)
    factors = [name for name in log_prior if name in params["site_loc"] or name not in transforms]
    return scales, divergence - sum(log_prior[name] for name in factors)
