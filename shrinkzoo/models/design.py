"""What a model reads of its rows: a design matrix, as an operator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import Array


class Membership(NamedTuple):
    """Some rows, as one group-level term sees them."""

    groups: Any  # (rows,): each one's place among the levels. New levels come after the known ones
    columns: Any  # (rows, effects): what those multiply, scaled; ones for an intercept


class Inputs(ABC):
    """Encoded predictors, centred and scaled. It is a pytree, on the host or on a device.

    Its length and its indexing are by row of the outcome. Its matrix has a row per instance, which
    is the same thing unless the rows are bags.
    """

    memberships: tuple[Membership, ...] = ()  # one for each group-level term

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Of its matrix: (instances, inputs)."""

    @property
    def num_stored(self) -> int:
        """How many of its matrix's values it holds."""
        return prod(self.shape)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Any, capacity: int | None = None) -> Self:
        """These rows. Inside compiled code, bags need the `capacity` of instances to pad to."""

    @abstractmethod
    def blanked(self, counted: np.ndarray) -> Self:
        """With zeros in the rows that are not `counted`."""

    @abstractmethod
    def joined(self, later: Self) -> Self:
        """These rows, and then those."""

    @abstractmethod
    def columns(self, places: Sequence[int] | np.ndarray) -> Any:
        """Some columns of its matrix, as a dense array."""

    @abstractmethod
    def mean_squares(self, weights: np.ndarray) -> np.ndarray:
        """Of each column, given a weight for each row."""

    @abstractmethod
    def to_dense(self) -> Any:
        """Its whole matrix. Code that could do without should use the other methods."""

    @property
    def matrix(self) -> Any:
        """The same for products and for picking rows or columns, which need not make it dense."""
        return self.to_dense()

    def densified(self) -> "Inputs":
        return self

    def by_instance(self, by_row: np.ndarray) -> np.ndarray:
        """Each row's value, repeated for its instances."""
        return by_row

    def shared_out(self, weights: np.ndarray) -> np.ndarray:
        """Each row's weight, divided among its instances."""
        return weights

    def unpadded(self) -> Self:
        """Without any padding that `take` has added."""
        return self


class Design(Inputs):
    """The design matrix X of a linear predictor."""

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def __matmul__(self, coefficients: Array) -> Array:
        """X · coefficients, for coefficients of shape (inputs, outputs)."""

    @abstractmethod
    def squared_products(self, by_row: np.ndarray) -> np.ndarray:
        """(X ∘ X)ᵀ · by_row: with each row's curvature, the diagonal of the Hessian."""

    def only(self, places: np.ndarray) -> "Design":
        """Some of its columns."""
        return DenseDesign(self.columns(places))

    def with_columns(self, places: Any, columns: np.ndarray) -> "Design":
        """With these in place of some of its own."""
        matrix = np.array(self.to_dense())
        matrix[:, places] = columns
        return DenseDesign(matrix, self.memberships)

    def mean_squares(self, weights: np.ndarray) -> np.ndarray:
        return self.squared_products(weights) / weights.sum()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DenseDesign(Design):
    values: Any  # (rows, inputs)
    memberships: tuple[Membership, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def __matmul__(self, coefficients: Array) -> Array:
        return self.values @ coefficients

    def squared_products(self, by_row: np.ndarray) -> np.ndarray:
        values = np.asarray(self.values)
        return np.einsum("ri,ri,r...->i...", values, values, np.asarray(by_row))

    def take(self, rows: Any, capacity: int | None = None) -> Self:
        return jax.tree.map(lambda array: array[rows], self)

    def blanked(self, counted: np.ndarray) -> Self:
        return jax.tree.map(lambda array: np.where(counted, array.T, 0).T, self)

    def joined(self, later: Self) -> Self:
        return jax.tree.map(lambda *parts: np.concatenate(parts), self, later.densified())

    def columns(self, places: Sequence[int] | np.ndarray) -> Any:
        return self.values[:, np.asarray(places, int)]

    def to_dense(self) -> Any:
        return self.values
