"""Stepwise selection that can add several collinear columns at once."""

import math
from functools import cached_property

import numpy as np

from shrinkzoo.inference.glm.collinear import COLLINEAR, Remainders, find_remainders
from shrinkzoo.inference.glm.fitting import Estimate, Glm, triangular, whitening
from shrinkzoo.runtime.memory import blocks

_ROUNDS = 12
_MAX_SELECTED = 200  # weights
_MAX_FULL = 2000  # likewise
_SPARE_ROWS = 10  # that a fit on all columns must leave, to say anything about the noise
_MAX_DROPPED = 30
_MAX_DENSE_CELLS = 20_000_000  # of a sparse design, that are copied to a dense one
_FIT_BYTES = 40  # for each cell of the columns in a fit, which it copies to factor them


class Search:
    """Finds the columns that the data plainly call for."""

    def __init__(self, glm: Glm, among: int = 0) -> None:
        """Its shrunk columns may be the best of a larger number, `among`."""
        self.glm = glm
        # In nats: about one in twenty-five searches of pure noise adds a column.
        self.price = math.log(max(glm.num_shrunk, among, 1)) + 1.5 * glm.outputs + 0.5
        self._num_rows = glm.likelihood.count_rows_to_match(glm.rows)
        self._room = min(self._num_rows // 2, _MAX_SELECTED // glm.outputs)

    @cached_property
    def full(self) -> Estimate | None:
        """The fit on all columns, if the rows are enough for it."""
        return self.glm.fit(np.arange(self.glm.matrix.shape[1])) if self._is_tall else None

    @cached_property
    def best(self) -> Estimate:
        estimate = self.stepwise(self.glm.fit(self.glm.wide))
        for _ in range(_ROUNDS):
            together = self._best_together(estimate)
            if not len(together) or len(estimate.columns) + len(together) >= self._num_rows - 2:
                break
            larger = self.glm.fit(np.union1d(estimate.columns, together))
            larger = self._backward(self.stepwise(larger))
            if self._merit(larger) < self._merit(estimate) - self.price * len(together) / 2:
                break
            if np.isin(larger.columns, estimate.columns).all():
                break
            estimate = larger
        return self._backward(estimate)

    def ladder(self) -> list[Estimate]:
        """The best fit, and then fits that each lack one more of its collinear sets of columns."""
        rungs = [self.best]
        while len(rungs) < _ROUNDS:
            last = rungs[-1]
            collinear = self.collinear(last) & (last.columns < self.glm.num_shrunk)
            if not collinear.any():
                break
            weakest = np.argmin(np.where(collinear, last.gains(), np.inf))
            rungs.append(self._backward(self.glm.fit(np.delete(last.columns, weakest))))
        return rungs

    def collinear(self, estimate: Estimate) -> np.ndarray:
        """Which of its columns the others nearly span."""
        chosen = self.glm.roots * self.glm.matrix[:, estimate.columns]
        inflation = np.sum(whitening(chosen) ** 2, axis=1) * np.sum(chosen**2, axis=0)
        return inflation > COLLINEAR

    def stepwise(self, estimate: Estimate) -> Estimate:
        """Add single columns by their score statistics, with a refit after each run of them."""
        for _ in range(_ROUNDS):
            added = self._forward(estimate)
            if not added:
                break
            estimate = self.glm.fit(np.union1d(estimate.columns, added))
        return estimate

    @property
    def _is_tall(self) -> bool:
        count = self.glm.matrix.shape[1]
        if self.glm.is_sparse and count * len(self.glm.matrix) > _MAX_DENSE_CELLS:
            return False
        return count + _SPARE_ROWS <= self._num_rows and count * self.glm.outputs <= _MAX_FULL

    @cached_property
    def _remainders(self) -> Remainders:
        matrix = self.glm.matrix
        if not self.glm.is_sparse:
            return find_remainders(matrix, self.glm.roots)
        counts = np.diff(matrix.by_column.indptr)
        fullest = np.sort(np.argsort(-counts, kind="stable")[: 2 + _MAX_DENSE_CELLS // len(matrix)])
        members, directions = find_remainders(matrix[:, fullest], self.glm.roots)
        return Remainders([fullest[own] for own in members], directions)

    def _merit(self, estimate: Estimate) -> float:
        return estimate.log_likelihood - self.price * len(estimate.columns)

    def _working(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """The root of each row's information, and its residuals in those units."""
        information = estimate.expansion.information
        free_outputs = max(1, self.glm.outputs - 1)
        roots = np.sqrt(np.trace(information, axis1=1, axis2=2) / free_outputs)
        return roots, estimate.expansion.score / np.where(roots > 0, roots, 1)[:, None]

    def _forward(self, estimate: Estimate) -> list[int]:
        roots, residuals = self._working(estimate)
        matrix = self.glm.matrix  # whose rows are scaled by the roots only in products
        lengths = self.glm.squared_products(roots[:, None] ** 2)[:, 0]
        chosen = matrix[:, estimate.columns] * roots[:, None]
        basis = chosen @ whitening(chosen)
        residuals = residuals - basis @ (basis.T @ residuals)
        both = np.hstack([residuals, basis]) * roots[:, None]
        pulls = np.empty((len(lengths), residuals.shape[1]))
        left = lengths.copy()
        for part in blocks(len(lengths), both.shape[1]):
            if self.glm.is_sparse:
                products = (both.T @ matrix.only(np.arange(part.start, part.stop))).T
            else:
                products = matrix[:, part].T @ both
            pulls[part], overlaps = np.hsplit(products, [residuals.shape[1]])
            left[part] -= np.sum(overlaps**2, axis=1)
        added: list[int] = []
        while len(estimate.columns) + len(added) < self._room:
            free = left > 1e-13 * lengths
            gains = np.sum(pulls**2, axis=1) / np.where(free, 2 * left, np.inf)
            best = int(gains.argmax())
            if not gains[best] > self.price:
                break
            direction = matrix[:, best] * roots
            for _ in range(2):  # twice is enough to stay orthogonal
                direction = direction - basis @ (direction @ basis)
            direction = direction / np.linalg.norm(direction)
            basis = np.column_stack([basis, direction])
            explained = direction @ residuals
            overlap = (direction * roots) @ matrix
            residuals = residuals - np.outer(direction, explained)
            pulls -= np.outer(overlap, explained)
            left -= overlap**2
            added.append(best)
        return added

    def _backward(self, estimate: Estimate) -> Estimate:
        """Drop shrunk columns for as long as the weakest is not worth its price."""
        for _ in range(_MAX_DROPPED):
            gains = np.where(estimate.columns < self.glm.num_shrunk, estimate.gains(), np.inf)
            if not np.any(gains < self.price):
                break
            smaller = self.glm.fit(np.delete(estimate.columns, gains.argmin()))
            if self._merit(smaller) < self._merit(estimate):
                break
            estimate = smaller
        return estimate

    def _best_together(self, estimate: Estimate) -> np.ndarray:
        """Columns that it lacks, and that are worth adding together though not one by one."""
        roots, residuals = self._working(estimate)
        found = []
        if self._is_tall:
            table = triangular(self.glm.matrix, residuals / _nonzero(roots)[:, None], roots)
            columns, responses = np.hsplit(table, [self.glm.matrix.shape[1]])
            unmix = whitening(columns)
            steps = unmix @ ((columns @ unmix).T @ responses)
            gains = np.sum(steps**2, axis=1) / _nonzero(2 * np.sum(unmix**2, axis=1))
            found.append(np.flatnonzero(gains > self.price))
        if not self._is_tall or self._num_rows < 3 * self.glm.num_shrunk:
            members, directions = self._remainders
            lengths = np.einsum("rs,rs,r->s", directions, directions, roots**2)
            pulls = directions.T @ (residuals * roots[:, None])
            gains = np.sum(pulls**2, axis=1) / _nonzero(2 * lengths)
            if np.any(gains > self.price):
                found.append(members[gains.argmax()])
        return np.setdiff1d(np.concatenate([[], *found]).astype(int), estimate.columns)


def search_memory(rows: int, columns: int, outputs: int, is_sparse: bool = False) -> int:
    """The bytes that its largest fit takes, for a `Glm.matrix` of this shape."""
    has_full_fit = columns < rows and columns * outputs <= _MAX_FULL
    has_full_fit &= not is_sparse or rows * columns <= _MAX_DENSE_CELLS
    return _FIT_BYTES * rows * (columns if has_full_fit else min(columns, _MAX_SELECTED))


def _nonzero(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.inf)
