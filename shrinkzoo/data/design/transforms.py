"""The transforms of a formula that learn from the training rows: center, scale, poly, bs and s.

Formulaic applies the first four. What they learn is worked out here, as formulaic knows no row
weights.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shrinkzoo.data.design import smooths

type State = dict[str, Any]  # plain data, in formulaic's keys


def learn(name: str, x: np.ndarray, weights: np.ndarray, *rest: int, **options: int) -> State:
    """As if each value were repeated by its weight. Those of no weight are not looked at."""
    x = x[weights > 0]
    weights = weights[weights > 0]
    if not len(x):
        raise ValueError("it has no observed value to learn from.")
    # Weights that sum to less than their number cannot be frequencies.
    return LEARNERS[name](x, weights / min(weights.mean(), 1), *rest, **options)


def apply(name: str, state: State, x: np.ndarray, *rest: int, **options: int) -> np.ndarray:
    from formulaic import transforms

    if name == "s":
        return smooths.apply(state, x)
    if name != "bs":
        return getattr(transforms, name)(x, *rest, _state=state, **options)
    basis = transforms.basis_spline(x, *rest, extrapolation="clip", _state=state, **options)
    return np.column_stack(list(basis.values()))


def _center(x: np.ndarray, weights: np.ndarray) -> State:
    return _scale(x, weights, scale=False)


def _scale(
    x: np.ndarray, weights: np.ndarray, center: int = True, scale: int = True, ddof: int = 1
) -> State:
    """As in formulaic, `center` and `scale` are True to learn them, False for none, or given."""
    mean = float(np.average(x, weights=weights)) if center is True else center or None
    sd = np.sqrt(weights @ (x - (mean or 0)) ** 2 / (weights.sum() - ddof))
    divisor = float(sd) if scale is True else None if scale is False else scale
    return {"ddof": ddof, "center": mean, "scale": divisor}


def _poly(x: np.ndarray, weights: np.ndarray, degree: int = 1, raw: int = False) -> State:
    """The coefficients of the three-term recurrence of orthogonal polynomials."""
    if max(degree, 1) >= len(np.unique(x)):
        raise ValueError("the degree must be less than the number of distinct values.")
    if raw:
        return {}
    alpha = []
    norms = [float(weights.sum())]
    earlier = np.zeros_like(x)
    latest = np.ones_like(x)
    for order in range(degree):
        alpha.append(float(weights @ (x * latest**2) / norms[-1]))
        beta = norms[-1] / norms[-2] if order else 0.0
        earlier, latest = latest, (x - alpha[-1]) * latest - beta * earlier
        norms.append(float(weights @ latest**2))
    return {"alpha": alpha, "norms2": norms}


def _spline(x: np.ndarray, weights: np.ndarray, *rest: int, **options: int) -> State:
    """Formulaic's state, with the inner knots moved to the weighted quantiles."""
    state: State = {}
    apply("bs", state, x, *rest, **options)
    padding = 1 + options.get("degree", rest[2] if len(rest) > 2 else 3)
    inside = (x >= state["lower_bound"]) & (x <= state["upper_bound"])
    levels = np.linspace(0, 1, len(state["knots"]) - 2 * padding + 2)[1:-1]
    state["knots"][padding:-padding] = _quantiles(x[inside], weights[inside], levels).tolist()
    return state


def _quantiles(x: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Those of `np.quantile` on the repeated values, for weights that need not be whole."""
    order = np.argsort(x)
    ends = np.append(0, np.cumsum(weights[order]))
    integrals = np.append(0, np.cumsum(weights[order] * (x[order] - x.min())))
    starts = levels * (ends[-1] - 1)  # of a window one observation wide, over which x is averaged
    return x.min() + np.interp(starts + 1, ends, integrals) - np.interp(starts, ends, integrals)


LEARNERS: dict[str, Callable[..., State]] = {
    "center": _center,
    "scale": _scale,
    "poly": _poly,
    "bs": _spline,
    "s": smooths.learn,
}
