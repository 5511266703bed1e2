"""Coordinates in which a scale mixture has no funnel.

Given its prior sd λ and the likelihood's curvature h, a weight has a posterior sd of about
u = (h + λ⁻²)^-½. So θ = u·z, and z is what gets sampled. Where the prior dominates this is the
non-centred form, where the data dominate it is the centred form, and z keeps an sd near one as λ
moves between them. The change of variables is exact for any h.
"""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.inference.pilot import Pilot
from shrinkzoo.inference.sites import scales_at
from shrinkzoo.models.joint import Draw, Target, WeightLaw, joint
from shrinkzoo.models.priors.base import Tree


def pilot_for_whitening(target: Target, pilot: Pilot) -> Pilot:
    """A network's h is not known in advance, so the two forms meet at its first weights' size."""
    if not target.model.identified:
        return pilot._replace(curvature=pilot.penalty)
    discount = separable_discount(target)
    lowered = {name: discount * pilot.curvature[name] for name in target.shrunk_shapes}
    return pilot._replace(curvature=pilot.curvature | lowered)


def separable_discount(target: Target) -> float:
    """What lowers h where the classes are bound to be separable.

    That is so from about half as many columns as rows. The likelihood then bounds a weight on one
    side only, and the non-centred form is the better one.
    """
    share = len(target.outcome) / max(1, 2 * target.layout.num_inputs)
    return min(1.0, share) ** 2 if target.likelihood.labelled else 1.0


def unit(law: WeightLaw, curvature: Array) -> Array:
    """u, the length of one whitened step."""
    return (curvature + law.precision) ** -0.5


def sample_whitened(curvature: Tree, law: WeightLaw, name: str) -> Array:
    if law.scale is None:
        return law.sample(name) * unit(law, curvature[name])
    included = law.sample_included(name)
    spread = jnp.sqrt(1 + included * curvature[name] * law.scale**2)  # λ/u
    spread = jnp.broadcast_to(spread, law.shape)
    return included * numpyro.sample(name, dist.Normal(0.0, spread)) * law.scale / spread


def whitened(target: Target, curvature: Tree) -> Callable[[], Draw]:
    return partial(joint, target, partial(sample_whitened, curvature))


def starting_weights(target: Target, pilot: Pilot, sites: Tree) -> Tree:
    """The pilot's weights in whitened coordinates, shrunk as the scales in `sites` would."""
    laws = scales_at(target, sites)[0].laws
    return {
        name: pilot.weights[name] * pilot.curvature[name] * unit(law, pilot.curvature[name])
        for name, law in laws.items()
    }
