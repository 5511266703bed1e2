"""Score tests of whether residuals follow a curve, for many curves at once."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from shrinkzoo.analysis.checking.sample import CheckedRows

_ROUNDING = 1e-7  # of a direction's length, below which nothing is left of it
_LEAST_INFORMATION = 1e-12
_KNOTS = 0.05, 0.5, 0.95, 0.275, 0.725  # as quantiles; the first three give one bend


class Trends(NamedTuple):
    """Each array has a value for each test."""

    p_values: np.ndarray
    sizes: np.ndarray  # the curve's root mean square, in sds of a residual

    def median(self) -> tuple[float, float]:
        """Of tests that differ only in their draw."""
        return float(np.median(self.p_values)), float(np.median(self.sizes))


def find_trends(
    scores: np.ndarray,
    information: np.ndarray,
    sample: CheckedRows,
    tested: np.ndarray,
    given: np.ndarray | None = None,
    shared: np.ndarray | None = None,
) -> Trends:
    """Test the first direction alone and all of them together, and double the lesser p-value.

    A direction's variance is the largest of the model's, the quasi-likelihood estimate and the
    sandwich estimate (HC3). So neither an outlier nor too much or uneven noise passes for a trend.

    Args:
        scores: (tests or 1, rows), of mean zero if there is no trend.
        information: their variances, likewise.
        sample: whose rows those are.
        tested: (directions, tests, rows).
        given: likewise, the directions that are projected out first.
        shared: (rows, columns), those that are projected out of all tests. It needs `information`
            to be the same for all.
    """
    information = np.maximum(information, _LEAST_INFORMATION)
    roots = np.sqrt(sample.weights * information)
    errors = sample.weights * scores / roots
    common = np.zeros((len(sample.weights), 0))
    if shared is not None:
        common = orthonormal_columns(roots.T * shared)

    directions = tested if given is None else np.concatenate([given, tested])
    axes = _orthonormal(roots * directions, common)
    components = np.sum(axes * errors, axis=-1)
    left = errors - errors @ common @ common.T - np.einsum("dt,dtr->tr", components, axes)
    dispersion = np.sum(left**2 * information, axis=1) / (information @ sample.weights)
    leverage = np.sum(axes**2, axis=0) + np.sum(common**2, axis=1)
    left /= np.maximum(1 - leverage, 0.01)

    squares = axes[-len(tested) :] ** 2
    components = components[-len(tested) :]
    by_model = squares @ (sample.squared_weights / sample.weights) * np.maximum(dispersion, 1)
    by_sandwich = np.einsum("dtr,tr->dt", squares, left**2)
    evidence = components**2 / np.maximum(by_model, by_sandwich).clip(_ROUNDING)
    degrees = np.maximum(np.sum(by_model > 0, axis=0), 1)
    p_values = np.minimum(chdtrc(1, evidence[0]), chdtrc(degrees, evidence.sum(0)))
    sizes = np.sqrt(np.sum(components**2, axis=0) / sample.weights.sum())
    return Trends(np.minimum(p_values * np.minimum(degrees, 2), 1), sizes)


def lines(values: np.ndarray) -> np.ndarray:
    """The directions of a constant and a slope, for values of shape (tests, rows)."""
    return np.stack([np.ones_like(values), values - values.mean(1, keepdims=True)])


def bends(values: np.ndarray) -> np.ndarray:
    """The three directions that a natural cubic spline has besides its line."""
    low, middle, high, *others = np.quantile(values, _KNOTS, axis=1, keepdims=True)
    is_tied = (middle == low) | (middle == high)  # as in counts that are mostly zero
    low = np.where(is_tied, values.min(1, keepdims=True), low)
    high = np.where(is_tied, values.max(1, keepdims=True), high)
    width = np.where(high > low, high - low, 1.0)
    places = (values - low) / width
    beyond = np.maximum(places - 1, 0)
    inside = places.clip(0, 1)

    def bend(knot: np.ndarray) -> np.ndarray:
        """Its second derivative rises from zero to a peak at the knot, and falls to zero again."""
        place = ((knot - low) / width).clip(0.05, 0.95)
        later = np.maximum(inside - place, 0)
        return inside**2 * inside - later**2 * later / (1 - place) + 3 * place * beyond

    return np.stack([bend(knot) for knot in (middle, *others)])


def orthonormal_columns(matrix: np.ndarray) -> np.ndarray:
    """A basis of what its columns span."""
    lengths = np.linalg.norm(matrix, axis=0)
    matrix = matrix / np.where(lengths > 0, lengths, 1)
    sizes, axes = np.linalg.eigh(matrix.T @ matrix)
    is_real = sizes > 1e-10
    return matrix @ (axes[:, is_real] / np.sqrt(sizes[is_real]))


def _orthonormal(directions: np.ndarray, common: np.ndarray) -> np.ndarray:
    """By Gram-Schmidt, in order. A direction that adds nothing becomes zero."""
    lengths = np.linalg.norm(directions, axis=-1, keepdims=True)
    axes = directions - directions @ common @ common.T
    for place, axis in enumerate(axes):
        for earlier in axes[:place]:
            axis -= np.einsum("tr,tr->t", axis, earlier)[:, None] * earlier
        length = np.linalg.norm(axis, axis=-1, keepdims=True)
        axis /= np.where(length > _ROUNDING * lengths[place], length, np.inf)
    return axes
