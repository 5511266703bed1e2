"""What the Metropolis moves of the global variables share."""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import softplus
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import ODDS, SLAB, State

# What becomes of a shrunk coefficient θ and its local scale λ when τ grows by some factor.
FOLLOWING = 0  # both are held
PINNED = 1  # θ and τλ are held
CARRIED = 2  # λ is held, and θ grows with τ
INTEGRATED = 3

_ACCEPTANCE = 0.5


@compiled
def propose(steps: np.ndarray, move: int, rng: Generator) -> float:
    """A guided walk (Gustafson 1998), which keeps its direction until a step is refused."""
    return steps[move] * (0.5 + rng.random())


@compiled
def learn(steps: np.ndarray, move: int, accepted: bool, adaptation: float) -> None:
    step = steps[move] * math.exp(adaptation * (accepted - _ACCEPTANCE))
    steps[move] = max(-5.0, min(step, 5.0)) * (1 if accepted else -1)


@compiled
def coefficient_log_prior(
    state: State, roles: np.ndarray, log_growth: float, globals: np.ndarray
) -> float:
    """Once τ has grown, under the slab of `globals`. It has the Jacobian of those carried."""
    growth = math.exp(2 * log_growth)
    slab_precision = math.exp(-2 * globals[SLAB])
    total = 0.0
    product = 1.0  # of the precisions over 1/(τλ)², so that few logarithms are taken
    following = 0
    for output in range(len(roles)):
        for j, role in enumerate(roles[output]):
            variance = state.variances[output, j]
            if variance == 0 or role == INTEGRATED:
                continue
            grown = variance if role == PINNED else variance * growth
            excess = 1 + grown * slab_precision
            total -= (
                state.coefficients[output, j] ** 2
                * excess
                / (grown if role == FOLLOWING else variance)
            )
            following += role == FOLLOWING
            product *= excess
            if product > 1e100:
                total += math.log(product)
                product = 1.0
    return (total + math.log(product)) / 2 - following * log_growth


@compiled
def inclusion_log_prior(included: int, count: int, globals: np.ndarray) -> float:
    if globals[ODDS] == math.inf:
        return 0.0
    return included * globals[ODDS] - count * softplus(globals[ODDS])


@compiled
def count_included(variances: np.ndarray, num_shrunk: int) -> int:
    included = 0
    for output in range(len(variances)):
        for j in range(num_shrunk):
            included += variances[output, j] > 0
    return included
