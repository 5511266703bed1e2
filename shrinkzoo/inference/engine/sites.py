"""The scales of a target as NumPyro sites: their supports, starting values and density."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro import handlers
from numpyro.distributions.transforms import Transform, biject_to

from shrinkzoo.models.arrays import Shape, Tree
from shrinkzoo.models.joint import Scales, Target, sample_scales
from shrinkzoo.runtime.devices import computing_on


def starting_sites(target: Target, known: Tree) -> tuple[Tree, dict[str, Transform]]:
    """A value for each site above the weights, and the map onto its support from the reals."""
    return supports(lambda: sample_scales(target), known)


def supports(model: Callable[[], object], known: Tree) -> tuple[Tree, dict[str, Transform]]:
    """Likewise for the sites of any model. Those that are not `known` are at the origin."""
    values = {}
    transforms = {}

    def start(site: dict[str, Any]) -> Array | None:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        name = site["name"]
        transform = biject_to(site["fn"].support)
        origin = transform(jnp.zeros(transform.inverse_shape(site["fn"].shape())))
        values[name] = known.get(name, origin)
        transforms[name] = transform
        return values[name]

    with handlers.block(), handlers.substitute(substitute_fn=start):
        model()
    return values, transforms


def at_reals[T](model: Callable[[], T], reals: Tree) -> tuple[T, Tree]:
    """A model with its sites mapped from `reals`, and each site's elementwise density there."""
    densities = {}

    def constrain(site: dict[str, Any]) -> Array | None:
        if site["type"] != "sample":
            return None
        if site["is_observed"]:
            densities[site["name"]] = site["fn"].log_prob(site["value"])
            return None
        real = reals[site["name"]]
        transform = biject_to(site["fn"].support)
        value = transform(real)
        log_jacobian = transform.log_abs_det_jacobian(real, value)
        densities[site["name"]] = site["fn"].log_prob(value) + log_jacobian
        return value

    with handlers.block(), handlers.substitute(substitute_fn=constrain):
        return model(), densities


def site_shapes(target: Target) -> dict[str, Shape]:
    """Of the sites above the weights. Computes nothing."""
    with computing_on():
        sites = jax.eval_shape(lambda target: starting_sites(target, {})[0], target)
    return {name: site.shape for name, site in sites.items()}


def constrain(target: Target, reals: Tree) -> Tree:
    """Sites on the real line, mapped onto their supports."""
    transforms = starting_sites(target, {})[1]
    return {name: transforms[name](real) for name, real in reals.items()}


def scales_at(target: Target, values: Tree) -> tuple[Scales, Tree]:
    """The hierarchy with its sites set to `values`, and each site's log density."""
    with handlers.block(), handlers.trace() as trace, handlers.substitute(data=values):
        scales = sample_scales(target)
    return scales, {
        name: site["fn"].log_prob(site["value"]).sum()
        for name, site in trace.items()
        if site["type"] == "sample"
    }


def gaussian_scales(
    target: Target, loc: Tree, log_scale: Tree, point: Tree
) -> tuple[Scales, Array]:
    """The hierarchy at a standard `point` of Gaussian factors, and an estimate of their KL."""
    values, transforms = starting_sites(target, {})
    divergence = jnp.zeros(())
    for name in loc:
        real = loc[name] + jnp.exp(log_scale[name]) * point[name]
        values[name] = transforms[name](real)
        entropy = jnp.sum(log_scale[name] + jnp.log(2 * jnp.pi * jnp.e) / 2)
        divergence -= entropy + transforms[name].log_abs_det_jacobian(real, values[name]).sum()
    scales, log_prior = scales_at(target, values)
    factors = [name for name in log_prior if name in loc or name not in transforms]
    return scales, divergence - sum(log_prior[name] for name in factors)
