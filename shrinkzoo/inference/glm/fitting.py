"""Maximum likelihood on any subset of a linear model's columns, under any likelihood."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from shrinkzoo.inference.gaussian.linalg import design
from shrinkzoo.inference.glm.expansion import Expansion, expand
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Target
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.sparse import SparseDesign, SparseMatrix
from shrinkzoo.runtime.memory import blocks

RANK_TOLERANCE = 1e-11  # of the largest singular value, below which a direction is rounding
_WIDEST_PREDICTOR = 10.0  # the sd of one pseudo-observation of it, which bounds separable classes
_MAX_STEPS = 60
_HALVINGS = 12
_SETTLED = 1e-3  # nats
_CELLS = 4_000_000  # of a table, that are factored at once
_CACHED_CELLS = 100_000  # that stay in a core's cache


class Estimate(NamedTuple):
    columns: np.ndarray  # places in the design
    weights: np.ndarray  # (columns, outputs)
    covariance: np.ndarray  # of the flattened weights
    expansion: Expansion

    @property
    def log_likelihood(self) -> float:
        return float(self.expansion.log_likelihood)

    @property
    def variances(self) -> np.ndarray:
        """Shaped like the weights. Under a softmax, of each class against their average."""
        return np.diagonal(self._blocks, axis1=1, axis2=2)

    def gains(self, weights: np.ndarray | None = None) -> np.ndarray:
        """For each column, half the squared distance of `weights` from zero, in standard errors."""
        weights = self.weights if weights is None else weights
        precision = np.linalg.pinv(self._blocks, hermitian=True)
        return np.einsum("ca,cab,cb->c", weights, precision, weights) / 2

    @property
    def _blocks(self) -> np.ndarray:
        count, outputs = self.weights.shape
        own = np.einsum("cacb->cab", self.covariance.reshape(count, outputs, count, outputs))
        centring = np.eye(outputs) - (outputs > 1) / outputs
        return centring @ own @ centring


class Glm(ABC):
    """A design matrix, shrunk columns first, with a likelihood and no prior.

    `design` and `matrix` are in column-major order, and may be the same array. Either may be a
    `SparseMatrix` instead.
    """

    def __init__(
        self, likelihood: Likelihood, rows: Rows, matrix: Any, num_shrunk: int, outputs: int
    ) -> None:
        self.likelihood = likelihood
        self.rows = rows
        self.design = matrix
        self.matrix = matrix  # the same, or what stands for it: it has the rows of an `Expansion`
        self.num_shrunk = num_shrunk
        self.outputs = outputs
        self.num_rows = np.count_nonzero(rows.weights)

    @staticmethod
    def of(target: Target) -> "Glm":
        likelihood, rows = jax.device_get((target.likelihood, target.rows))
        kind = LeastSquares if likelihood.gaussian else Scoring
        layout = target.layout
        matrix: Any
        if isinstance(rows.inputs, SparseDesign):
            ones = np.ones((len(rows), int(bool(target.model.output_bias))))
            matrix = rows.inputs.matrix.only([*layout.shrunk, *layout.unshrunk]).beside(ones)
            has_small_factor = (
                matrix.shape[1] ** 2 < matrix.stored.nnz and len(rows) > matrix.shape[1] + 1
            )
            kind = kind if has_small_factor else Scoring
        else:
            matrix = design(target).T
        return kind(likelihood, rows, matrix, len(layout.shrunk), layout.num_outputs)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.matrix, SparseMatrix)

    @property
    def wide(self) -> np.ndarray:
        """The columns that no prior shrinks, which every fit includes."""
        return np.arange(self.num_shrunk, self.matrix.shape[1])

    @property
    def roots(self) -> np.ndarray:
        """Of the weights of the rows of `matrix`, as a column."""
        return np.sqrt(self.rows.weights)[:, None]

    def reweighted(self, weights: np.ndarray) -> Self:
        rows = replace(self.rows, weights=weights)
        return type(self)(self.likelihood, rows, self.design, self.num_shrunk, self.outputs)

    def fit(self, columns: np.ndarray, precision: np.ndarray | None = None) -> Estimate:
        """Perhaps under Gaussian priors with these precisions, of shape (columns, outputs).

        It works on an orthonormal basis of the columns, so collinearity costs no accuracy.
        """
        chosen = self.matrix[:, columns]
        unmix = np.kron(whitening(self.roots * chosen), np.eye(self.outputs))
        basis = chosen @ unmix[:: self.outputs, :: self.outputs]
        penalty = np.zeros(len(unmix)) if precision is None else precision.ravel()
        coordinates, hessian, expansion = self._maximize(basis, unmix.T * penalty @ unmix)
        weights = (unmix @ coordinates.ravel()).reshape(len(columns), self.outputs)
        covariance = unmix @ np.linalg.pinv(hessian, hermitian=True) @ unmix.T
        return Estimate(columns, weights, covariance, expansion)

    def dispersion(self, estimate: Estimate) -> float:
        """How much more the rows' scores vary than the likelihood and the weights imply."""
        score, information = self.by_row(estimate)
        return float(np.sum(score**2) / (np.trace(information, axis1=1, axis2=2).sum() + 1e-300))

    def most_influential(self, estimate: Estimate) -> np.ndarray:
        """The rows with the largest studentized residual and the largest Cook's distance.

        There must be a single output.
        """
        chosen = self.design[:, estimate.columns]
        score, information = map(np.ravel, self.by_row(estimate))
        left = 1 - information * np.sum(chosen @ estimate.covariance * chosen, axis=1)
        is_free = (left > 1e-6) & (information > 0)
        studentized = score**2 / np.where(is_free, information * left, np.inf)
        cook = studentized * (1 - left) / np.maximum(left, 1e-6)
        return np.unique([studentized.argmax(), cook.argmax()])

    def by_row(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """The score and the information of each of `rows`."""
        return estimate.expansion.score, estimate.expansion.information

    def information(self, expansion: Expansion, columns: np.ndarray) -> np.ndarray:
        """The Fisher information of these columns' flattened weights."""
        return _sandwich(self.matrix[:, columns], expansion.information)

    def curvature(self, expansion: Expansion) -> np.ndarray:
        """The diagonal of that for all columns, as (columns, outputs)."""
        by_row = np.diagonal(expansion.information, axis1=1, axis2=2)
        return self.squared_products(by_row) + 1e-100

    def squared_products(self, by_row: np.ndarray) -> np.ndarray:
        """(matrix ∘ matrix)ᵀ · by_row, for values of shape (rows, outputs)."""
        if self.is_sparse:
            return self.matrix.squared_products(by_row)
        if np.all(by_row == by_row[:1]):  # as under Gaussian noise
            return self._squared_lengths[:, None] * by_row[:1]
        parts = blocks(self.matrix.shape[1], len(self.matrix), _CACHED_CELLS)
        return np.concatenate([self.matrix[:, part].T ** 2 @ by_row for part in parts])

    @cached_property
    def _squared_lengths(self) -> np.ndarray:
        return np.vecdot(self.matrix.T, self.matrix.T)

    @abstractmethod
    def log_likelihood(self, predictor: np.ndarray, parameters: Arrays) -> float:
        """Of a predictor for each of `rows`, which leaves out their offset."""

    @abstractmethod
    def _maximize(
        self, basis: np.ndarray, penalty: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Expansion]:
        """The best coordinates on the basis, the Hessian of the loss there, and the expansion."""


class LeastSquares(Glm):
    """Gaussian noise, for which a tall table is as good as its triangular factor."""

    def __init__(
        self, likelihood: Likelihood, rows: Rows, matrix: Any, num_shrunk: int, outputs: int
    ) -> None:
        super().__init__(likelihood, rows, matrix, num_shrunk, outputs)
        roots = np.sqrt(rows.weights)
        outcome = rows.response["y"][:, None]
        self.response = outcome * roots[:, None]  # a column, with the rows of `matrix`
        if len(matrix) > matrix.shape[1] + 1:
            table = np.asfortranarray(triangular(matrix, outcome, roots))
            self.matrix = table[:, :-1]
            self.response = table[:, -1:]
        elif np.any(roots != 1):
            self.matrix = np.multiply(matrix, roots[:, None], order="F")
        self._known_noise = getattr(likelihood, "noise", None)

    @property
    def roots(self) -> np.ndarray:
        return np.ones((len(self.matrix), 1))

    def by_row(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        information = self.rows.weights[:, None] * estimate.expansion.information[0]
        predictor = self.design[:, estimate.columns] @ estimate.weights
        return information * (self.rows.response["y"][:, None] - predictor), information[..., None]

    def log_likelihood(self, predictor: np.ndarray, parameters: Arrays) -> float:
        misfit = self.rows.weights @ (self.rows.response["y"] - predictor[:, 0]) ** 2
        return self._value(misfit, self._known_noise or float(parameters["noise"]))

    def _maximize(
        self, basis: np.ndarray, penalty: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Expansion]:
        pull = basis.T @ self.response
        spare = self.rows.weights.sum() * max(1 - basis.shape[1] / self.num_rows, 1 / self.num_rows)
        least_noise = 1e-12 * np.linalg.norm(self.response) / np.sqrt(spare) + 1e-100
        coordinates = pull
        for _ in range(4 if penalty.any() else 1):  # the noise and the shrinkage, in turn
            misfit = np.sum((self.response - basis @ coordinates) ** 2)
            noise = self._known_noise or max(np.sqrt(misfit / spare), least_noise)
            hessian = np.eye(len(pull)) / noise**2 + penalty
            coordinates = np.linalg.lstsq(hessian, pull / noise**2)[0] if penalty.any() else pull
        residuals = self.response - basis @ coordinates
        expansion = Expansion(
            log_likelihood=self._value(np.sum(residuals**2), noise),
            score=residuals / noise**2,
            information=np.full((len(residuals), 1, 1), noise**-2),
            parameters={} if self._known_noise else {"noise": np.array(noise)},
        )
        return coordinates, hessian, expansion

    def _value(self, misfit: float, noise: float) -> float:
        return float(-misfit / noise**2 / 2 - self.rows.weights.sum() * np.log(noise))


class Scoring(Glm):
    """Fisher scoring with a line search, for any other likelihood."""

    def log_likelihood(self, predictor: np.ndarray, parameters: Arrays) -> float:
        return float(self._expand(predictor, parameters)[0].log_likelihood)

    def _expand(
        self, predictor: np.ndarray, parameters: Arrays, step_size: float = 1.0
    ) -> tuple[Expansion, Arrays]:
        rows = self.rows
        predictor = rows.with_offset(predictor)
        return expand(
            self.likelihood, rows.response, rows.weights, predictor, parameters, step_size
        )

    def _maximize(
        self, basis: np.ndarray, penalty: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Expansion]:
        size = self.likelihood.predictor_size(self.rows.response, self.rows.weights) or 1.0
        bound = (_WIDEST_PREDICTOR * size) ** 2 * self.rows.weights.sum()
        penalty = penalty + np.eye(len(penalty)) / bound

        def value(coordinates: np.ndarray, expansion: Expansion) -> float:
            flat = coordinates.ravel()
            return expansion.log_likelihood + expansion.log_prior - flat @ penalty @ flat / 2

        coordinates = np.zeros((basis.shape[1], self.outputs))
        guess = self.likelihood.guess_parameters(np.array(size))  # type: ignore[arg-type]
        expansion, parameters = self._expand(basis @ coordinates, jax.device_get(guess))
        for _ in range(_MAX_STEPS):
            before = value(coordinates, expansion)
            gradient = (basis.T @ expansion.score).ravel() - penalty @ coordinates.ravel()
            hessian = _sandwich(basis, expansion.information) + penalty
            step = np.linalg.lstsq(hessian, gradient)[0].reshape(coordinates.shape)
            for halvings in range(_HALVINGS):
                moved = coordinates + step / 2**halvings
                trial, next_parameters = self._expand(basis @ moved, parameters)
                if value(moved, trial) >= before:
                    break
                parameters = self._expand(
                    basis @ coordinates, expansion.parameters, 0.5 ** (halvings + 1)
                )[1]
            else:
                break
            coordinates = moved
            expansion = trial
            parameters = next_parameters
            if value(coordinates, expansion) < before + _SETTLED:
                break
        return coordinates, _sandwich(basis, expansion.information) + penalty, expansion


def whitening(matrix: np.ndarray) -> np.ndarray:
    """What turns the columns into an orthonormal basis of their span."""
    if not matrix.size:
        return np.zeros((matrix.shape[1], 0))
    lengths = np.linalg.norm(matrix, axis=0) + 1e-150
    _, sizes, axes = np.linalg.svd(np.linalg.qr(matrix / lengths, "r"), full_matrices=False)
    kept = sizes > RANK_TOLERANCE * sizes.max()
    return axes[kept].T / sizes[kept] / lengths[:, None]


def triangular(matrix: np.ndarray, responses: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """A table with the same products of columns as roots · [matrix, responses], and fewer rows."""
    width = matrix.shape[1] + responses.shape[1]
    size = max(_CELLS // width, 2 * width)
    table = np.zeros((0, width))
    for start in range(0, len(matrix), size):
        part = slice(start, start + size)
        table = np.vstack([table, np.hstack([matrix[part], responses[part]]) * roots[part, None]])
        if len(table) > width:
            table = np.linalg.qr(table, "r")
    return table


def _sandwich(matrix: np.ndarray, information: np.ndarray) -> np.ndarray:
    outputs = range(information.shape[1])
    parts = [[matrix.T * information[:, a, b] @ matrix for b in outputs] for a in outputs]
    size = matrix.shape[1] * len(outputs)
    return np.transpose(parts, (2, 0, 3, 1)).reshape(size, size)
