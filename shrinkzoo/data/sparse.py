"""Tables that are mostly zeros, and are never made dense."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkzoo.data.checks import LARGEST, is_sparse_frame

FEWEST_CELLS = 1_000_000  # below which a dense table costs next to nothing, and is quicker
_DENSEST = 0.25  # the share of stored values, above which a dense table is hardly larger


class SparseTable(NamedTuple):
    matrix: sparse.csr_array  # of finite floats
    header: pd.DataFrame  # with its columns' names, and no rows
    index: pd.Index
    named: bool

    @classmethod
    def of(cls, X: Any) -> Self | None:
        """From a SciPy matrix, or a frame of sparse columns.

        None for any other table, and for one that is better made dense. That includes one with
        missing or infinite values, which are imputed or refused there.
        """
        named = is_sparse_frame(X)
        if not (named or sparse.issparse(X)) or X.ndim != 2:
            return None
        cells = X.shape[0] * X.shape[1]
        if cells < FEWEST_CELLS or (not named and X.dtype.kind not in "biuf"):
            return None
        names = pd.Index(map(str, X.columns) if named else map("x{}".format, range(X.shape[1])))
        matrix = sparse.csr_array(X.sparse.to_coo() if named else X, dtype=float, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        is_plain = names.is_unique and np.all(np.abs(matrix.data) <= LARGEST)
        if not is_plain or matrix.nnz > _DENSEST * cells:
            return None
        header = pd.DataFrame(np.zeros((0, len(names))), columns=names)
        return cls(matrix, header, X.index if named else pd.RangeIndex(X.shape[0]), named)

    @property
    def without_columns(self) -> pd.DataFrame:
        """What stands for it wherever only its rows matter."""
        return pd.DataFrame(index=self.index)


def sparse_frame(matrix: sparse.sparray, names: list[str]) -> pd.DataFrame:
    """Some versions of pandas' own conversion take the values that are left out for missing."""
    by_column = sparse.csc_array(matrix, dtype=float)
    columns = (by_column[:, [place]] for place in range(len(names)))
    arrays = dict(zip(names, map(pd.arrays.SparseArray.from_spmatrix, columns), strict=True))
    return pd.DataFrame(arrays, copy=False)


def locate_sparse(
    matrix: sparse.csr_array, weights: np.ndarray, centred: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, and then what `encoder.locate` gives."""
    stored = matrix[weights > 0].tocoo()
    shares = weights[weights > 0] / weights.sum()
    own = shares[stored.row]
    width = matrix.shape[1]
    mean = np.bincount(stored.col, own * stored.data, width)
    centre = mean * centred
    is_full = np.bincount(stored.col, minlength=width) == len(shares)
    of_zeros = np.where(is_full, 0, 1 - np.bincount(stored.col, own, width)) * centre**2
    size = np.sqrt(
        np.bincount(stored.col, own * (stored.data - centre[stored.col]) ** 2, width) + of_zeros
    )
    if centred:
        ranges = stored.max(0).toarray() - stored.min(0).toarray()
        size = np.where(ranges > 1e-15 * np.abs(centre), size, 0.0)
    return mean, centre, size
