"""The mean-field factor of a weight array, paired with its indicators under a point mass."""

from math import log, prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.flatten_util import ravel_pytree

from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Target
from shrinkzoo.models.weight_law import WeightLaw

_LARGE = 10_000


def standard_noise(key: Array, like: Tree) -> Tree:
    """Independent draws of mean 0 and sd 1, which are Gaussian unless there are very many.

    Then each counts the ones among 32 hashed bits. Gaussians would take as long as the rest of a
    step, and a sum over many weights cannot tell the two apart.
    """
    flat, unravel = ravel_pytree(like)
    if len(flat) < _LARGE:
        return unravel(jax.random.normal(key, flat.shape, flat.dtype)) if like else {}
    seeds = jax.random.bits(key, (len(like), 2), jnp.uint32)
    return {
        name: (jax.lax.population_count(_hash(seed, x.shape)).astype(x.dtype) - 16) / 8**0.5
        for seed, (name, x) in zip(seeds, sorted(like.items()), strict=True)
    }


def _hash(seed: Array, shape: tuple[int, ...]) -> Array:
    """MurmurHash3's finalizer of each position. Unlike JAX's generator, it fuses with its use."""
    bits = jnp.arange(prod(shape), dtype=jnp.uint32).reshape(shape) + seed[0]
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B) + seed[1]
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return bits ^ bits >> 16


def starting_logit(target: Target, name: str) -> Array:
    """All weights start included if rows are plenty. A dense start traps a fit to wide data."""
    share = len(target.rows) / (10 * target.num_weights)
    share = min(share, 0.95) if target.model.convex else 0.95  # a sparse network cannot learn
    return jnp.full(target.point_masses[name], log(share / (1 - share)))


class WeightFactor(NamedTuple):
    """q(θ) = N(loc, scale²). With `logit` that is q(θ | included), and θ is otherwise zero.

    The pairing is that of Carbonetto & Stephens (2012). An indicator independent of its weight
    would stay wherever it started.
    """

    loc: Array
    scale: Array
    logit: Array | None = None  # the same in all rows of a group

    @property
    def inclusion(self) -> Array:
        return jnp.array(1.0) if self.logit is None else jax.nn.sigmoid(self.logit)

    @property
    def mean(self) -> Array:
        return self.inclusion * self.loc

    @property
    def variance(self) -> Array:
        return self.inclusion * (self.scale**2 + (1 - self.inclusion) * self.loc**2)

    @property
    def sd(self) -> Array:
        """The likelihood is shown Gaussian weights with q's mean and this sd.

        Under Gaussian noise a linear model's expected log likelihood depends on no more than these
        moments. Elsewhere, under a point mass, it is a central-limit approximation.
        """
        return self.scale if self.logit is None else jnp.sqrt(self.variance + 1e-12 * self.scale**2)

    def divergence(self, law: WeightLaw) -> Array:
        """KL(q ‖ law), up to a constant if the law is flat."""
        slab = (self.loc**2 + self.scale**2) * law.precision / 2 - jnp.log(self.scale) - 0.5
        slab += 0.0 if law.scale is None else jnp.log(law.scale)
        if self.logit is None or law.inclusion is None:
            return slab.sum()
        logit = law.groups.first(self.logit)
        inclusion = law.groups.first(self.inclusion)
        on = jax.nn.log_sigmoid(logit) - jnp.log(law.inclusion)
        off = jax.nn.log_sigmoid(-logit) - jnp.log1p(-law.inclusion)
        indicators = inclusion * on + (1 - inclusion) * off
        return jnp.sum(self.inclusion * slab) + indicators.sum()

    def best_logit(self, law: WeightLaw) -> Array:
        """The coordinate-ascent update of `logit`, once `loc` and `scale` have had theirs."""
        assert law.inclusion is not None
        assert law.scale is not None
        evidence = (self.loc / self.scale) ** 2 / 2 + jnp.log(self.scale / law.scale)
        by_row = evidence.reshape(len(evidence), law.inclusion.shape[1], -1).sum(-1)
        return law.groups.expand(jax.scipy.special.logit(law.inclusion) + law.groups.total(by_row))

    def sample(self, law: WeightLaw, name: str) -> None:
        """Declare, in a guide, the sites that `law.sample` declares in the model."""
        if self.logit is None or law.scale is None:
            numpyro.sample(name, dist.Normal(self.loc, self.scale))
            return
        indicators = dist.Bernoulli(logits=law.groups.first(self.logit))
        included = law.groups.expand(numpyro.sample(f"{name}.included", indicators))
        scale = jnp.where(included, self.scale, law.scale)  # an excluded slab follows its prior
        numpyro.sample(name, dist.Normal(included * self.loc, scale))
