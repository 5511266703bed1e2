"""The predictors that residuals are set against."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.stats import rankdata

from shrinkzoo.analysis.checking.residuals import Residuals
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.models.design import Design

_CELLS = 500_000  # rows × predictors × outputs
_FEWEST_TESTED = 20  # predictors, however many the rows
_MOST_LEADING = 50
_FEWEST_APART = 10  # rows on each side of a contrast


@dataclass(frozen=True)
class Predictors:
    """Those most correlated with the fit come first. Bags have none, as a row has many values."""

    places: np.ndarray  # among the model's inputs
    values: np.ndarray  # (predictors, rows)

    @classmethod
    def of(cls, residuals: Residuals, cells: int = _CELLS) -> Self:
        inputs = residuals.sample.rows.inputs
        if not isinstance(inputs, Design):
            return cls(np.zeros(0, int), np.zeros((0, len(inputs))))
        shares = residuals.sample.shares
        fitted = residuals.mixture.predictor.mean(0)
        fitted = shares[:, None] * (fitted - shares @ fitted)
        covariances = np.linalg.norm(fitted.T @ inputs.matrix, axis=0)
        sds = np.sqrt(np.maximum(inputs.mean_squares(shares) - (shares @ inputs.matrix) ** 2, 0))
        relevance = np.divide(covariances, sds, out=np.zeros_like(sds), where=sds > 0)
        places = np.argsort(-relevance, kind="stable")[: max(_FEWEST_TESTED, cells // fitted.size)]
        return cls(places, np.ascontiguousarray(inputs.columns(places).T, float))

    def __len__(self) -> int:
        return len(self.places)

    def only(self, kept: np.ndarray) -> Self:
        return type(self)(self.places[kept], self.values[kept])

    def contrasting(self, setup: Setup) -> Self:
        """Without those that have one value in nearly all rows, or are in a smooth's basis."""
        medians = np.median(self.values, axis=1, keepdims=True)
        varies = np.sum(self.values != medians, axis=1) >= _FEWEST_APART
        return self.only(varies & ~setup.layout.in_smooths[self.places])

    def leading(self, rows_each: int = 5) -> np.ndarray:
        """A constant and the first predictors, as (rows, columns), to be projected out."""
        num_rows = self.values.shape[1]
        leading = self.values[: min(_MOST_LEADING, num_rows // rows_each)]
        return np.column_stack([np.ones(num_rows), leading.T])

    @cached_property
    def ranks(self) -> np.ndarray:
        return centred_ranks(self.values)

    @property
    def shares(self) -> np.ndarray:
        """Of a check's level. Half is spread evenly, and half goes mostly to the leading ones."""
        order = 1 + np.arange(len(self))
        leading = 1 / (order * (order + 1))
        return (leading / leading.sum() + 1 / max(len(self), 1)) / 2


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """Along the last axis, between −½ and ½."""
    return (rankdata(values, axis=-1) - 0.5) / values.shape[-1] - 0.5
