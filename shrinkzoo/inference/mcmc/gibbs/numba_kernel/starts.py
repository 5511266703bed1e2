"""Where chains start: at a fit of the coefficients, under the likeliest scales for it."""

import numpy as np
from scipy.special import logit, logsumexp

from shrinkzoo.inference.gaussian.linalg import block_widths
from shrinkzoo.inference.glm.fitting import Estimate, LeastSquares
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import Tables
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    CHAIN,
    ENTRY,
    MAX_MODES,
    ODDS,
    PARAMETER,
    ROW,
    SCALE,
    SLAB,
    Prior,
    State,
    new_record,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.tables import OFFSETS, Table, global_table
from shrinkzoo.models.joint import Target

_NODES = 256  # of the quadrature over λ
_READINGS = 12  # estimates that stand for all
_FIRST_STEP = 0.3


class Starts:
    """Even chains start at the best sparse fit and at the least shrunk one, and odd ones shrunk."""

    def __init__(self, target: Target, tables: Tables, search: Search) -> None:
        self._tables = tables
        self._search = search
        self._glm = search.glm
        wide = [
            np.broadcast_to(np.ravel(np.asarray(target.wide_scales[name])), width)
            for name, width in block_widths(target).items()
            if name in target.wide_scales
        ]
        self._wide_variances = np.concatenate([[], *wide]) ** 2
        ladder = search.ladder()
        kept = np.unique(np.linspace(0, len(ladder) - 1, MAX_MODES).round().astype(int))
        rungs = [self._at(ladder[rung]) for rung in kept]
        self.modes = rungs if len(rungs) > 1 else []  # if collinear predictors matter together
        most_shrunk = rungs[-1] if self.modes else self._at(self._glm.fit(self._glm.wide))
        least_shrunk = rungs[0] if target.point_masses or not search.full else self._at(search.full)
        self._states = rungs[0], most_shrunk, least_shrunk, most_shrunk

    def of(self, chain: int) -> State:
        return self._states[chain % len(self._states)]

    def first_tuning(self) -> tuple[np.ndarray, np.ndarray]:
        """Which columns are active in the best fit, and each row's curvature there."""
        curvature = np.einsum("roo->or", self._search.best.expansion.information)
        return 1.0 * (self.of(0).entries["value"] != 0), curvature

    def _at(self, estimate: Estimate) -> State:
        """The columns that the estimate leaves out are taken to be indistinct from zero."""
        glm = self._glm
        count = glm.num_shrunk
        error = float(np.median(1 / glm.curvature(estimate.expansion)))
        is_shrunk = estimate.columns < count
        squares = (estimate.weights**2 + estimate.variances)[is_shrunk].T
        globals = self._globals(estimate, squares, error)

        log_locals, log_masses = _quadrature(self._tables.prior)
        candidates = np.exp(2 * (globals[SCALE] + log_locals))
        entries = np.zeros((glm.outputs, glm.matrix.shape[1]), ENTRY)
        entries["value"][:, estimate.columns] = estimate.weights.T
        variances = entries["variance"]
        if globals[ODDS] == np.inf:
            variances[:] = candidates[np.argmax(log_masses - np.log(candidates + error) / 2)]
        fit = log_masses - (squares[..., None] / candidates + np.log(candidates)) / 2
        variances[:, estimate.columns[is_shrunk]] = candidates[fit.argmax(-1)]
        variances[:, count:] = self._wide_variances
        predictor = np.ascontiguousarray((glm.matrix[:, estimate.columns] @ estimate.weights).T)
        chain = new_record(CHAIN, globals=globals, steps=_FIRST_STEP)
        return State(chain, entries, self._rows(), predictor)

    def _globals(self, estimate: Estimate, squares: np.ndarray, error: float) -> np.ndarray:
        """Given the squares of the chosen coefficients, and the others' squared standard error."""
        prior = self._tables.prior
        origin = self._tables.origin
        count = self._glm.outputs * self._glm.num_shrunk
        globals = origin.copy()
        if prior["learned"][PARAMETER]:
            (parameter,) = estimate.expansion.parameters.values()
            globals[PARAMETER] = np.log(parameter)
        globals[SCALE] += prior["noise_power"] * (globals[PARAMETER] - origin[PARAMETER])
        if prior["learned"][SLAB]:
            globals[SLAB] = max(prior["centres"][SLAB], np.log(squares.max(initial=1e-100)) / 2)
        if prior["learned"][ODDS]:
            globals[ODDS] = logit((squares.size + 0.5) / (count + 1))
        if prior["learned"][SCALE]:
            nulls = count - squares.size if origin[ODDS] == np.inf else 0
            law = global_table(prior, SCALE, globals)
            globals[SCALE] = _likeliest_scale(
                law, _quadrature(prior), squares.ravel(), (nulls, error)
            )
        return globals

    def _rows(self) -> np.ndarray:
        glm = self._glm
        rows = np.zeros((glm.outputs, len(glm.matrix)), ROW)
        if isinstance(glm, LeastSquares):  # whose rows are weighted already, and may be fewer
            rows["response"] = glm.response.T
            rows["weight"] = 1
            return rows
        rows["response"] = glm.rows.response["y"]
        rows["weight"] = glm.rows.weights
        rows["offset"] = 0 if glm.rows.offset is None else glm.rows.offset
        return rows


def _quadrature(prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """Values of log λ, and their log masses."""
    if not prior["has_locals"]:
        return np.zeros(1), np.zeros(1)
    every = len(OFFSETS) // _NODES
    offsets = OFFSETS[::every]
    log_masses = prior["local_log_density"][::every] + np.log(np.gradient(offsets))
    return prior["local_centre"] + offsets, log_masses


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
