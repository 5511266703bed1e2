"""Missing predictors, predicted from the others in their row. The outcome is never used.

The model is a chain of sparse regressions. Inputs are ordered from the most complete to the least,
and each is regressed on a few earlier ones. Together these define one multivariate normal, whose
conditional mean serves any pattern of missing values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from shrinkzoo.runtime.parallel import one_blas_thread

MAX_COMPLETE = 200  # inputs, up to which those with no missing value get a regression too
ROWS_FOR_COMPLETE = 1000  # on which those are learned
_FEW = 10  # inputs, among which none is selected away if each has 50 rows
_CANDIDATES = 50
_SCREENING = 2e11  # multiplications, beyond which only nearby columns are candidates
_BLOCK = 256  # inputs that are screened at once
_CELLS = 500_000  # that are filled at once
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True)
class Imputer:
    """Its lists have an entry per input. The regressions are of standardized inputs."""

    columns: list[str]  # empty for a term of a formula
    levels: list[str | None]  # that an input is the indicator of; or the name of that term
    centre: list[float]
    scale: list[float]
    lowest: list[float]  # that was observed; nothing is imputed outside this range
    highest: list[float]
    parents: list[list[int]]
    slopes: list[list[float]]
    intercepts: list[float]
    variances: list[float]  # of the residuals

    @classmethod
    def learn(
        cls,
        columns: list[str],
        levels: list[str | None],
        values: np.ndarray,
        weights: np.ndarray,
        forced: np.ndarray,
    ) -> Self:
        """`values` has NaN where it is missing. The `forced` inputs are never selected away."""
        missing = np.isnan(values)
        observed = weights @ ~missing
        filled = np.nan_to_num(values)
        centre = weights @ filled / np.where(observed > 0, observed, 1)
        filled -= centre
        filled[missing] = 0
        scale = np.sqrt(np.einsum("r,rc,rc->c", weights, filled, filled) / (observed + 1e-300))
        scale = np.where(scale > 1e-14 * np.abs(centre), scale, 1.0)
        filled /= scale
        with one_blas_thread():
            regressions = _Learner(
                filled, missing, weights, forced, np.array(columns)
            ).regressions()
        return cls(
            columns=columns,
            levels=levels,
            centre=centre.tolist(),
            scale=scale.tolist(),
            lowest=np.nan_to_num(np.fmin.reduce(values)).tolist(),
            highest=np.nan_to_num(np.fmax.reduce(values)).tolist(),
            parents=[x.parents.tolist() for x in regressions],
            slopes=[x.slopes.tolist() for x in regressions],
            intercepts=[x.intercept for x in regressions],
            variances=[x.variance for x in regressions],
        )

    def fill(self, values: np.ndarray) -> np.ndarray:
        """With each NaN replaced by its mean given the rest of its row."""
        from scipy.sparse.linalg import spsolve

        count = len(self.columns)
        sds = np.sqrt(self.variances)
        ends = np.cumsum([0, *map(len, self.parents)])
        entries = np.concatenate(self.slopes), np.concatenate(self.parents).astype(int), ends
        chain = sparse.eye_array(count) - sparse.csr_array(entries, shape=(count, count))
        root = (sparse.diags_array(1 / sds) @ chain).tocsc()  # of the precision matrix
        centre = np.array(self.centre)
        scale = np.array(self.scale)
        filled = values.copy()
        for part in np.array_split(filled, min(len(filled), 1 + filled.size // _CELLS)):
            rows, inputs = np.nonzero(np.isnan(part))
            if not len(rows):
                continue
            residuals = np.nan_to_num((part - centre) / scale) @ root.T - self.intercepts / sds
            # One least-squares problem, in which each missing value moves its own row's residuals.
            effects = root[:, inputs]
            places = effects.indices + np.repeat(rows * count, np.diff(effects.indptr))
            effects = sparse.csc_array(
                (effects.data, places, effects.indptr), shape=(residuals.size, len(rows))
            )
            standard = spsolve((effects.T @ effects).tocsc(), -(effects.T @ residuals.ravel()))
            limits = np.take(self.lowest, inputs), np.take(self.highest, inputs)
            part[rows, inputs] = np.clip(centre[inputs] + scale[inputs] * standard, *limits)
        return filled


class _Regression(NamedTuple):
    parents: np.ndarray = np.zeros(0, int)
    slopes: np.ndarray = np.zeros(0)
    intercept: float = 0.0
    variance: float = 1.0


class _Learner:
    """Takes standardized values, with zeros where they are missing, and fills those as it goes."""

    def __init__(
        self,
        values: np.ndarray,
        missing: np.ndarray,
        weights: np.ndarray,
        forced: np.ndarray,
        columns: np.ndarray,
    ) -> None:
        self._values = np.asfortranarray(values)
        self._missing = np.asfortranarray(missing)
        self._weights = weights / min(weights.mean(), 1)
        self._forced = forced
        self._columns = columns
        self._ranks = np.argsort(np.argsort(self._weights @ missing, kind="stable"))
        # On a squared t statistic: Akaike's where the rows are plenty, and else one for a search.
        has_plenty = len(forced) <= min(_CANDIDATES, self._weights.sum() / 10)
        self._threshold = 2 + (0 if has_plenty else 2 * np.log(len(forced)))

    def regressions(self) -> list[_Regression]:
        count = len(self._ranks)
        wanted = np.flatnonzero(self._missing.any(0) | (count <= MAX_COMPLETE))
        candidates = dict(self._screen(wanted))
        regressions = [_Regression()] * count
        for target in wanted[np.argsort(self._ranks[wanted])]:
            if not len(candidates[target]):
                continue
            regression = self._regress(target, candidates[target])
            regressions[target] = regression
            lacking = np.flatnonzero(self._missing[:, target])
            parents = self._values[np.ix_(lacking, regression.parents)]
            self._values[lacking, target] = regression.intercept + parents @ regression.slopes
        return regressions

    def _screen(self, targets: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each target with the earlier inputs that are forced, or plainly correlated with it."""
        rows, count = self._values.shape
        if count <= _CANDIDATES:
            yield from ((x, np.flatnonzero(self._ranks < self._ranks[x])) for x in targets)
            return
        rough = (self._values * np.sqrt(self._weights)[:, None]).astype(np.float32)
        rough /= np.linalg.norm(rough, axis=0) + np.float32(1e-30)
        least = np.sqrt(0.7 * self._threshold / self._weights.sum())
        reach = max(_BLOCK, int(_SCREENING / (rows * max(len(targets), 1))))
        forced = np.flatnonzero(self._forced)[:_CANDIDATES]
        for start in range(0, len(targets), _BLOCK):
            block = targets[start : start + _BLOCK]
            first = max(0, block[0] - reach)
            likeness = np.abs(rough[:, block].T @ rough[:, first : block[-1] + reach])
            for target, own in zip(block, likeness, strict=True):
                alike = np.flatnonzero(own > least)
                alike = alike[self._ranks[alike + first] < self._ranks[target]]
                best = first + alike[np.argsort(-own[alike])[:_CANDIDATES]]
                yield target, np.union1d(best, forced[self._ranks[forced] < self._ranks[target]])

    def _regress(self, target: int, candidates: np.ndarray) -> _Regression:
        rows = np.flatnonzero(~self._missing[:, target])
        if len(rows) == len(self._values):
            rows = rows[:: ceil(len(rows) / ROWS_FOR_COMPLETE)]
        if len(rows) < 4:
            return _Regression()
        total = self._weights[rows].sum()
        unselected = self._forced[candidates] | (len(self._ranks) <= min(_FEW, total / 50))
        # The indicators of one column exclude each other, which needs no evidence.
        unselected |= self._columns[candidates] == self._columns[target]
        covariance = self._moments(rows, np.append(candidates, target))[1]
        parents = candidates[self._select(covariance, total, unselected, len(rows) // 4)]

        # Imputed parents would inflate the residual variance, so they are left out if possible.
        whole = rows[~self._missing[np.ix_(rows, parents)].any(1)]
        share = self._weights[whole].sum() / total
        if share >= 0.25 and share * total >= 20 * (len(parents) + 1):
            rows = whole
            total *= share
        means, covariance = self._moments(rows, np.append(parents, target))
        slopes = np.linalg.lstsq(covariance[:-1, :-1], covariance[:-1, -1], 1e-10)[0]
        left = covariance[-1, -1] - slopes @ covariance[:-1, -1]
        variance = max(left * total / max(total - len(parents) - 1, 1), _LEAST_VARIANCE)
        return _Regression(parents, slopes, float(means[-1] - means[:-1] @ slopes), float(variance))

    def _moments(self, rows: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares = self._weights[rows] / self._weights[rows].sum()
        values = self._values[:, inputs][rows]
        means = shares @ values
        values -= means
        return means, values.T * shares @ values

    def _select(
        self, covariance: np.ndarray, total: float, unselected: np.ndarray, most: int
    ) -> list[int]:
        """Forward selection for the last variable, which takes the `unselected` ones first."""
        chosen: list[int] = []
        while len(chosen) < most and covariance[-1, -1] > _LEAST_VARIANCE:
            left = covariance.diagonal()[:-1]
            free = left > _LEAST_VARIANCE
            explained = covariance[:-1, -1] ** 2 / np.where(free, left, np.inf)
            best = int(np.argmax(explained + 1e6 * (free & unselected)))
            needed = self._threshold * (covariance[-1, -1] - explained[best])
            significant = explained[best] * (total - len(chosen) - 2) > needed
            if not (free[best] and (unselected[best] or significant)):
                break
            chosen.append(best)
            covariance = covariance - np.outer(covariance[best], covariance[best]) / left[best]
        return chosen
