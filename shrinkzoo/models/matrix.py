"""Weights of any shape, as the matrix that a prior takes."""

from math import prod
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Matrix(NamedTuple):
    """An array as a prior sees it: the last axis is the outputs, and a vector has one."""

    shape: tuple[int, ...]

    @property
    def rows_and_columns(self) -> tuple[int, int]:
        if len(self.shape) < 2:
            return prod(self.shape), 1
        return prod(self.shape[:-1]), self.shape[-1]

    def of(self, array: Array) -> Array:
        return array.reshape(self.rows_and_columns)

    def back(self, matrix: Array) -> Array:
        return jnp.broadcast_to(matrix, self.rows_and_columns).reshape(self.shape)
