"""Coordinates in which a scale mixture has no funnel.

Given its prior sd λ and the likelihood's curvature h, a weight has a posterior sd of about
u = (h + λ⁻²)^-½. So θ = u·z, and z is what gets sampled. Where the prior dominates this is the
non-centred form, where the data dominate it is the centred form, and z keeps an sd near one as λ
moves between them. The change of variables is exact for any h.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer.util import potential_energy

from shrinkzoo.inference.engine.initialization import Pilot
from shrinkzoo.inference.engine.sites import scales_at, starting_sites
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Draw, Target, joint
from shrinkzoo.models.small_matrices import applied, inverse_root, log_diagonal, times
from shrinkzoo.models.weight_law import Correlated, WeightLaw


def pilot_for_whitening(target: Target, pilot: Pilot) -> Pilot:
    """A network's h is not known in advance, so the two forms meet at its first weights' size."""
    if not target.model.convex:
        return pilot._replace(curvature=pilot.penalty)
    discount = separable_discount(target)
    lowered = {name: discount * pilot.curvature[name] for name in target.shrunk_shapes}
    return pilot._replace(curvature=pilot.curvature | lowered)


def separable_discount(target: Target) -> float:
    """What lowers h where the classes are bound to be separable.

    That is so from about half as many columns as rows. The likelihood then bounds a weight on one
    side only, and the non-centred form is the better one.
    """
    share = len(target.rows) / max(1, 2 * target.layout.num_inputs)
    return min(1.0, share) ** 2 if target.likelihood.separable else 1.0


def unit(law: WeightLaw, curvature: Array) -> Array:
    """u, the length of one whitened step."""
    return (curvature + law.precision) ** -0.5


def sample_whitened(curvature: Tree, law: WeightLaw, name: str) -> Array:
    if law.correlated:
        return _sample_correlated(curvature[name], law.correlated, name)
    if law.scale is None:
        return law.sample(name) * unit(law, curvature[name])
    included = law.sample_included(name)
    stretch = jnp.sqrt(1 + included * curvature[name] * law.scale**2)  # λ/u
    stretch = jnp.broadcast_to(stretch, law.shape)
    return included * numpyro.sample(name, dist.Normal(0.0, stretch)) * law.scale / stretch


def _sample_correlated(curvature: Array, law: Correlated, name: str) -> Array:
    """Likewise with matrices: θ = L·Wᵀ·z, where LLᵀ is the covariance and WᵀW = (I + LᵀhL)⁻¹."""
    width = len(law.root)
    by_output = jnp.broadcast_to(curvature, law.event_shape).mT[..., None]
    information = times(law.root.T, by_output * law.root[None, None])
    whitening = inverse_root(jnp.eye(width)[None, None] + information)
    flat = dist.Normal().expand(law.event_shape).mask(False)
    standard = applied(whitening.mT, numpyro.sample(name, flat).mT)
    density = jnp.sum(dist.Normal().log_prob(standard)) + log_diagonal(whitening).sum()
    numpyro.factor(f"{name}.density", density)
    return times(law.root, standard.mT)


def whitened(target: Target, curvature: Tree) -> Callable[[], Draw]:
    return partial(joint, target, partial(sample_whitened, curvature))


def starting_weights(target: Target, pilot: Pilot, sites: Tree) -> Tree:
    """The pilot's weights in whitened coordinates, shrunk as the scales in `sites` would."""
    laws = scales_at(target, sites)[0].laws
    return {
        name: pilot.weights[name] * pilot.curvature[name] * unit(law, pilot.curvature[name])
        for name, law in laws.items()
    }


class Space:
    """The map between a sampler's flat position and the whitened model's sites."""

    def __init__(self, target: Target, pilot: Pilot) -> None:
        self.target = target
        self.pilot = pilot
        self.model = whitened(target, pilot.curvature)
        sites, self.transforms = starting_sites(target, pilot.sites)
        self.start = {name: self.transforms[name].inv(value) for name, value in sites.items()}
        weights = {name: jnp.zeros(shape) for name, shape in target.shapes.items()}
        self.unravel = ravel_pytree(self.start | weights)[1]

    def random_start(self, scale_key: Array, weight_key: Array) -> Array:
        reals = _jitter(self.start, 1.0, scale_key)
        weights = starting_weights(self.target, self.pilot, self.constrain(reals))
        return ravel_pytree(reals | _jitter(weights, 2.0, weight_key))[0]

    def constrain(self, reals: Tree) -> Tree:
        return reals | {name: transform(reals[name]) for name, transform in self.transforms.items()}

    def potential(self, included: Tree) -> Callable[[Array], Array]:
        model = handlers.condition(self.model, included)
        return lambda position: potential_energy(model, (), {}, self.unravel(position))

    def draw(self, position: Array, included: Tree) -> Draw:
        draw = handlers.substitute(self.model, self.constrain(self.unravel(position)) | included)()
        return draw if self.target.model.convex else draw._replace(local_scales={})


def _jitter(tree: Tree, radius: float, key: Array) -> Tree:
    flat, unravel = ravel_pytree(tree)
    return unravel(flat + jax.random.uniform(key, flat.shape, minval=-radius, maxval=radius))
