"""A move of τ that takes every coefficient along, as far as its prior sd decides it.

Wide data with separable classes hardly bound τ. Where it is so large that hundreds of coefficients
are active, the moves that hold those take tiny steps. This one costs a pass over the columns.
"""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import (
    accepts,
    copy,
    log_of,
    multiply,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.columns import (
    add_column,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import log_likelihood
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import global_log_density
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    PARAMETER,
    SCALE,
    SLAB,
    Columns,
    Plan,
    Prior,
    State,
)

_TRIALS = 8
_STEP = 0.7
_CURVATURE = 0.25  # times 1/cut. Classes that are separable allow far more than the mean would


@compiled
def stretch(
    columns: Columns, plan: Plan, prior: Prior, state: State, work: np.ndarray, rng: Generator
) -> None:
    """Each coefficient keeps its size in units of its approximate posterior sd."""
    chain, _, rows, predictor = state
    now = chain.globals[:]
    proposal = chain.proposal[:]
    included = count = plan.num_shrunk  # the indicators' density does not change
    for _trial in range(_TRIALS):
        log_growth = _STEP * rng.standard_normal()
        if now[SCALE] + max(log_growth, 0.0) < plan.dense_scale:
            continue
        copy(proposal, now)
        proposal[SCALE] += log_growth
        log_ratio = _carry(columns, plan, state, work, log_growth)
        for end in range(2):
            density = log_likelihood(plan, rows, predictor, float(end), now[PARAMETER])
            density += global_log_density(prior, proposal if end else now, included, count)
            log_ratio += density if end else -density
        if accepts(log_ratio, rng):
            _accept(plan, state, log_growth)


@compiled
def _carry(
    columns: Columns, plan: Plan, state: State, work: np.ndarray, log_growth: float
) -> float:
    """Find the predictor's change. Gives the coefficients' log prior ratio and Jacobian."""
    chain, entries, rows, _ = state
    factors = math.exp(2 * log_growth), math.exp(-2 * chain.globals[SLAB])
    total = 0.0
    before = after = 0.0, 1.0
    for output in range(len(entries)):
        for i in range(len(work)):
            work[i] = 0.0
        constant = 0.0
        for j in range(plan.num_shrunk):
            entry = entries[output, j]
            if entry.variance > 0:
                old, new, ratio = _precisions(entry.variance, entry.cut, factors)
                total += entry.value**2 * (old - ratio * new)
                before = multiply(before, 1 + _CURVATURE / (entry.cut * old))
                after = multiply(after, 1 + _CURVATURE / (entry.cut * new))
                constant += add_column(work, (math.sqrt(ratio) - 1) * entry.value, columns, j)
        for i in range(len(work)):
            rows[output, i].carried = work[i] + constant
    return (total + log_of(before) - log_of(after)) / 2


@compiled
def _accept(plan: Plan, state: State, log_growth: float) -> None:
    chain, entries, rows, predictor = state
    factors = math.exp(2 * log_growth), math.exp(-2 * chain.globals[SLAB])
    chain.globals[SCALE] += log_growth
    for output in range(len(entries)):
        for i in range(predictor.shape[1]):
            predictor[output, i] += rows[output, i].carried
        for j in range(plan.num_shrunk):
            entry = entries[output, j]
            if entry.variance > 0:
                entry.value *= math.sqrt(_precisions(entry.variance, entry.cut, factors)[2])
                entry.variance *= factors[0]


@compiled
def _precisions(
    variance: float, cut: float, factors: tuple[float, float]
) -> tuple[float, float, float]:
    """A coefficient's old and new prior precision, and the growth of its posterior variance.

    The factors are the growth of τ², and the slab's precision.
    """
    old = 1 / variance + factors[1]
    new = 1 / (variance * factors[0]) + factors[1]
    return old, new, (old + _CURVATURE / cut) / (new + _CURVATURE / cut)
