"""Linear algebra on many small matrices, which are on the last two axes.

On a CPU, JAX calls LAPACK for one matrix after another. A few steps over all of them are quicker.
"""

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

_SMALL = 4  # rows


def times(left: Array, right: Array) -> Array:
    """The matrix product. Their leading axes broadcast."""
    left, right = _aligned(left, right)
    if left.shape[-1] > _SMALL:
        return left @ right
    return jnp.sum(left[..., None] * right[..., None, :, :], axis=-2)


def applied(matrices: Array, vectors: Array) -> Array:
    return times(matrices, vectors[..., None])[..., 0]


def inverse_root(matrices: Array) -> Array:
    """The inverse of the Cholesky factor: a lower triangular W, for which WᵀW is the inverse."""
    size = matrices.shape[-1]
    identity = jnp.broadcast_to(jnp.eye(size, dtype=matrices.dtype), matrices.shape)
    if size > _SMALL:
        return solve_triangular(jnp.linalg.cholesky(matrices), identity, lower=True)
    rows = []
    left = jnp.concatenate([matrices, identity], axis=-1)
    for step in range(size):  # of Gaussian elimination
        row = left[..., :1, :] / jnp.sqrt(left[..., :1, step : step + 1])
        rows.append(row[..., size:])
        left = left[..., 1:, :] - row[..., step + 1 : size].mT * row
    return jnp.concatenate(rows, axis=-2)


def log_diagonal(triangular: Array) -> Array:
    """The log determinant."""
    return jnp.log(jnp.diagonal(triangular, axis1=-2, axis2=-1)).sum(-1)


def _aligned(*arrays: Array) -> list[Array]:
    ndim = max(array.ndim for array in arrays)
    return [array.reshape(*[1] * (ndim - array.ndim), *array.shape) for array in arrays]
