"""A linear model whose rows are Gaussian, with its weights integrated out or drawn.

Given the prior variance d of each weight and the noise sd, the work is one Cholesky factor: of a
matrix over the rows if they are fewer, and else over the columns.
"""

from math import prod
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import KEPT_BYTES
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.joint import Target
from shrinkzoo.models.likelihoods.law import Augmented
from shrinkzoo.runtime.memory import blocks

_DESIGN_CELLS = 4_000_000  # that are transposed at once


def require_linear(method: str, target: Target) -> None:
    if not target.model.terms:
        raise InputError(
            f"{method} serves only the linear model, not {target.model.name}. Use vadam, or nuts "
            "for a small network."
        )


def require_gaussian(method: str, target: Target) -> None:
    require_linear(method, target)
    if not target.likelihood.gaussian:
        raise InputError(
            f"{method} serves only the normal likelihood, not {target.likelihood.name}. Use "
            f"{'gibbs, ' * target.likelihood.augmentable}nuts or vadam."
        )


def closed_form_memory(target: Target, draws: int) -> float:
    rows = len(target.rows)
    columns = target.num_weights
    return KEPT_BYTES * draws * columns + 64 * min(rows, columns) ** 2


def block_widths(target: Target) -> dict[str, int]:
    """How many coefficients each block has for one output, in the order of `design`."""
    return {name: prod(shape[:-1]) for name, shape in target.shapes.items()}


def design(target: Target) -> np.ndarray:
    """A row per coefficient of one output, shrunk ones first, and a column per row."""
    inputs = jax.device_get(target.rows.inputs)
    width = sum(block_widths(target).values())
    matrix = np.empty((width, len(inputs)))
    for part in blocks(len(inputs), width, _DESIGN_CELLS):
        columns: Arrays = {}
        for term in target.model.terms:
            columns |= term.columns(inputs.take(part), target.layout)
        np.concatenate([columns[name].T for name in target.shapes], out=matrix[:, part])
    return matrix


def weighted_table(target: Target) -> np.ndarray:
    """The columns of `design` and then y, with each row scaled by the root of its weight."""
    table = np.column_stack([design(target).T, target.rows.response["y"]])
    return table * np.sqrt(np.asarray(target.rows.weights))[:, None]


def stack(target: Target, arrays: Tree) -> Array:
    """One value per row of `design` and output, from arrays that broadcast to the blocks."""
    outputs = target.layout.num_outputs
    widths = block_widths(target).items()
    return jnp.concatenate([jnp.broadcast_to(arrays[x], (width, outputs)) for x, width in widths])


def split(target: Target, values: Array) -> Tree:
    """The inverse of `stack`. The values for a single output may lack that axis."""
    ends = np.cumsum(list(block_widths(target).values()))
    parts = zip(target.shapes.items(), jnp.split(values, ends[:-1]), strict=True)
    return {name: part.reshape(*shape[:-1], -1) for (name, shape), part in parts}


def unstack(target: Target, weights: Array) -> Tree:
    """Coefficients of shape (rows of `design`, outputs), as the model applies them."""
    shrunk = len(target.layout.shrunk)
    if weights.shape[1] > 1:  # wide blocks sum to zero over the classes
        weights = weights.at[shrunk:].add(-weights[shrunk:].mean(1, keepdims=True))
    parts = split(target, weights)
    return {term.name: term.assemble(parts, target.layout) for term in target.model.terms}


def log_det(root: Array) -> Array:
    """Half the log determinant of a matrix, from its Cholesky factor."""
    return jnp.log(root.diagonal()).sum()


class Wide(NamedTuple):
    """Rows scaled to unit precision. A step costs O(n²p)."""

    inputs: Array  # (rows, weights)
    response: Array

    @classmethod
    def of(cls, columns: Array, rows: Augmented) -> "Wide":
        roots = jnp.sqrt(rows.precision)
        return cls(columns.T * roots[:, None], rows.response * roots)

    @property
    def columns(self) -> Array:
        return self.inputs.T

    @property
    def squares(self) -> Array:
        return jnp.sum(self.inputs**2, axis=0)

    def products(self, index: Array) -> Array:
        """Of one column with all."""
        return self.inputs[:, index] @ self.inputs

    def misfit(self, weights: Array) -> Array:
        return jnp.sum((self.response - weights @ self.columns) ** 2)

    def kernel(self, variances: Array) -> Array:
        """X·diag(d)·Xᵀ, which the methods below take so that it can be reused."""
        scaled = self.inputs * variances[None]
        return scaled @ self.inputs.T  # XLA is twice as fast this way round

    def exchanged(self, kernel: Array, change: Array, pair: Array) -> Array:
        """The kernel once `change` is added to one variance and taken from another."""
        first = self.inputs[:, pair[0]]
        second = self.inputs[:, pair[1]]
        return kernel + change * (jnp.outer(first, first) - jnp.outer(second, second))

    def root(self, kernel: Array, noise: Array) -> Array:
        return cholesky(kernel / noise**2 + jnp.eye(len(kernel)))

    def evidence(self, kernel: Array, variances: Array, noise: Array) -> Array:
        """log p(response | d, noise), without the factor noise^−rows."""
        root = self.root(kernel, noise)
        white = solve_triangular(root, self.response / noise, lower=True)
        return -white @ white / 2 - log_det(root)

    def draw(self, kernel: Array, variances: Array, noise: Array, standard: Array) -> Array:
        """By Bhattacharya, Chakraborty & Mallick (2016), from weights + rows standard normals."""
        prior = jnp.sqrt(variances) * standard[: len(variances)]
        gap = self.response - prior @ self.columns - noise * standard[len(variances) :]
        pull = cho_solve((self.root(kernel, noise), True), gap / noise**2)
        return prior + variances * (self.columns @ pull)

    def moments(self, variances: Array, noise: Array) -> "Moments":
        root = self.root(self.kernel(variances), noise)
        white = solve_triangular(root, self.columns.T / noise, lower=True)
        mean = variances * (solve_triangular(root, self.response / noise, lower=True) @ white)
        learned = variances * jnp.sum(white**2, axis=0)
        return Moments(
            mean, variances * jnp.maximum(1 - learned, 1e-15), learned.sum(), log_det(root)
        )


