"""The training rows that the checks read, and how much each of them counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shrinkzoo.analysis.result import FitResult
from shrinkzoo.models.design import Design
from shrinkzoo.models.rows import Rows

MOST_ROWS = 8192  # more would only find departures that are too small to matter
_FEWEST_COMPLETE = 30  # rows with no missing value, from which the others are set aside
_MOST_PATTERNS = 0.75  # distinct rows of predictors in a frequency table, as a share of its rows


@dataclass(frozen=True)
class CheckedRows:
    positions: np.ndarray  # among the fitted rows
    rows: Rows
    is_whole: bool = True  # False if the rows with missing values are set aside

    @classmethod
    def everything(cls, result: FitResult) -> Self:
        return cls(np.flatnonzero(result.rows.weights), result.rows.counted())

    @classmethod
    def typical(cls, result: FitResult) -> Self:
        """Up to `MOST_ROWS`. An imputed value adds noise that is no fault of the likelihood."""
        rows = result.rows
        rng = np.random.default_rng(0)
        counted = np.flatnonzero(rows.weights)
        complete = counted[~has_missing_values(result, rows)[counted]]
        positions = complete if len(complete) >= _FEWEST_COMPLETE else counted
        is_whole = len(positions) == len(counted)

        if _is_frequency_table(rows, positions):
            ends = np.cumsum(rows.weights[positions]).astype(np.int64)
            picked = np.sort(rng.choice(ends[-1], min(ends[-1], MOST_ROWS), replace=False))
            positions = positions[np.searchsorted(ends, picked, side="right")]
            return cls(positions, rows.take(positions).reweighted(np.ones(len(picked))), is_whole)

        positions = np.sort(rng.permutation(positions)[:MOST_ROWS])
        return cls(positions, rows.take(positions), is_whole)

    def has_same_rows(self, other: Self) -> bool:
        return np.array_equal(self.positions, other.positions)

    @property
    def weights(self) -> np.ndarray:
        return self.rows.weights

    @property
    def shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    @property
    def squared_weights(self) -> np.ndarray:
        """What each row adds to the variance of a weighted sum. No row is more than one outcome."""
        return self.weights * np.maximum(self.weights, 1)

    @property
    def size(self) -> float:
        """The number of unweighted rows that would tell as much."""
        return float(self.weights.sum() ** 2 / self.squared_weights.sum())


def has_missing_values(result: FitResult, rows: Rows) -> np.ndarray:
    """A mask over these rows, by the indicators among their predictors."""
    places = list(result.setup.features.missing_indicators)
    if not places or not isinstance(rows.inputs, Design):
        return np.zeros(len(rows), bool)
    units = result.setup.units
    indicators = (
        rows.inputs.columns(places) * units.input_scale[places] + units.input_centre[places]
    )
    return (indicators > 0.5).any(1)


def _is_frequency_table(rows: Rows, positions: np.ndarray) -> bool:
    """Whether the weights count independent observations: each kind of row is listed once."""
    weights = rows.weights[positions]
    if weights.max() <= 1 or (weights % 1).any() or not isinstance(rows.inputs, Design):
        return False
    inputs = rows.inputs.take(positions)
    mixture = np.random.default_rng(0).normal(size=inputs.shape[1])
    digest = (inputs.matrix @ mixture).round(9)  # equal rows may be rounded differently
    patterns = np.column_stack(
        [digest, rows.offsets[positions], *(x.groups for x in inputs.memberships)]
    )
    response = np.column_stack([values[positions] for values in rows.response.values()])
    is_discrete = not (response % 1).any()
    return bool(
        is_discrete
        and len(np.unique(patterns, axis=0)) <= _MOST_PATTERNS * len(positions)
        and len(np.unique(np.hstack([patterns, response]), axis=0)) == len(positions)
    )
