"""Very many draws of very many coefficients, in a fraction of the memory of an array."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import prod
from typing import Any, Self

import numpy as np
from scipy import sparse

from shrinkzoo.models.arrays import Shape
from shrinkzoo.runtime.memory import blocks, require_memory

_SINGLE = np.finfo(np.float32)
_NARROWEST = 1e-5  # a range of draws over their size, of which float32 resolves a hundredth


@dataclass(frozen=True, eq=False)
class PackedDraws:
    """It stands for a float64 array whose leading axes are draws, and the others coefficients.

    It has the part of NumPy's interface that keeps those two apart. `np.asarray` gives the array.
    """

    matrix: Any  # (draws, coefficients): CSR, or else dense and in float32 if that will do
    shape: Shape
    factors: np.ndarray | None = None  # of the columns, so that a change of units copies nothing

    __array_ufunc__ = None  # NumPy's operators defer to those below

    @classmethod
    def of(cls, array: np.ndarray, draw_axes: int, is_sparse: bool) -> Self:
        matrix = array.reshape(prod(array.shape[:draw_axes]), -1)
        return cls(_nonzeros(matrix) if is_sparse else _single(matrix), array.shape)

    @classmethod
    def in_places(cls, values: np.ndarray, places: np.ndarray, width: int) -> Self:
        """Of shape (draws, `width`, outputs), and zero but for `values` in these rows."""
        count, _, outputs = values.shape
        columns = np.arange(width * outputs).reshape(width, outputs)[places].ravel()
        starts = np.arange(count + 1) * len(columns)
        parts = values.flatten(), np.tile(columns, count), starts
        matrix = sparse.csr_array(parts, (count, width * outputs))
        matrix.sort_indices()
        return cls(matrix, (count, width, outputs))

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.matrix)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        count, width = self.matrix.shape
        require_memory(
            8 * self.size,
            f"As a dense array, {count:,} draws of {width:,} coefficients",
            "Use the summary and the predictions, or fit with fewer draws.",
        )
        return self._dense(self.matrix).reshape(self.shape).astype(dtype or float, copy=False)

    def copy(self) -> Self:
        return self

    def reshape(self, *shape: int) -> Self:
        """No axis may then mix draws and coefficients."""
        return replace(self, shape=np.broadcast_to(0, self.shape).reshape(shape).shape)

    def __getitem__(self, key: Any) -> Self:
        """Some draws. After an ellipsis, a key may only add or drop an axis of length one."""
        key = key if isinstance(key, tuple) else (key,)
        if key[0] is Ellipsis:
            return self.reshape(*np.broadcast_to(0, self.shape)[key].shape)
        rows = np.arange(self.matrix.shape[0]).reshape(*self.shape[: len(key)], -1)[key]
        shape = (*rows.shape[:-1], *self.shape[len(key) :])
        if np.array_equal(rows.ravel(), np.arange(self.matrix.shape[0])):
            return replace(self, shape=shape)
        return replace(self, matrix=self.matrix[rows.ravel()], shape=shape)

    def __mul__(self, factors: Any) -> Self:
        """By a factor for each coefficient."""
        by_column = np.broadcast_to(factors, self.shape[self.ndim - np.ndim(factors) :]).ravel()
        by_column = np.tile(by_column, self.matrix.shape[1] // len(by_column)).astype(float)
        return replace(self, factors=by_column * (1 if self.factors is None else self.factors))

    __rmul__ = __mul__

    def __truediv__(self, divisors: Any) -> Self:
        return self * (1 / divisors)

    def __rmatmul__(self, left: np.ndarray) -> np.ndarray:
        """left · each draw, which is a matrix on the last two axes."""
        *leading, inputs, outputs = self.shape
        rows = np.atleast_2d(left)
        product = np.empty((prod(leading), len(rows), outputs))
        if self.is_sparse:
            matrix = self.settled().matrix
            for output in range(outputs):
                own = matrix[:, output::outputs]
                used = np.unique(own.indices)
                own = own[:, used]
                for part in blocks(len(rows), len(used)):
                    product[:, part, output] = own @ rows[part, used].T
        else:
            for part, block in self._row_blocks():
                by_output = block.reshape(-1, inputs, outputs).swapaxes(1, 2).reshape(-1, inputs)
                product[part] = (by_output @ rows.T).reshape(-1, outputs, len(rows)).swapaxes(1, 2)
        return product.reshape(*leading, *np.shape(left)[:-1], outputs)

    def sparse_products(self, left: sparse.csr_array) -> np.ndarray:
        """As `left @ self`, for draws on one axis."""
        outputs = self.shape[-1]
        expanded = sparse.kron(left, sparse.eye_array(outputs), format="csr")
        if self.is_sparse:
            product = (self.settled().matrix @ expanded.T).toarray()
        else:
            product = np.concatenate([block @ expanded.T for _, block in self._row_blocks()])
        return product.reshape(len(self), -1, outputs)

    def mean(self, axis: int, keepdims: bool = False) -> np.ndarray:
        """Over the one axis of draws, as are `std` and `any`."""
        assert axis == 0
        mean = weighted_sums(np.full((1, len(self)), 1 / len(self)), self)
        return mean if keepdims else mean[0]

    def std(self, axis: int) -> np.ndarray:
        assert axis == 0
        return self.by_column(lambda block: block.std(0)).reshape(self.shape[1:])

    def any(self, axis: int | tuple[int, ...]) -> np.ndarray:
        found = self.by_column(lambda block: block.any(0))
        return found.reshape(1, *self.shape[1:]).any(axis)

    def columns(self, places: np.ndarray | slice) -> np.ndarray:
        """Some of the flattened coefficients, as (draws, coefficients)."""
        return self._dense(self.matrix[:, places], places)

    def by_column(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """What reduces (draws, coefficients) to (..., coefficients), a block at a time."""
        count, width = self.matrix.shape
        matrix = self.matrix.tocsc() if self.is_sparse else self.matrix
        used = np.flatnonzero(np.diff(matrix.indptr)) if self.is_sparse else np.arange(width)
        results = np.repeat(function(np.zeros((count, 1))), width, axis=-1)
        for part in blocks(len(used), count):
            places = used[part] if self.is_sparse else part
            results[..., places] = function(self._dense(matrix[:, places], places))
        return results

    def mapped(self, function: Callable[[slice, np.ndarray], np.ndarray]) -> Self:
        """Each draw changed, a block at a time. The function also gets the block's place."""
        changed = (
            function(part, block.reshape(-1, *self.shape[1:])) for part, block in self._row_blocks()
        )
        return self._collected(changed, len(self), self.is_sparse)

    def settled(self) -> Self:
        """With its factors multiplied in."""
        if self.factors is None:
            return self
        if not self.is_sparse:
            scaled = (block for _, block in self._row_blocks())
            return self._collected(scaled, self.matrix.shape[0], False).reshape(*self.shape)
        matrix = self.matrix.copy()
        matrix.data *= self.factors[matrix.indices]
        matrix.eliminate_zeros()
        return type(self)(matrix, self.shape)

    @classmethod
    def _collected(cls, arrays: Iterator[np.ndarray], count: int, is_sparse: bool) -> Self:
        """From `count` draws in all, on the first axis of one array after another."""
        first = cls.of(next(arrays), 1, is_sparse)
        shape = count, *first.shape[1:]
        matrices = chain([first.matrix], (cls.of(x, 1, is_sparse).matrix for x in arrays))
        if is_sparse:
            return cls(_stacked(list(matrices)), shape)
        whole = np.empty((count, first.matrix.shape[1]), np.float32)
        start = 0
        for matrix in matrices:
            if matrix.itemsize > whole.itemsize:
                earlier = whole[:start]
                whole = np.empty(whole.shape)
                whole[:start] = earlier
            whole[start : start + len(matrix)] = matrix
            start += len(matrix)
        return cls(whole, shape)

    def _row_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for part in blocks(*self.matrix.shape):
            yield part, self._dense(self.matrix[part])

    def _dense(self, matrix: Any, places: np.ndarray | slice = slice(None)) -> np.ndarray:
        values = matrix.toarray() if self.is_sparse else matrix.astype(float)
        if self.factors is not None:
            values *= self.factors[places]
        return values


