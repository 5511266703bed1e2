"""A chain's regression, written as the Numba kernel reads it."""

import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import ROW, State
from shrinkzoo.inference.mcmc.gibbs.outer.centring import Regression
from shrinkzoo.inference.mcmc.gibbs.outer.problem import Problem
from shrinkzoo.models.likelihoods.law import FamilyRows


class Handover:
    """The kernel's rows are the regression's, and then those that the effects' prior adds.

    A likelihood may stand for each of its rows by several of the kernel's. The regression's rows
    are then copied.
    """

    def __init__(
        self,
        problem: Problem,
        start: State,
        given: FamilyRows,
        regression: Regression,
        num_prior_rows: int,
    ) -> None:
        self._problem = problem
        self._written: np.ndarray | None = None  # the regression's columns, as last copied
        self._length = regression.columns.shape[1]
        self._copies = 1 if problem.gram else len(given.weight) // self._length
        self._count = self._copies * self._length
        self.num_prior_rows = num_prior_rows
        is_constant = self._copies == 1 and not problem.inputs.target.layout.is_hierarchical
        shape = start.entries.shape[1], self._count + num_prior_rows
        self.columns = regression.columns if is_constant else np.zeros(shape)

    def with_room(self, state: State) -> State:
        shape = 1, self.columns.shape[1]
        return state._replace(rows=np.zeros(shape, ROW), predictor=np.zeros(shape))

    def curvature(self, by_row: np.ndarray) -> np.ndarray:
        """Roughly, of each of the kernel's rows."""
        own = self._problem.precision(by_row) if self._problem.gram else by_row / self._copies
        return np.append(np.resize(own, self._count), np.ones(self.num_prior_rows))[None]

    def write(
        self, state: State, given: FamilyRows, regression: Regression, shapes: np.ndarray
    ) -> None:
        """`columns`, and the state's rows and predictor. The shapes are the smooths'."""
        if self.columns is not regression.columns:
            self._write_columns(regression, shapes)
        self._write_rows(state.rows[0], given, regression)
        state.predictor[0] = product(state.entries["value"][0], self.columns)

    def _write_columns(self, regression: Regression, shapes: np.ndarray) -> None:
        reduction = self._problem.reduction
        for start in range(0, self._count, self._length):
            copy = self.columns[:, start : start + self._length]
            if self._written is not regression.columns:
                reduction.write_plain(regression.columns, copy)
            reduction.write_smooths(regression.columns, shapes, copy)
        self._written = regression.columns

        end = self._count + len(regression.prior_response)
        of_prior = self.columns[:, self._count : end]
        reduction.write_plain(regression.prior_columns, of_prior)
        reduction.write_smooths(regression.prior_columns, shapes, of_prior)
        self.columns[:, end:] = 0

    def _write_rows(self, rows: np.ndarray, given: FamilyRows, regression: Regression) -> None:
        if self._problem.gram:
            given = FamilyRows(0.0, 1.0, 0.0)
        offset = given.offset + np.tile(regression.offset, self._copies)
        has_noise = self._problem.has_noise
        own, of_prior = rows[: self._count], rows[self._count :]
        own["weight"] = given.weight
        own["response"] = given.response - offset if has_noise else given.response
        own["offset"] = 0 if has_noise else offset
        of_prior["response"] = 0
        of_prior["response"][: len(regression.prior_response)] = regression.prior_response


def product(coefficients: np.ndarray, columns: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(coefficients)
    if 4 * len(used) < len(coefficients):
        return coefficients[used] @ columns[used]
    return np.ascontiguousarray(coefficients) @ columns
