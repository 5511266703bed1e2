"""Calls of a small compiled function, on host arrays that it updates in place.

To pass an array to JAX, or fetch one, takes about as long as a small step does, and holds the GIL.
So the arrays are views of one vector, which is all that goes there and back.
"""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Packing(NamedTuple):
    """Where a tree's leaves lie in a vector."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, tree: Any) -> Self:
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(leaf.shape for leaf in leaves))

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes))

    def unpack(self, vectors: Any) -> Any:
        """Along their last axis. The leaves of a NumPy vector are views of it."""
        ends = np.cumsum([prod(shape) for shape in self.shapes]).tolist()
        leaves = (
            vectors[..., end - prod(shape) : end].reshape((*vectors.shape[:-1], *shape))
            for end, shape in zip(ends, self.shapes, strict=True)
        )
        return self.structure.unflatten(leaves)


class PackedStep:
    """For a compiled `function(constants, state, given)`, which returns a state and an outcome.

    Write into `given`, call this, and read `state` and `outcome`. All are in float64.
    """

    def __init__(self, function: Callable, constants: Any, state: Any, given: Any) -> None:
        results = jax.eval_shape(function, constants, state, given)
        whole = Packing.of((given, results))
        vector = np.zeros(whole.size)
        self.given, (self.state, self.outcome) = whole.unpack(vector)
        copy_into((self.given, self.state), (given, state))

        # The vector's head is the arguments, and its tail the results. They share the state.
        arguments = Packing.of((given, state))
        self._arguments = vector[: arguments.size]
        self._results = vector[Packing.of(given).size :]
        self._constants, structure = jax.tree.flatten(constants)
        self._function = _on_vectors(function, structure, arguments)

    def __call__(self) -> None:
        self._results[:] = self._function(self._constants, self._arguments)


def copy_into(views: Any, values: Any) -> None:
    jax.tree.map(np.copyto, views, values)


@lru_cache
def _on_vectors(function: Callable, structure: Any, arguments: Packing) -> Callable:
    def packed(constants: list[Array], vector: Array) -> Array:
        given, state = arguments.unpack(vector)
        results = function(structure.unflatten(constants), state, given)
        return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(results)], dtype=float)

    return jax.jit(packed)