def settled(draws: Any) -> Any:
    """As they are to be kept. Like the functions below, it takes packed draws or an array."""
    return draws.settled() if isinstance(draws, PackedDraws) else draws


def on_host(draws: Any) -> Any:
    return draws if isinstance(draws, PackedDraws) else np.asarray(draws)


def count_stored(draws: Any) -> int:
    return draws.matrix.size if isinstance(draws, PackedDraws) else draws.size


def by_column(function: Callable[[np.ndarray], np.ndarray], draws: Any) -> np.ndarray:
    """As `PackedDraws.by_column`, for draws whose coefficients are on one last axis."""
    if isinstance(draws, PackedDraws):
        return draws.by_column(function)
    return function(draws.reshape(-1, draws.shape[-1]))


def map_draws(function: Callable[[slice, np.ndarray], np.ndarray], draws: Any) -> Any:
    """As `PackedDraws.mapped`, for draws on one leading axis."""
    if isinstance(draws, PackedDraws):
        return draws.mapped(function)
    return function(slice(None), draws)


def weighted_sums(shares: np.ndarray, draws: Any) -> np.ndarray:
    """For each row of `shares`, the sum of the draws, which are on one leading axis."""
    if not isinstance(draws, PackedDraws):
        return np.tensordot(shares, draws, 1)
    if draws.is_sparse:
        sums = shares @ draws.settled().matrix
    else:
        sums = draws.by_column(lambda block: shares @ block)
    return sums.reshape(len(shares), *draws.shape[1:])


