"""Hamiltonian Monte Carlo on one output's active coefficients, under the likelihood itself.

Pólya-Gamma variables pin the predictor far more tightly than the data do, where classes are rare
or nearly separable and where counts are large. This move is free of them.
"""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.block import SIZE, Block
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import allocating
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import (
    Binomial,
    binomial_log_likelihood,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import accepts
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.vectors import add, copy, dot
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import LEAPFROG, State

_ACCEPTANCE = 0.75
_LENGTH = 2.0  # of a path, at most, in the sds of the Gaussian approximation
_MAX_LEAPS = 12


@allocating
def follow_path(
    columns: np.ndarray,
    form: Binomial,
    block: Block,
    priors: np.ndarray,
    state: State,
    output: int,
    adaptation: float,
    rng: Generator,
) -> None:
    """The block has all its members integrated out, in order. Its root serves as the metric."""
    size = block.status[SIZE]
    rows = len(form.shift)
    predictor = np.empty(rows)
    scores = np.empty(rows)
    momentum = np.empty(size)
    work = np.empty(size)
    values = block.values
    copy(predictor, state.predictor[output])
    copy(values, block.origin)
    for slot in range(size):
        momentum[slot] = rng.standard_normal()
    step = state.steps[LEAPFROG] * (0.7 + 0.6 * rng.random())
    leaps = min(1 + int(_LENGTH * (0.5 + rng.random() / 2) / step), _MAX_LEAPS)

    log_ratio = dot(momentum, momentum) / 2 - binomial_log_likelihood(form, predictor)
    for leap in range(leaps + 1):
        for i in range(rows):
            chance = 1 / (1 + math.exp(-predictor[i] - form.shift[i]))
            scores[i] = form.successes[i] - form.trials[i] * chance
        for slot, j in enumerate(block.members):
            work[slot] = dot(columns[j], scores) - values[slot] / priors[slot]
        kick = step if 0 < leap < leaps else step / 2
        for row in range(size):
            momentum[row] += kick * dot(work, block.root[row])
        if leap == leaps:
            break
        for slot, j in enumerate(block.members):
            change = 0.0
            for row in range(slot, size):
                change += step * momentum[row] * block.root[row, slot]
            values[slot] += change
            add(predictor, change, columns[j])
    log_ratio += binomial_log_likelihood(form, predictor) - dot(momentum, momentum) / 2
    for slot in range(size):
        log_ratio += (block.origin[slot] ** 2 - values[slot] ** 2) / priors[slot] / 2

    accepted = accepts(log_ratio, rng)
    tuned = state.steps[LEAPFROG] * math.exp(adaptation * (accepted - _ACCEPTANCE))
    state.steps[LEAPFROG] = min(tuned, _LENGTH)
    if accepted:
        copy(state.predictor[output], predictor)
        for slot, j in enumerate(block.members):
            state.coefficients[output, j] = values[slot]
