"""A square root of a design's weighted cross products, as an operator."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from shrinkzoo.models.design import Design
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.models.sparse import SparseDesign
from shrinkzoo.runtime.memory import blocks

_COPIED_CELLS = 8_000_000  # of the design, at once


class WithOnes:
    """A design matrix, with a last column of ones if there is an intercept."""

    def __init__(self, inputs: Design, has_intercept: bool) -> None:
        self.inputs = inputs
        self.num_ones = int(has_intercept)
        self.shape = len(inputs), inputs.shape[1] + self.num_ones

    def rows(self, places: slice | np.ndarray) -> np.ndarray:
        inputs = self.inputs.matrix[places]
        return np.hstack([inputs, np.ones((len(inputs), self.num_ones))])

    def columns(self, places: np.ndarray) -> np.ndarray:
        is_input = places < self.inputs.shape[1]
        columns = np.ones((self.shape[0], len(places)))
        columns[:, is_input] = self.inputs.columns(places[is_input])
        return columns

    def times(self, draws: np.ndarray | PackedDraws, rows: np.ndarray) -> np.ndarray:
        """These rows of it · each draw."""
        parts = blocks(len(rows), self.shape[1], _COPIED_CELLS)
        return np.concatenate([_times(self.rows(rows[part]), draws) for part in parts], axis=1)


class Root(ABC):
    """A matrix R with the columns of the design X, such that RᵀR = Xᵀ · diag(weights) · X."""

    lengths: np.ndarray  # of its columns, squared
    basis: Any  # B, such that X = B · R

    @staticmethod
    def of(design: WithOnes, weights: np.ndarray) -> "Root":
        rows, columns = design.shape
        is_tall = rows > columns and not isinstance(design.inputs, SparseDesign)
        return _Triangle(design, weights) if is_tall else _Scaled(design, weights)

    def __len__(self) -> int:
        return self.basis.shape[1]

    @abstractmethod
    def columns(self, places: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def times(self, draws: np.ndarray | PackedDraws) -> np.ndarray:
        """R · each draw, for draws of shape (draws, columns, outputs)."""

    @abstractmethod
    def products(self, vectors: np.ndarray) -> np.ndarray:
        """vectors · R, for vectors on the last axis."""


class _Triangle(Root):
    """For a tall design, the triangular factor."""

    def __init__(self, design: WithOnes, weights: np.ndarray) -> None:
        roots = np.sqrt(weights)[:, None]
        basis, self._matrix = np.linalg.qr(design.rows(slice(None)) * roots)
        self.basis = basis / roots
        self.lengths = np.sum(self._matrix**2, axis=0)

    def columns(self, places: np.ndarray) -> np.ndarray:
        return self._matrix[:, places]

    def times(self, draws: np.ndarray | PackedDraws) -> np.ndarray:
        return _times(self._matrix, draws)

    def products(self, vectors: np.ndarray) -> np.ndarray:
        return np.tensordot(vectors, self._matrix, 1)


class _Scaled(Root):
    """For a wide or sparse design, itself with its rows scaled. It is never copied whole."""

    def __init__(self, design: WithOnes, weights: np.ndarray) -> None:
        self._design = design
        self._roots = np.sqrt(weights)
        self.basis = sparse.diags_array(1 / self._roots, format="csr")
        of_inputs = design.inputs.squared_products(weights)
        self.lengths = np.append(of_inputs, np.full(design.num_ones, weights.sum()))

    def columns(self, places: np.ndarray) -> np.ndarray:
        return self._design.columns(places) * self._roots[:, None]

    def times(self, draws: np.ndarray | PackedDraws) -> np.ndarray:
        return self._design.times(draws, np.arange(len(self))) * self._roots[:, None]

    def products(self, vectors: np.ndarray) -> np.ndarray:
        scaled = (vectors * self._roots).reshape(-1, len(self))
        inputs = self._design.inputs.matrix
        products = np.empty((len(scaled), len(self.lengths)))
        products[:, : inputs.shape[1]] = scaled @ inputs
        products[:, inputs.shape[1] :] = scaled.sum(1, keepdims=True)
        return products.reshape(*vectors.shape[:-1], len(self.lengths))


def _times(matrix: np.ndarray, draws: np.ndarray | PackedDraws) -> np.ndarray:
    if isinstance(draws, PackedDraws):
        return matrix @ draws
    return np.tensordot(draws, matrix, (1, 1)).mT  # one product, rather than one for each draw
