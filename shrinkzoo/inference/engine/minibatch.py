"""Minibatches without replacement: every row or bag counts exactly once in an epoch."""

from dataclasses import dataclass, replace
from math import ceil

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.inference.engine.replicas import in_any_replica
from shrinkzoo.inference.engine.sharding import keep_whole, shard_rows
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.joint import Target
from shrinkzoo.models.sparse import SparseDesign

_IMAGES = 128  # in a batch


@dataclass(frozen=True)
class Batches:
    """Bags are ranked by size, and a batch takes one from each run of `count` neighbours.

    So every batch has about as many instances, and no bag is padded to the largest.
    """

    num_rows: int
    count: int  # over those rows
    capacity: int | None = None  # the most instances that a batch of bags can hold
    chunks: int = 1  # of as many rows each, if they are streamed

    @classmethod
    def of(cls, target: Target, batch_size: int | None) -> "Batches":
        num_rows = len(target.rows)
        count = ceil(num_rows / batch_size) if batch_size else min(num_rows, _default_count(target))
        if not target.model.bagged:
            return cls(num_rows, count, chunks=target.stream.chunks if target.stream else 1)
        largest_of_runs = np.sort(_bag_sizes(target))[::-count]
        return cls(num_rows, count, max(1, int(largest_of_runs.sum())))

    @property
    def per_epoch(self) -> int:
        return self.count * self.chunks

    @property
    def size(self) -> int:
        return ceil(self.num_rows / self.count)

    def unshuffled(self, target: Target) -> Array:
        """The rows of each batch. Entries past the last row are padding, and have no weight."""
        rows = jnp.arange(self.count * self.size)
        if self.capacity:
            rows = jnp.concatenate([rows[self.num_rows :], jnp.argsort(_bag_sizes(target))])
        return rows.reshape(self.size, self.count).T

    def take(self, target: Target, order: Array, step: Array, key: Array) -> tuple[Target, Array]:
        """This step's batch, weighted to stand for all rows, and the order to carry on with."""
        if target.change:
            target = replace(target, change=target.change.redrawn(jax.random.fold_in(key, 1)))
        if self.count == 1:
            return _shared_out(target), order
        index = step % self.count
        is_new_epoch = in_any_replica(index == 0)
        order = jax.lax.cond(is_new_epoch, lambda: self._shuffle(order, key), lambda: order)
        return _shared_out(self._select(target, order[index], self.count)), order

    def draw(self, target: Target, key: Array) -> Target:
        """A batch that is independent of all others, drawn with replacement."""
        if not self.capacity:
            rows = jax.random.randint(key, (self.size,), 0, self.num_rows)
            return self._select(target, rows, self.num_rows / self.size)
        picks = jax.random.randint(key, (self.size,), 0, self.count)
        return self._select(
            target, self.unshuffled(target)[picks, np.arange(self.size)], self.count
        )

    def _select(self, target: Target, rows: Array, factor: float) -> Target:
        if target.mesh is not None:  # or the order would be split too, and gathered at each step
            rows = keep_whole(rows, target.mesh)
        real = rows < self.num_rows
        filler = _bag_sizes(target).argmin() if self.capacity else 0
        batch = target.rows.take(jnp.where(real, rows, filler), self.capacity)
        return replace(target, rows=batch.reweighted(batch.weights * real * factor))

    def _shuffle(self, order: Array, key: Array) -> Array:
        if self.capacity:
            return jax.random.permutation(key, order, axis=0, independent=True)
        return jax.random.permutation(key, order.ravel()).reshape(order.shape)


def _bag_sizes(target: Target) -> Array:
    assert isinstance(target.rows.inputs, Bags)
    return target.rows.inputs.sizes


def _shared_out(batch: Target) -> Target:
    if batch.mesh is None:
        return batch
    return replace(batch, rows=shard_rows(batch.rows, batch.mesh))


def _default_count(target: Target) -> int:
    size = target.rows.inputs.shape[0]
    if isinstance(target.rows.inputs, SparseDesign):
        return 1  # a batch of its rows would cost as much as all
    if target.model.convex:
        return min(32, ceil(size / 2048))  # few batches keep the noise down
    if target.model.image:
        return ceil(size / _IMAGES)
    return ceil(size / (1024 if size <= 1024 or target.model.bagged else 256))
