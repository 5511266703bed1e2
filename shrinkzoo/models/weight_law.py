"""The law of one weight array, given all that is above it in the hierarchy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular

from shrinkzoo.models.arrays import Shape
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.small_matrices import log_diagonal, times


class Correlated(dist.Distribution):
    """root · a standard normal array of shape (levels, effects, outputs)."""

    support = dist.constraints.independent(dist.constraints.real, 3)
    pytree_data_fields = ("root",)

    def __init__(self, root: Array, shape: Shape) -> None:
        self.root = root
        super().__init__(event_shape=shape)

    @property
    def whitening(self) -> Array:
        return solve_triangular(self.root, jnp.eye(len(self.root)), lower=True)

    def sample(self, key: Array | None, sample_shape: Shape = ()) -> Array:
        assert key is not None
        return times(self.root, jax.random.normal(key, sample_shape + self.event_shape))

    def log_prob(self, value: Array) -> Array:
        standard = dist.Normal().log_prob(times(self.whitening, value))
        vectors = self.event_shape[0] * self.event_shape[2]
        return jnp.sum(standard, axis=(-3, -2, -1)) - vectors * log_diagonal(self.root)


class WeightLaw(NamedTuple):
    """N(0, scale²), perhaps mixed with a zero; or else `Correlated`."""

    shape: Shape
    scale: Array | None  # None under a flat prior
    inclusion: Array | None = None  # with a row per group
    groups: Groups = Groups()
    correlated: Correlated | None = None  # if so, `scale` is the sd given the other effects

    @classmethod
    def of_levels(cls, shape: Shape, root: Array, is_correlated: bool) -> "WeightLaw":
        """For group-level effects with this root of their covariance."""
        if not is_correlated:
            return cls(shape, root.diagonal()[None, :, None])
        law = Correlated(root, shape)
        return cls(shape, jnp.sum(law.whitening**2, 0)[None, :, None] ** -0.5, correlated=law)

    @property
    def precision(self) -> Array:
        """The diagonal."""
        return jnp.broadcast_to(0.0 if self.scale is None else self.scale**-2, self.shape)

    def coupling(self, weights: Array) -> Array:
        """What a correlation adds to the log density of independent weights with this scale."""
        if self.correlated is None:
            return jnp.zeros(())
        independent = dist.Normal(0.0, self.precision**-0.5).log_prob(weights)
        return self.correlated.log_prob(weights) - jnp.sum(independent)

    def sample(self, name: str) -> Array:
        if self.correlated:
            return numpyro.sample(name, self.correlated)
        if self.scale is None:
            return numpyro.sample(name, dist.ImproperUniform(dist.constraints.real, self.shape, ()))
        slab = numpyro.sample(name, dist.Normal(0.0, jnp.broadcast_to(self.scale, self.shape)))
        return slab * self.sample_included(name)

    def sample_included(self, name: str) -> Array:
        if self.inclusion is None:
            return jnp.array(1.0)
        included = numpyro.sample(f"{name}.included", dist.Bernoulli(self.inclusion))
        return self.groups.expand(included)
