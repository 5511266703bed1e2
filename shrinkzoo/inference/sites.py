"""The scales of a target as NumPyro sites: their supports, starting values and density."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro import handlers
from numpyro.distributions.transforms import Transform, biject_to

from shrinkzoo.models.joint import Scales, Target, sample_scales
from shrinkzoo.models.priors.base import Tree


def starting_sites(target: Target, known: Tree) -> tuple[Tree, dict[str, Transform]]:
    """A value for each site above the weights, and the map onto its support from the reals."""
    values, transforms = {}, {}

    def start(site: dict[str, Any]) -> Array | None:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        name, transform = site["name"], biject_to(site["fn"].support)
        origin = transform(jnp.zeros(transform.inverse_shape(site["fn"].shape())))
        values[name], transforms[name] = known.get(name, origin), transform
        return values[name]

    with handlers.block(), handlers.substitute(substitute_fn=start):
        sample_scales(target)
    return values, transforms


def scales_at(target: Target, values: Tree) -> tuple[Scales, Tree]:
    """The hierarchy with its sites set to `values`, and each site's log density."""
    with handlers.block(), handlers.trace() as trace, handlers.substitute(data=values):
        scales = sample_scales(target)
    return scales, {
        name: site["fn"].log_prob(site["value"]).sum()
        for name, site in trace.items()
        if site["type"] == "sample"
    }
