"""Where chains start: at a fit of the coefficients, under the likeliest scales for it."""

import numpy as np
from scipy.special import logit, logsumexp

from shrinkzoo.inference.glm.fitting import Estimate, Glm
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import Hierarchy
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    NUM_MOVES,
    ODDS,
    PARAMETER,
    SCALE,
    SLAB,
    LocalLaw,
    State,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.tables import OFFSETS, Table

_NODES = 128  # of the quadrature over λ
_READINGS = 32  # estimates that stand for all


def state_at(
    estimate: Estimate, glm: Glm, hierarchy: Hierarchy, wide_variances: np.ndarray
) -> State:
    """The columns that the estimate leaves out are taken to be indistinct from zero."""
    law = hierarchy.global_law
    count = glm.num_shrunk
    errors = 1 / glm.curvature(estimate.expansion).T
    coefficients = np.zeros(errors.shape)
    coefficients[:, estimate.columns] = estimate.weights.T
    is_shrunk = estimate.columns < count
    chosen = estimate.columns[is_shrunk]
    squares = (estimate.weights**2 + estimate.variances)[is_shrunk].T

    globals = hierarchy.origin.copy()
    for parameter in estimate.expansion.parameters.values():
        globals[PARAMETER] = np.log(parameter)
    if law.learned[SLAB]:
        globals[SLAB] = max(law.centres[SLAB], np.log(squares.max(initial=1e-100)) / 2)
    if law.learned[ODDS]:
        globals[ODDS] = logit((len(chosen) + 0.5) / (count + 1))
    tie = law.noise_power * (globals[PARAMETER] - hierarchy.origin[PARAMETER])
    globals[SCALE] += tie
    log_locals, log_masses = _quadrature(hierarchy.local_law)
    has_point_mass = np.isfinite(globals[ODDS])
    if law.learned[SCALE]:
        centre = law.centres[SCALE] + law.noise_power * globals[PARAMETER]
        nulls = 0 if has_point_mass else glm.outputs * (count - len(chosen))
        globals[SCALE] = _likeliest_scale(
            Table(centre, law.log_densities[SCALE]),
            (log_locals, log_masses),
            squares.ravel(),
            (nulls, float(np.median(errors[:, :count]))),
        )

    candidates = np.exp(2 * (globals[SCALE] + log_locals))
    variances = np.zeros(errors.shape)
    if not has_point_mass and count:
        typical = np.median(errors[:, :count])
        fit = log_masses - np.log(candidates + typical) / 2
        variances[:] = candidates[fit.argmax()]
    fit = log_masses - (squares[..., None] / candidates + np.log(candidates)) / 2
    variances[:, chosen] = candidates[fit.argmax(-1)]
    variances[:, count:] = wide_variances
    predictor = np.ascontiguousarray((glm.matrix[:, estimate.columns] @ estimate.weights).T)
    return State(coefficients, variances, predictor, globals, np.full(NUM_MOVES, 0.3))


def _quadrature(law: LocalLaw) -> tuple[np.ndarray, np.ndarray]:
    """Values of log λ, and their log masses."""
    if not law.varies:
        return np.zeros(1), np.zeros(1)
    every = len(OFFSETS) // _NODES // 2
    offsets = OFFSETS[::every]
    return law.centre + offsets, law.log_density[::every] + np.log(np.gradient(offsets))


def _likeliest_scale(
    prior: Table,
    quadrature: tuple[np.ndarray, np.ndarray],
    squares: np.ndarray,
    nulls: tuple[int, float],
) -> float:
    """Given coefficients with these squares, and a number of others within an error variance."""
    num_nulls, error = nulls
    kept = min(len(squares), _READINGS)
    readings = np.sort(squares)[np.linspace(0, len(squares) - 1, kept).round().astype(int)]
    counts = np.append(np.full(kept, len(squares) / max(kept, 1)), num_nulls)
    readings = np.append(readings, error)
    errors = np.append(np.zeros(kept), error)
    log_scales = np.linspace(np.log(readings.min()) / 2 - 10, np.log(readings.max()) / 2 + 2, 48)
    log_scales = np.append(log_scales, prior.centre)
    log_locals, log_masses = quadrature
    variances = np.exp(2 * (log_scales[:, None] + log_locals))[:, None] + errors[:, None]
    fits = logsumexp(log_masses - (readings[:, None] / variances + np.log(variances)) / 2, axis=2)
    return float(log_scales[np.argmax(prior.at(log_scales) + fits @ counts)])
