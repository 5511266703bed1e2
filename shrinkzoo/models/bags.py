"""Ragged bags of instances, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from shrinkzoo.models.design import DenseDesign, Inputs


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bags(Inputs):
    """Inputs whose rows are bags, each of any number of instances."""

    instances: Any  # (instances, inputs), one bag after another and then any padding
    bag: Any  # (instances,): each one's bag; padding belongs to the bag past the last
    sizes: Any  # (bags,), zero for an empty bag

    @classmethod
    def of(cls, instances: np.ndarray, sizes: np.ndarray) -> Self:
        if not len(instances):
            return cls(np.zeros((1, instances.shape[1])), np.array([len(sizes)]), sizes)
        return cls(instances, np.repeat(np.arange(len(sizes)), sizes), sizes)

    @property
    def shape(self) -> tuple[int, int]:
        return self.instances.shape

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, rows: Any, capacity: int | None = None) -> Self:
        """Left out, the capacity is a power of two, so that few shapes are compiled."""
        xp = rows.__array_namespace__()
        sizes = self.sizes[rows]
        position = xp.arange(capacity or 2 ** int(sizes.sum()).bit_length())
        ends = sizes.cumsum()
        bag = xp.searchsorted(ends, position, side="right")
        shift = (self.sizes.cumsum()[rows] - ends)[xp.minimum(bag, len(rows) - 1)]
        return type(self)(self.instances[(position + shift) % len(self.instances)], bag, sizes)

    def unpadded(self) -> Self:
        return self.of(self._real_instances, self.sizes)

    def blanked(self, counted: np.ndarray) -> Self:
        kept = self.by_instance(counted)[:, None]
        return replace(self, instances=np.where(kept, self.instances, 0))

    def joined(self, later: Self) -> Self:
        instances = np.concatenate([self._real_instances, later._real_instances])
        return self.of(instances, np.concatenate([self.sizes, later.sizes]))

    def columns(self, places: Sequence[int] | np.ndarray) -> Any:
        return DenseDesign(self.instances).columns(places)

    def mean_squares(self, weights: np.ndarray) -> np.ndarray:
        return DenseDesign(self.instances).mean_squares(self.by_instance(weights))

    def to_dense(self) -> Any:
        return self.instances

    def by_instance(self, by_row: np.ndarray) -> np.ndarray:
        return by_row[self.bag]

    def shared_out(self, weights: np.ndarray) -> np.ndarray:
        return self.by_instance(weights / np.maximum(self.sizes, 1))

    def total(self, values: Array) -> Array:
        """The sum of each bag's values."""
        return jax.ops.segment_sum(values, self.bag, len(self), indices_are_sorted=True)

    def largest(self, values: Array) -> Array:
        """For each instance, the largest value in its bag."""
        tops = jax.ops.segment_max(values, self.bag, len(self) + 1, indices_are_sorted=True)
        return tops[self.bag]

    @property
    def _real_instances(self) -> np.ndarray:
        return self.instances[: self.sizes.sum()]
