"""The basis of s(x): a thin plate regression spline (Wood 2003), less its line.

Its columns are uncorrelated with x and with each other over the training rows, and their variances
sum to one. Equal, independent priors on their coefficients penalize the curve's integrated squared
second derivative.
"""

from typing import Any

import numpy as np

_MOST_KNOTS = 100
_DEFAULT_SIZE = 10


def learn(x: np.ndarray, weights: np.ndarray, k: int = _DEFAULT_SIZE) -> dict[str, Any]:
    """Knots, and each column's values there. As in mgcv, `k` counts the constant and the line."""
    from scipy.linalg import null_space

    knots = np.unique(x)
    if k < 3:
        raise ValueError("k must be at least 3.")
    if len(knots) < 3:
        raise ValueError("a smooth needs at least three distinct values. Use the column as it is.")
    knots = knots[np.linspace(0, len(knots) - 1, min(len(knots), _MOST_KNOTS)).round().astype(int)]
    places = (knots - knots[0]) / np.ptp(knots)

    # The smoothest functions on the knots that are no line, scaled to a penalty of one each.
    energy = np.abs(places[:, None] - places) ** 3
    sizes, axes = np.linalg.eigh(energy)
    axes = axes[:, np.argsort(-np.abs(sizes))[:k]]
    axes = axes @ null_space(np.vstack([np.ones_like(places), places]) @ axes)
    penalties, rotation = np.linalg.eigh(axes.T @ energy @ axes)
    is_real = penalties > 1e-12 * penalties.max()  # the rest are lost in rounding
    values = energy @ axes @ (rotation[:, is_real] / np.sqrt(penalties[is_real]))

    roots = np.sqrt(weights / weights.sum())[:, None]
    line = np.column_stack([np.ones_like(places), places])
    on_rows = roots * _interpolate(knots, np.hstack([line, values]), x)
    trends = np.linalg.lstsq(on_rows[:, :2], on_rows[:, 2:])[0]
    _, sds, rotation = np.linalg.svd(on_rows[:, 2:] - on_rows[:, :2] @ trends, full_matrices=False)
    values = (values - line @ trends) @ rotation.T / np.linalg.norm(sds)
    values *= np.where(values[0] < 0, -1, 1)
    return {"knots": knots.tolist(), "values": values.tolist()}


def apply(state: dict[str, Any], x: np.ndarray) -> np.ndarray:
    return _interpolate(np.array(state["knots"]), np.array(state["values"]), x)


def _interpolate(knots: np.ndarray, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """By a natural cubic spline, which goes on as a line beyond the knots."""
    from scipy.interpolate import CubicSpline

    spline = CubicSpline((knots - knots[0]) / np.ptp(knots), values, bc_type="natural")
    places = (x - knots[0]) / np.ptp(knots)
    inside = places.clip(0, 1)
    return spline(inside) + (places - inside)[:, None] * spline(inside, 1)
