"""All coefficients at once, through a matrix over the rows: for a signal that is dense.

Where the coefficients can fit the noise between them, each one pins the others and the noise sd.
This update integrates them all out, moves the noise and τ, and draws them anew (Bhattacharya,
Chakraborty & Mallick 2016). It costs n²p, nearly all of it in BLAS, so it is not compiled.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg.lapack import dpotrf, dpotrs

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    JOINT_NOISE,
    JOINT_SCALE,
    PARAMETER,
    SCALE,
    SLAB,
    Latent,
    Plan,
    Prior,
    State,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.tables import global_table

_ROUNDS = 2
_LOUDEST = 1e10  # the matrix's trace, beyond which rounding hides the noise on its diagonal


class _Point(NamedTuple):
    globals: np.ndarray
    variances: np.ndarray  # of the coefficients' prior
    kernel: np.ndarray  # X · diag(variances) · Xᵀ, for the shrunk columns
    root: np.ndarray  # of the response's covariance, over that of its noise
    log_density: float


class _Rows:
    """The likelihood of one output, with its rows scaled to unit precision at the chain's noise."""

    def __init__(
        self, columns: np.ndarray, plan: Plan, prior: Prior, state: State, latent: Latent
    ) -> None:
        self._plan = plan
        self._prior = prior
        self._start = state.chain["globals"].copy()
        self.included = np.flatnonzero(state.entries[0]["variance"])
        self._variances = state.entries[0]["variance"][self.included]
        self._count = np.searchsorted(self.included, plan["num_shrunk"])
        roots = np.sqrt(latent.precision)
        self.columns = columns[self.included] * roots
        self.response = roots * state.rows[0]["response"]
        self._wide = self._kernel(self._variances, slice(self._count, None))

    def at(self, globals: np.ndarray, near: _Point | None = None) -> _Point:
        """With the local scales held."""
        shrunk = slice(self._count)
        variances = self._variances.copy()
        variances[shrunk] *= np.exp(2 * (globals[SCALE] - self._start[SCALE]))
        variances[shrunk] /= 1 + variances[shrunk] * np.exp(-2 * globals[SLAB])
        growth = 0.0 if near is None else globals[SCALE] - near.globals[SCALE]
        if near is None or (growth and globals[SLAB] < np.inf):
            kernel = self._kernel(variances, shrunk)
        else:
            kernel = near.kernel * np.exp(2 * growth)
        noise = self.noise(globals)
        matrix = (kernel + self._wide) / noise**2
        is_sound = matrix.trace() < _LOUDEST
        matrix.flat[:: len(matrix) + 1] += 1
        root, failure = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
        if failure or not is_sound:
            return _Point(globals, variances, kernel, root, -np.inf)
        misfit = self.response @ dpotrs(root, self.response, lower=True)[0] / noise**2
        density = (
            -misfit / 2 - np.log(root.diagonal()).sum() - self._plan["total_weight"] * np.log(noise)
        )
        for index in (PARAMETER, SCALE):
            if self._prior["learned"][index]:
                density += global_table(self._prior, index, globals).at(globals[index])
        return _Point(globals, variances, kernel, root, density)

    def noise(self, globals: np.ndarray) -> float:
        return np.exp(globals[PARAMETER] - self._start[PARAMETER])

    def _kernel(self, variances: np.ndarray, part: slice) -> np.ndarray:
        scaled = self.columns[part] * np.sqrt(variances[part, None])
        return scaled.T @ scaled


def update_jointly(
    columns: np.ndarray, plan: Plan, prior: Prior, state: State, latent: Latent, rng: Generator
) -> None:
    """For a likelihood with a noise sd, given fresh latent variables."""
    chain = state.chain
    rows = _Rows(columns, plan, prior, state, latent)
    point = rows.at(chain["globals"].copy())
    if point.log_density == -np.inf:
        return
    for index, move in _ROUNDS * ((PARAMETER, JOINT_NOISE), (SCALE, JOINT_SCALE)):
        if not prior["learned"][index]:
            continue
        distance = chain["steps"][move] * rng.standard_normal()
        globals = point.globals.copy()
        globals[index] += distance
        if not prior["learned"][SCALE]:
            globals[SCALE] += prior["noise_power"] * distance
        proposal = rows.at(globals, near=point)
        accepted = proposal.log_density - point.log_density > -rng.standard_exponential()
        chain["steps"][move] *= np.exp(chain["adaptation"] * (accepted - 0.45))
        point = proposal if accepted else point

    noise = rows.noise(point.globals)
    drawn = np.sqrt(point.variances) * rng.standard_normal(len(point.variances))
    gap = rows.response - drawn @ rows.columns - noise * rng.standard_normal(len(rows.response))
    drawn += point.variances * (rows.columns @ dpotrs(point.root, gap / noise**2, lower=True)[0])
    entries = state.entries[0]
    entries["value"][rows.included] = drawn
    growth = np.exp(2 * (point.globals[SCALE] - chain["globals"][SCALE]))
    entries["variance"][: plan["num_shrunk"]] *= growth
    state.predictor[0] = entries["value"] @ columns
    chain["globals"] = point.globals
