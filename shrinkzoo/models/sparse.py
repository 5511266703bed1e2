"""A design matrix that is sparse but for its centring: stored values, less a shift per column."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from scipy import sparse

from shrinkzoo.models.design import DenseDesign, Design, Inputs
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.runtime.memory import require_memory

_FARTHEST_SHIFT = 100.0  # beyond which a column is centred outright, or sums would cancel


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """On the host, with the part of NumPy's interface that needs no dense copy of it all."""

    stored: sparse.csr_array
    shift: np.ndarray

    __array_ufunc__ = None  # NumPy's operators defer to those below

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def by_column(self) -> sparse.csc_array:
        return self.stored.tocsc()

    def __getitem__(self, key: Any) -> np.ndarray:
        """Some rows, or with `[:, places]` some columns, as a dense array."""
        if not isinstance(key, tuple):
            return _dense(self.stored[key], self.shift)
        places = np.arange(self.shape[1])[key[1]]
        dense = _dense(self.by_column[:, np.ravel(places)], self.shift[np.ravel(places)])
        return dense.reshape(len(self), *np.shape(places))[key[0]]

    def __matmul__(self, right: Any) -> np.ndarray:
        if isinstance(right, PackedDraws):
            return right.sparse_products(self.stored) - self.shift[None] @ right
        return self.stored @ right - self.shift @ right

    def __rmatmul__(self, left: np.ndarray) -> np.ndarray:
        return left @ self.stored - np.multiply.outer(left.sum(-1), self.shift)

    def squared_products(self, by_row: np.ndarray) -> np.ndarray:
        """(matrix ∘ matrix)ᵀ · by_row."""
        excess = self.stored.copy()
        excess.data *= excess.data - 2 * self.shift[excess.indices]
        squares = excess.T @ by_row + np.multiply.outer(self.shift**2, by_row.sum(0))
        return np.maximum(squares, 0.0)

    def only(self, places: Sequence[int] | np.ndarray) -> "SparseMatrix":
        places = np.asarray(places, int)
        return SparseMatrix(self.stored[:, places], self.shift[places])

    def beside(self, columns: np.ndarray) -> "SparseMatrix":
        """With a few more columns."""
        shift = -columns[0] * np.all(columns == columns[:1], axis=0)
        stored = sparse.hstack([self.stored, sparse.csr_array(columns + shift)], format="csr")
        return SparseMatrix(stored, np.append(self.shift, shift))


def _dense(stored: Any, shift: np.ndarray) -> np.ndarray:
    rows, columns = stored.shape
    require_memory(
        16 * rows * columns,
        f"As a dense table, {rows:,} rows of {columns:,} sparse predictors",
        "Use fewer rows or columns.",
    )
    dense = stored.toarray()
    dense -= shift
    return dense


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseDesign(Design):
    """Its stored values are in the order of their rows."""

    values: Any
    rows: Any
    places: Any  # the column of each
    shift: Any
    num_rows: int = field(metadata={"static": True})
    taken: Any = None  # the rows of a minibatch, inside compiled code

    @classmethod
    def of(cls, matrix: SparseMatrix) -> Self:
        stored = matrix.stored.sorted_indices().tocoo()
        return cls(stored.data, stored.row, stored.col, matrix.shift, len(matrix))

    @classmethod
    def encoding(cls, raw: sparse.csr_array, centre: np.ndarray, scale: np.ndarray) -> Self:
        """For (raw − centre) / scale."""
        is_far = np.abs(centre) > _FARTHEST_SHIFT * scale
        if is_far.any():
            ones = sparse.csr_array(np.ones((raw.shape[0], 1)))
            raw = raw - ones @ sparse.csr_array((centre * is_far)[None])
        stored = sparse.csr_array(
            (raw.data / scale[raw.indices], raw.indices, raw.indptr), raw.shape
        )
        return cls.of(SparseMatrix(stored, centre * ~is_far / scale))

    def decoded(self, centre: np.ndarray, scale: np.ndarray) -> sparse.csr_array:
        """The inverse of `encoding`."""
        raw = self.matrix.stored @ sparse.diags_array(scale)
        ones = sparse.csr_array(np.ones((len(self), 1)))
        return (raw + ones @ sparse.csr_array((centre * (self.shift == 0))[None])).tocsr()

    @cached_property
    def matrix(self) -> SparseMatrix:
        values, rows, places, shift = jax.device_get(
            (self.values, self.rows, self.places, self.shift)
        )
        return SparseMatrix(sparse.csr_array((values, (rows, places)), self.shape), shift)

    @property
    def shape(self) -> tuple[int, int]:
        return self.num_rows if self.taken is None else len(self.taken), len(self.shift)

    @property
    def num_stored(self) -> int:
        return len(self.values)

    def __matmul__(self, coefficients: Array) -> Array:
        if not isinstance(coefficients, Array):
            return self.matrix @ coefficients
        terms = self.values[:, None] * coefficients[self.places]
        sums = jax.ops.segment_sum(terms, self.rows, self.num_rows, indices_are_sorted=True)
        return (sums if self.taken is None else sums[self.taken]) - self.shift[None] @ coefficients

    def squared_products(self, by_row: np.ndarray) -> np.ndarray:
        return self.matrix.squared_products(np.asarray(by_row))

    def take(self, rows: Any, capacity: int | None = None) -> Self:
        """Compiled code cannot tell how many values they hold, and so multiplies by all."""
        if isinstance(rows, jax.core.Tracer) or isinstance(self.values, jax.core.Tracer):
            return replace(self, taken=rows if self.taken is None else self.taken[rows])
        return self.of(replace(self.matrix, stored=self.matrix.stored[rows]))

    def blanked(self, counted: np.ndarray) -> Self:
        """Only of their stored values."""
        return replace(self, values=self.values * counted[self.rows])

    def joined(self, later: Inputs) -> Self:
        """The later rows may be dense. A zero of theirs is then the shift itself, and cancels."""
        if isinstance(later, SparseDesign):
            more = later.matrix.stored
        else:
            more = sparse.csr_array(later.to_dense() + self.shift)
        stored = sparse.vstack([self.matrix.stored, more], format="csr")
        return self.of(replace(self.matrix, stored=stored))

    def columns(self, places: Sequence[int] | np.ndarray) -> Any:
        return self.matrix[:, np.asarray(places, int)]

    def only(self, places: np.ndarray) -> Design:
        return self.of(self.matrix.only(places))

    def with_columns(self, places: Any, columns: np.ndarray) -> Design:
        order = np.arange(self.shape[1])
        order[places] = self.shape[1] + np.arange(columns.shape[1])
        return self.of(self.matrix.beside(columns).only(order))

    def to_dense(self) -> Any:
        return self.matrix[:]

    def densified(self) -> Inputs:
        return DenseDesign(self.to_dense())
