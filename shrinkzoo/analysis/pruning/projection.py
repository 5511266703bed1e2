"""A linear fit's draws, projected onto a few columns (Piironen, Paasiniemi & Vehtari 2020)."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.pruning.forward_search import Reference
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.runtime.devices import computing_on

_ROWS = 4000  # on which the divergence is minimized, unless least squares does that
_CELLS = 2_000_000  # draws × rows × outputs held at once
_ANCHOR = 1e-3  # toward the least-squares answer, which keeps that of separable classes finite


def project(reference: Reference, columns: list[int], picked: np.ndarray) -> Predictive:
    """For each picked draw, the weights on these columns that diverge from it least."""
    whole = reference.predictive.take(picked)
    draws = reference.draws[picked]
    places = np.array(columns, int)
    basis, triangle = np.linalg.qr(reference.root.columns(places))
    unmix = np.linalg.pinv(triangle)
    coordinates = reference.root.products(basis.T) @ draws
    dropped = reference.root.times(draws)[..., 0] - coordinates[..., 0] @ basis.T
    lost = np.sum(dropped**2, 1) / reference.curvature.sum()  # the variance left unexplained
    if columns and not whole.likelihood.least_squares:
        coordinates = _refine(reference, places, unmix, coordinates, picked)
    values = unmix @ coordinates / whole.scale
    count = whole.weights["weight"].shape[1]
    is_input = places < count
    slopes = PackedDraws.in_places(values[:, is_input], places[is_input], count)
    weights = {"weight": slopes if isinstance(draws, PackedDraws) else np.asarray(slopes)}
    if "intercept" in whole.weights:
        weights["intercept"] = values[:, ~is_input].sum(1)
    parameters = whole.likelihood.widened(whole.parameters, lost)
    return replace(whole, weights=weights, parameters=parameters)


def _refine(
    reference: Reference,
    columns: np.ndarray,
    unmix: np.ndarray,
    start: np.ndarray,
    picked: np.ndarray,
) -> np.ndarray:
    """By L-BFGS, in coordinates where the Hessian is close to the identity."""
    from scipy.optimize import minimize

    count = len(reference.rows)
    whole = reference.predictive
    rows = np.linspace(0, count - 1, min(count, max(_ROWS, 40 * len(columns)))).astype(int)
    offset = reference.offset[rows]
    weights = reference.weights[rows] * (reference.weights.sum() / reference.weights[rows].sum())
    weights = (
        weights
        * np.broadcast_to(whole.likelihood.multiplicity(reference.rows.response), count)[rows]
    )
    basis = reference.design.columns(columns)[rows] @ unmix

    def refine(draws: np.ndarray) -> np.ndarray:
        first = start[draws]
        wanted = reference.design.times(reference.draws[picked[draws]], rows) + offset
        parameters = {name: x[picked[draws], None] for name, x in whole.parameters.items()}

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            shift = flat.reshape(first.shape)
            predictor = basis @ (first + shift) + offset
            value, slope = _divergence(predictor, wanted, weights, whole.likelihood, parameters)
            gradient = basis.T @ np.asarray(slope) + _ANCHOR * shift
            return float(value) + _ANCHOR * flat @ flat / 2, gradient.ravel()

        options = {"gtol": 0.02, "ftol": 0, "maxiter": 100}
        found = minimize(
            objective, np.zeros(first.size), jac=True, method="L-BFGS-B", options=options
        )
        return first + found.x.reshape(first.shape)

    blocks = -(-len(start) * len(rows) * start.shape[-1] // _CELLS)
    parts = np.array_split(np.arange(len(start)), min(blocks, len(start)))
    with computing_on():
        return np.concatenate([refine(part) for part in parts])


@jax.jit
@jax.value_and_grad
def _divergence(
    predictor: Array,
    wanted: Array,
    weights: Array,
    likelihood: Likelihood,
    parameters: dict[str, Array],
) -> Array:
    return jnp.sum(likelihood.cross_entropy(predictor, wanted, parameters) @ weights)
