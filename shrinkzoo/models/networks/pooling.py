"""From the values of instances to those of their bags.

Every pooling is a weighted average within the bag: of all instances alike, of those with the top
score, or by a softmax of the scores.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from shrinkzoo.models.bags import Bags

POOLINGS = {
    "mean-max": ("mean", "max"),
    "mean": ("mean",),
    "max": ("max",),
    "min": ("min",),
    "attention": ("attention",),
}


class Pool(NamedTuple):
    """One average of `values`, of shape (instances, units)."""

    values: Array
    scores: Array | None  # None for the plain mean
    hard: bool

    @classmethod
    def of(cls, kind: str, values: Array, attention: Array | None) -> "Pool":
        if attention is not None:
            return cls(values, values @ attention, False)
        return cls(values, {"mean": None, "max": values, "min": -values}[kind], True)

    def shares(self, bags: Bags) -> Array:
        """Each instance's weight, which is 1 for the top one."""
        if self.scores is None:
            return jnp.ones_like(self.values[:, :1])
        top = bags.largest(jax.lax.stop_gradient(self.scores))
        if self.hard:
            return (self.scores == top).astype(self.values.dtype)
        return jnp.exp(self.scores - top)

    def average(self, bags: Bags) -> Array:
        """Of shape (bags, units); zero for an empty bag."""
        if self.scores is None:
            return bags.total(self.values) / jnp.maximum(bags.sizes, 1)[:, None]
        shares = self.shares(bags)
        total = bags.total(shares)
        return bags.total(shares * self.values) / jnp.where(total > 0, total, 1)

    def without_each(self, bags: Bags) -> Array:
        """For each instance, the average of the rest of its bag."""
        shares = self.shares(bags)
        sums = bags.total(shares * self.values)[bags.bag]
        total = bags.total(shares)[bags.bag]
        rest = (sums - shares * self.values) / jnp.maximum(total - shares, 1)
        if self.scores is None:
            return rest
        # Without its top instance a bag needs new shares, as the old ones may all be zero.
        position = jnp.where(shares == 1, jnp.arange(len(shares))[:, None], -1)
        top = position == bags.largest(position)
        lowered = jnp.where(top, jnp.finfo(self.scores.dtype).min, self.scores)
        return jnp.where(top, self._replace(scores=lowered).average(bags)[bags.bag], rest)