def one_after_another(pieces: Sequence[Any]) -> Any:
    """Pieces of the same chains, on axes (chain, draw), joined along the second."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if not isinstance(first, PackedDraws):
        return np.concatenate(pieces, axis=1)
    chains, _, *rest = first.shape
    matrices = [
        piece.settled().matrix[number * piece.shape[1] : (number + 1) * piece.shape[1]]
        for number in range(chains)
        for piece in pieces
    ]
    length = sum(piece.shape[1] for piece in pieces)
    return PackedDraws(_stacked(matrices), (chains, length, *rest))


def _stacked(matrices: list[Any]) -> Any:
    if sparse.issparse(matrices[0]):
        return sparse.vstack(matrices, format="csr")
    return np.concatenate(matrices)


def _nonzeros(matrix: np.ndarray) -> sparse.csr_array:
    """Several times as quick as SciPy's conversion."""
    rows, columns = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
    starts = rows.searchsorted(np.arange(len(matrix) + 1))
    index = sparse.get_index_dtype(maxval=max(len(rows), matrix.shape[1]))
    parts = matrix[rows, columns], columns.astype(index), starts.astype(index)
    return sparse.csr_array(parts, matrix.shape)


def _single(matrix: np.ndarray) -> np.ndarray:
    """A copy in float32, unless that would overflow, underflow, or blur a narrow posterior."""
    with np.errstate(over="ignore", under="ignore"):
        single = matrix.astype(np.float32)
    sizes = np.abs(single)
    is_held = sizes.max() <= _SINGLE.max and not matrix[sizes < _SINGLE.tiny].any()
    ranges = np.ptp(matrix, axis=0)
    is_held &= not np.any((ranges > 0) & (ranges < _NARROWEST * sizes[0]))
    return single if is_held else matrix.copy()
