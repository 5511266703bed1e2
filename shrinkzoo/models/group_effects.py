"""Effects that vary between groups of rows, under a Gaussian law whose covariance is learned."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from shrinkzoo.models.design import Membership

SD_DEGREES = 3.0  # of freedom, of the half-Student-t prior of each sd


class _HalfStudentT(dist.FoldedDistribution):
    def log_prob(self, value: Array) -> Array:
        """NumPyro's own relies on rank promotion, which users may have turned off."""
        return jnp.log(2.0) + self.base_dist.log_prob(value)


@dataclass(frozen=True)
class GroupEffects:
    """Its array has shape (levels, effects, outputs). A row finds its level by an index.

    Unlike a `Term` it has no dense columns, and its entries are no coefficients of the model.
    """

    name: str
    num_levels: int
    width: int  # the effects of each level
    correlated: bool

    def sample_root(self, size: ArrayLike) -> Array:
        """The Cholesky factor of a level's covariance, for an outcome of this size.

        The Gibbs sampler's `one_variance` step has this prior's density in NumPy as well.
        """
        law = _HalfStudentT(dist.StudentT(SD_DEGREES, jnp.zeros(self.width)))
        sds = size * numpyro.sample(f"{self.name}.sd", law.to_event())
        if not self.correlated:
            return jnp.diag(sds)
        return sds[:, None] * numpyro.sample(f"{self.name}.cor", dist.LKJCholesky(self.width))


def group_predictor(effects: Array, membership: Membership) -> Array:
    """As (..., rows, outputs), for effects that may lead with axes of draws."""
    own = jnp.take(effects, membership.groups, axis=-3, mode="fill", fill_value=0)
    columns = jnp.expand_dims(membership.columns, (*range(own.ndim - 3), -1))
    return jnp.sum(own * columns, axis=-2)
