"""Ragged bags of instances, as flat arrays."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bags:
    """Stands in for a matrix of inputs: its length and its indexing are by bag."""

    instances: Any  # (instances, inputs), one bag after another and then any padding
    bag: Any  # (instances,): each one's bag; padding belongs to the bag past the last
    sizes: Any  # (bags,), zero for an empty bag

    @classmethod
    def of(cls, instances: np.ndarray, sizes: np.ndarray) -> "Bags":
        if not len(instances):
            return cls(np.zeros((1, instances.shape[1])), np.array([len(sizes)]), sizes)
        return cls(instances, np.repeat(np.arange(len(sizes)), sizes), sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: np.ndarray) -> "Bags":
        """On the host. The total is padded to a power of two, so that few shapes are compiled."""
        return self.take(rows, 2 ** int(self.sizes[rows].sum()).bit_length())

    def unpadded(self) -> "Bags":
        return Bags.of(self.instances[: self.sizes.sum()], self.sizes)

    def take(self, rows: Any, capacity: int) -> "Bags":
        """These bags, in `capacity` instances, which must be enough."""
        xp, sizes = rows.__array_namespace__(), self.sizes[rows]
        ends, position = sizes.cumsum(), xp.arange(capacity)
        bag = xp.searchsorted(ends, position, side="right")
        shift = (self.sizes.cumsum()[rows] - ends)[xp.minimum(bag, len(rows) - 1)]
        return Bags(self.instances[(position + shift) % len(self.instances)], bag, sizes)

    def total(self, values: Array) -> Array:
        """The sum of each bag's values."""
        return jax.ops.segment_sum(values, self.bag, len(self), indices_are_sorted=True)

    def largest(self, values: Array) -> Array:
        """For each instance, the largest value in its bag."""
        tops = jax.ops.segment_max(values, self.bag, len(self) + 1, indices_are_sorted=True)
        return tops[self.bag]


type Inputs = Any  # a matrix (rows, inputs), or Bags


def instances_of(inputs: Inputs) -> Any:
    return inputs.instances if isinstance(inputs, Bags) else inputs
