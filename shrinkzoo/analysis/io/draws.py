"""Packed draws in a saved fit: in float32 among the others, or sparse in a group of their own."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from shrinkzoo.analysis.io.datatree import arrays_of
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.packed import PackedDraws

SPARSE_GROUP = "sparse_posterior"
_CSR_PARTS = ("data", "indices", "indptr")


def dense_draws(draws: dict[str, Any]) -> Arrays:
    """Those for the group "posterior"."""
    return {
        name: x.settled().matrix.reshape(x.shape) if isinstance(x, PackedDraws) else x
        for name, x in draws.items()
        if not _is_sparse(x)
    }


def add_packed_draws(tree: xr.DataTree, draws: dict[str, Any]) -> None:
    """Add the sparse ones, and name all that are packed."""
    names = [name for name, x in draws.items() if isinstance(x, PackedDraws)]
    if names:
        tree.attrs["packed"] = " ".join(names)
    arrays: Arrays = {}
    for name, packed in draws.items():
        if _is_sparse(packed):
            matrix = packed.settled().matrix
            arrays |= {f"{name}_{part}": getattr(matrix, part) for part in _CSR_PARTS}
            arrays[f"{name}_shape"] = np.array(packed.shape)
    if arrays:
        tree[SPARSE_GROUP] = xr.Dataset({name: (f"{name}_dim", x) for name, x in arrays.items()})


def read_draws(tree: xr.DataTree) -> dict[str, Any]:
    """Packed as they were when saved."""
    draws: dict[str, Any] = arrays_of(tree, "posterior")
    stored = arrays_of(tree, SPARSE_GROUP)
    for name in tree.attrs.get("packed", "").split():
        if name not in draws:
            shape = tuple(stored[f"{name}_shape"].tolist())
            parts = tuple(stored[f"{name}_{part}"] for part in _CSR_PARTS)
            matrix = sparse.csr_array(parts, (shape[0] * shape[1], np.prod(shape[2:])))
            matrix.check_format()  # as SciPy trusts the indices with raw memory
            draws[name] = PackedDraws(matrix, shape)
        else:
            shape = draws[name].shape
            draws[name] = PackedDraws(draws[name].reshape(shape[0] * shape[1], -1), shape)
    return draws


def _is_sparse(draws: Any) -> bool:
    return isinstance(draws, PackedDraws) and draws.is_sparse