class Tall(NamedTuple):
    """Sums over the rows, so that a step costs O(p³) however many there are.

    The misfit is expanded around a good fit, since around zero it would cancel to nothing.
    """

    gram: Array
    origin: Array
    slope: Array  # Xᵀ · residuals at the origin
    least: Array  # the misfit there

    @classmethod
    def of(cls, columns: Array, rows: Augmented, origin: Array) -> "Tall":
        weighted = columns * rows.precision[None]
        residuals = rows.response - origin @ columns
        return cls(
            weighted @ columns.T, origin, weighted @ residuals, rows.precision @ residuals**2
        )

    @property
    def squares(self) -> Array:
        return self.gram.diagonal()

    @property
    def pull(self) -> Array:
        return self.slope + self.gram @ self.origin

    def products(self, index: Array) -> Array:
        return self.gram[index]

    def misfit(self, weights: Array) -> Array:
        shift = weights - self.origin
        return self.least + shift @ (self.gram @ shift - 2 * self.slope)

    def kernel(self, variances: Array) -> Array:
        return jnp.zeros(())  # there is nothing worth reusing

    def root(self, sds: Array, noise: Array) -> Array:
        """Of the posterior precision of the weights over their prior sds, which may be zero."""
        return cholesky(jnp.outer(sds, sds) * self.gram / noise**2 + jnp.eye(len(sds)))

    def evidence(self, kernel: Array, variances: Array, noise: Array) -> Array:
        sds = jnp.sqrt(variances)
        root = self.root(sds, noise)
        scaled = cho_solve((root, True), sds * self.pull / noise**2)
        return -(self.misfit(sds * scaled) / noise**2 + scaled @ scaled) / 2 - log_det(root)

    def draw(self, kernel: Array, variances: Array, noise: Array, standard: Array) -> Array:
        sds = jnp.sqrt(variances)
        root = self.root(sds, noise)
        return sds * cho_solve(
            (root, True), sds * self.pull / noise**2 + root @ standard[: len(sds)]
        )

    def moments(self, variances: Array, noise: Array) -> "Moments":
        sds = jnp.sqrt(variances)
        root = self.root(sds, noise)
        inverse = cho_solve((root, True), jnp.eye(len(sds)))
        mean = sds * cho_solve((root, True), sds * self.pull / noise**2)
        return Moments(
            mean, variances * inverse.diagonal(), len(sds) - inverse.trace(), log_det(root)
        )


class Moments(NamedTuple):
    """Of the weights' Gaussian posterior."""

    mean: Array
    variance: Array
    degrees: Array  # the trace of the hat matrix
    volume: Array  # ½ log det(prior covariance ÷ posterior covariance)


type Regression = Wide | Tall


def num_normals(rows: Regression) -> int:
    """How many `draw` takes."""
    return sum(rows.inputs.shape) if isinstance(rows, Wide) else len(rows.gram)


def prior_variances(target: Target, rows: Regression, precision: Tree) -> Array:
    """Of one output's weights. A flat prior gets one too wide to make any difference."""
    stacked = stack(target, precision)[:, 0]
    return 1 / jnp.where(stacked > 0, stacked, 1e-30 * rows.squares)


def cholesky(matrix: Array) -> Array:
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)


def summarize(target: Target) -> Regression:
    """The one pass over the rows of a Gaussian likelihood, in NumPy so that nothing is compiled."""
    host = jax.device_get(target)
    columns = cast(Any, design(target))
    rows = host.likelihood.augment(None, None, {}, host.rows, 0)
    if len(columns) > columns.shape[1]:
        roots = np.sqrt(rows.precision)
        return jax.device_put(Wide(columns.T * roots[:, None], rows.response * roots))
    sums = Tall.of(columns, rows, 0 * columns[:, 0])
    sizes = np.sqrt(sums.squares) + 1e-150
    steadied = sums.gram / np.outer(sizes, sizes) + 1e-10 * np.eye(len(columns))
    origin: Any = np.linalg.solve(steadied, sums.slope / sizes) / sizes
    return jax.device_put(Tall.of(columns, rows, origin))
