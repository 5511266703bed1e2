"""Minibatches without replacement: every row counts exactly once in an epoch."""

from dataclasses import dataclass, replace
from math import ceil

import jax
import jax.numpy as jnp
from jax import Array

from shrinkzoo.models.joint import Target


@dataclass(frozen=True)
class Batches:
    num_rows: int
    count: int  # per epoch

    @classmethod
    def of(cls, target: Target, batch_size: int | None) -> "Batches":
        """By default up to 2,048 rows at once, in at most 32 batches to keep the noise down."""
        num_rows = len(target.outcome)
        count = ceil(num_rows / batch_size) if batch_size else min(32, ceil(num_rows / 2048))
        return cls(num_rows, count)

    @property
    def size(self) -> int:
        return ceil(self.num_rows / self.count)

    def unshuffled(self) -> Array:
        """The rows' order. Entries past the last row pad the batches, and have no weight."""
        return jnp.arange(self.count * self.size)

    def take(self, target: Target, order: Array, step: Array, key: Array) -> tuple[Target, Array]:
        """This step's batch, weighted to stand for all rows, and the order to carry on with."""
        if self.count == 1:
            return target, order
        index = step % self.count
        order = jax.lax.cond(index == 0, lambda: jax.random.permutation(key, order), lambda: order)
        rows = jax.lax.dynamic_slice_in_dim(order, index * self.size, self.size)
        real, rows = rows < self.num_rows, rows % self.num_rows
        batch = replace(
            target,
            inputs=target.inputs[rows],
            outcome=target.outcome[rows],
            row_weights=target.row_weights[rows] * real * self.count,
        )
        return batch, order
