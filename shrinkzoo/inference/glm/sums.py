"""A linear model's log likelihood as sums over rows, which parts of a table can add up.

To second order they are all that the rows say. Under Gaussian noise they are all that they say.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.inference.engine.parameters import parameters_at
from shrinkzoo.inference.glm.expansion import OFF_ZERO
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.rows import Response, Rows
from shrinkzoo.runtime.compiling import LIGHT_COMPILE

_RANK_TOLERANCE = 1e-14  # of a correlation matrix's eigenvalues


class Point(NamedTuple):
    """Or several, on a first axis."""

    coefficients: np.ndarray  # the intercept, and then one for each input
    reals: np.ndarray  # of the likelihood's parameters

    @property
    def flat(self) -> np.ndarray:
        return np.concatenate(self, axis=-1)

    def moved(self, step: np.ndarray) -> "Point":
        return Point(*np.split(self.flat + step, [self.coefficients.shape[-1]], axis=-1))

    def predictor(self, rows: Rows) -> np.ndarray:
        """With their offset."""
        predictor = self.coefficients[..., 1:] @ rows.inputs.to_dense().T
        predictor += self.coefficients[..., :1]
        predictor += rows.offsets
        return predictor


class Expanded(NamedTuple):
    """Around a point, in its flattened variables."""

    value: Any
    slope: Any
    curvature: Any  # the negative Hessian
    moments: Any  # the weighted sums of 1, of each input, and of each input's square

    def at(self, steps: np.ndarray) -> np.ndarray:
        """For each row of steps from that point."""
        return self.value + np.vecdot(steps, self.slope - steps @ self.curvature / 2)


def cross_products(rows: Rows) -> np.ndarray:
    """Of the columns 1, the inputs and y, weighted."""
    return _bordered(rows.inputs.to_dense(), rows.weights, rows.response["y"])


def expand_sums(likelihood: Likelihood, point: Point, rows: Rows, size: int) -> Expanded:
    """The rows are padded to this size, so that one shape is compiled."""
    matrix = rows.inputs.to_dense()
    padded = _padded((rows.response, rows.weights, point.predictor(rows)), size)
    found = jax.device_get(_derivatives(likelihood, point.reals, *padded))
    values, scores, bends = (x[: len(rows)] for x in found)
    by_row = np.column_stack([scores[:, 0], -bends[:, 0, 1:], rows.weights])
    products = np.vstack([by_row.sum(0), matrix.T @ by_row])
    coupling = products[:, 1:-1]
    curvature = np.block(
        [[_bordered(matrix, -bends[:, 0, 0]), coupling], [coupling.T, -bends[:, 1:, 1:].sum(0)]]
    )
    squares = rows.inputs.mean_squares(rows.weights) * products[0, -1]
    slope = np.append(products[:, 0], scores[:, 1:].sum(0))
    return Expanded(values.sum(), slope, curvature, np.append(products[:, -1], squares))


def log_likelihoods(likelihood: Likelihood, points: Point, rows: Rows, size: int) -> np.ndarray:
    response, weights = _padded((rows.response, rows.weights), size)
    predictors = np.pad(points.predictor(rows), [(0, 0), (0, size - len(rows))])
    return np.asarray(_values(likelihood, points.reals, response, weights, predictors))


def stand_ins(products: np.ndarray, count: int) -> np.ndarray:
    """So many rows of equal weight that have these `cross_products`, without the column of ones."""
    mean = products[0, 1:] / products[0, 0]
    covariance = products[1:, 1:] / products[0, 0] - np.outer(mean, mean)
    sds = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    sizes, axes = np.linalg.eigh(covariance / np.outer(sds, sds))
    root = axes * np.sqrt(np.where(sizes > _RANK_TOLERANCE, sizes, 0)) @ axes.T * sds
    noise = np.random.default_rng(0).normal(size=(count, len(mean)))
    return mean + np.sqrt(count) * np.linalg.qr(noise - noise.mean(0))[0] @ root


def _bordered(matrix: np.ndarray, weights: np.ndarray, *more: np.ndarray) -> np.ndarray:
    """The weighted products of the columns 1, those of the matrix, and any more."""
    if np.all(weights == 1):
        inner = matrix.T @ matrix
    elif np.all(weights >= 0):
        scaled = matrix * np.sqrt(weights)[:, None]
        inner = scaled.T @ scaled  # which BLAS knows to be symmetric
    else:
        inner = matrix.T * weights @ matrix
    border = np.column_stack([np.ones(len(matrix)), *more])
    weighted = border * weights[:, None]
    cross = matrix.T @ weighted
    whole = np.block([[inner, cross], [cross.T, border.T @ weighted]])
    order = np.r_[len(inner), : len(inner), len(inner) + 1 : len(whole)]
    return whole[np.ix_(order, order)]


def _padded(tree: Any, size: int) -> Any:
    return jax.tree.map(lambda x: np.pad(x, [(0, size - len(x))] + [(0, 0)] * (x.ndim - 1)), tree)


@jax.jit(compiler_options=LIGHT_COMPILE)
@partial(jax.vmap, in_axes=(None, None, 0, 0, 0))
def _derivatives(
    likelihood: Likelihood, reals: Array, response: Response, weight: Array, predictor: Array
) -> tuple[Array, Array, Array]:
    """Of one row, in its predictor and then the reals."""
    one_row = {name: value[None] for name, value in response.items()}

    def log_density(variables: Array) -> Array:
        parameters = parameters_at(likelihood, variables[1:])[0]
        return weight * likelihood.log_prob(variables[None, :1] + OFF_ZERO, parameters, one_row)[0]

    variables = jnp.append(predictor, reals)
    slope = jax.jacfwd(log_density)
    return log_density(variables), slope(variables), jax.jacfwd(slope)(variables)


@jax.jit(compiler_options=LIGHT_COMPILE)
def _values(
    likelihood: Likelihood, reals: Array, response: Response, weights: Array, predictors: Array
) -> Array:
    """One point after another, so that the temporary arrays are small."""

    def value(point: tuple[Array, Array]) -> Array:
        own_reals, predictor = point
        parameters = parameters_at(likelihood, own_reals)[0]
        return weights @ likelihood.log_prob(predictor[:, None], parameters, response)

    return jax.lax.map(value, (reals, predictors))
