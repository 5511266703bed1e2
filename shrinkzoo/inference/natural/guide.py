"""The family's guide: q(θ) = N(loc, 1/precision), and an independent factor for each scale.

A prior that has closed-form factors supplies them. Any other site, the noise included, gets a
Gaussian on the real line, mapped onto its support.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from shrinkzoo.inference.engine.initialization import Pilot
from shrinkzoo.inference.engine.sites import scales_at, starting_sites
from shrinkzoo.inference.engine.weight_factor import WeightFactor, starting_logit
from shrinkzoo.inference.natural.coupling import Coupled
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors.base import Factors

type Params = dict[str, Any]


def weight_factors(params: Params) -> dict[str, WeightFactor]:
    """Each array's marginal law."""
    independent = jax.tree.map(jax.lax.rsqrt, params["weight_precision"])
    sds = Coupled(params).sds if "coupling" in params else independent
    return {
        name: WeightFactor(loc, sds[name], params["logit"].get(name))
        for name, loc in params["weight_loc"].items()
    }


def closed_form(target: Target, params: Params) -> Factors:
    """The prior's own factors given E[θ²], which are empty if it has none, or under a smooth."""
    weights = weight_factors(params)
    moments = {
        name: weights[name].loc ** 2 + weights[name].scale ** 2 for name in target.shrunk_shapes
    }
    factors = (
        target.prior.factors(moments, target.groups)
        if moments and not target.layout.smooths
        else None
    )
    return factors or Factors({}, {}, jnp.zeros(()))


def guide(pilot: Pilot, full: bool, target: Target) -> None:
    start, transforms = starting_sites(target, pilot.sites)
    penalty = jax.tree.map(jnp.full_like, pilot.weights, pilot.penalty)
    params = {
        "weight_loc": pilot.weights,
        "weight_precision": jax.tree.map(jnp.add, pilot.curvature, penalty),
        "prior_precision": penalty,  # finite, unlike the prior mean of most precisions
        "logit": {
            x: target.groups[x].expand(starting_logit(target, x)) for x in target.point_masses
        },
        "refining": jnp.zeros(()),
    }
    exact = closed_form(target, params).sites
    if full:
        params["coupling"] = jnp.zeros((target.num_weights, target.num_weights))
    reals = {name: transforms[name].inv(x) for name, x in start.items() if name not in exact}
    params["site_loc"] = reals
    params["site_log_scale"] = jax.tree.map(lambda x: jnp.full_like(x, -2.0), reals)
    params = {name: numpyro.param(name, value) for name, value in params.items()}

    sites = {name: numpyro.sample(name, q) for name, q in closed_form(target, params).sites.items()}
    for name, loc in params["site_loc"].items():
        gaussian = dist.Normal(loc, jnp.exp(params["site_log_scale"][name]))
        sites[name] = numpyro.sample(name, dist.TransformedDistribution(gaussian, transforms[name]))
    if full:
        Coupled(params).sample()
        return
    laws = scales_at(target, sites)[0].laws
    for name, factor in weight_factors(params).items():
        factor.sample(laws[name], name)
