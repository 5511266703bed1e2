"""Inputs that count as one unit, such as the indicators of one categorical column."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array


@jax.tree_util.register_static
@dataclass(frozen=True)
class Groups:
    """Runs of the rows of a weight array that share a scale. `Prior.factors` receives them.

    Attributes:
        sizes: the length of each run. Without any, each row is its own.

    Examples:
        >>> Groups(sizes=(2, 1)).expand(np.array([10, 20])).tolist()
        [10, 10, 20]
    """

    sizes: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.sizes)

    def shape(self, by_row: tuple[int, ...]) -> tuple[int, ...]:
        return (len(self.sizes), *by_row[1:]) if self else by_row

    def expand(self, by_group: Array) -> Array:
        """Each group's value, repeated for its rows."""
        return by_group[self._members] if self else by_group

    def first(self, by_row: Array) -> Array:
        return by_row[np.cumsum(self.sizes) - self.sizes] if self else by_row

    def total(self, by_row: Array) -> Array:
        return jax.ops.segment_sum(by_row, self._members, len(self.sizes)) if self else by_row

    def pool(self, values: Array, per: str = "unit") -> tuple[Any, Array]:
        """How many of these (rows, outputs) values each group has, and their sum, as columns.

        Under a scale `per` "weight", each output keeps its own.
        """
        if per == "weight":
            return np.array(self.sizes)[:, None] if self else 1, self.total(values)
        counts = np.array(self.sizes or [1])[:, None] * values.shape[1]
        return counts, self.total(values.sum(1, keepdims=True))

    @property
    def _members(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)
