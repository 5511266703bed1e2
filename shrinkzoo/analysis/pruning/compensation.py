"""The inputs that a unit keeps stand in for those that it loses.

With a scale per unit, single weights are not shrunk toward zero, so dropping them does harm. Where
inputs are correlated, least squares undoes most of it (Hassibi & Stork 1993).
"""

import numpy as np

from shrinkzoo.analysis.result import FitResult
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.rows import Rows

_ROWS = 10_000
_RIDGE = 0.01  # as a share of each input's mean square


def compensated(result: FitResult, whole: Arrays, pruned: Arrays) -> Arrays:
    """The pruned draws, with their first layer shifted if the prior has a scale per unit."""
    setup = result.setup
    name = setup.model.input_weight
    if not (name and setup.prior.is_per_unit) or setup.has_coefficients or result.has_many_networks:
        return pruned
    kept = pruned[name].any(0)
    rows = result.rows.subset(result.rows.evenly_spaced(_ROWS))
    shifts = _shifts(rows, np.where(kept, 0, whole[name].mean(0)), kept)
    return pruned | {name: pruned[name] + shifts[None]}


def _shifts(rows: Rows, dropped: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """What to add to the kept weights to restore each unit's sum. All are (inputs, units)."""
    weights = rows.inputs.shared_out(rows.weights)
    inputs = rows.inputs.to_dense() * np.sqrt(weights / weights.sum())[:, None]
    read = np.flatnonzero(kept.any(1))
    live = np.flatnonzero(kept.any(0))
    gram = inputs[:, read].T @ inputs[:, read]
    gram += np.diag(_RIDGE * gram.diagonal() + np.finfo(float).tiny)
    lost = inputs[:, read].T @ (inputs @ dropped[:, live])
    shifts = np.zeros_like(dropped)
    for unit, products in zip(live, lost.T, strict=True):
        own = kept[read, unit]
        shifts[read[own], unit] = np.linalg.solve(gram[np.ix_(own, own)], products[own])
    return shifts
