"""The prior's densities and draws, from its tables."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import (
    log_of,
    multiply,
    softplus,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    HALF,
    NUM_GLOBALS,
    NUM_GUIDES,
    ODDS,
    PARAMETER,
    SCALE,
    SLAB,
    STEP,
    UNIT,
    Plan,
    Prior,
)

# The roles: what becomes of a shrunk coefficient θ and its local scale λ when τ grows.
FOLLOWING = 0  # both are held
PINNED = 1  # θ and τλ are held
CARRIED = 2  # λ is held, and θ grows with τ
INTEGRATED = 3


class Level(NamedTuple):
    """The global variables, as one coefficient sees them."""

    variance: float  # τ²
    slab_precision: float
    log_odds: float  # infinite without a point mass


@compiled
def level_of(globals: np.ndarray) -> Level:
    return Level(math.exp(2 * globals[SCALE]), math.exp(-2 * globals[SLAB]), globals[ODDS])


@compiled
def bounded(variance: float, level: Level) -> float:
    """A shrunk coefficient's prior variance, under the slab."""
    return variance / (1 + variance * level.slab_precision)


@compiled
def global_log_density(prior: Prior, globals: np.ndarray, included: int, count: int) -> float:
    """With that of the indicators, if this many of `count` coefficients are included."""
    total = 0.0
    for index in range(NUM_GLOBALS):
        if prior.learned[index]:
            tie = prior.noise_power * globals[PARAMETER] if index == SCALE else 0.0
            distance = globals[index] - tie - prior.centres[index]
            total += _look_up(prior.log_densities[index], distance)
    if globals[ODDS] < math.inf:
        total += included * globals[ODDS] - count * softplus(globals[ODDS])
    return total


@compiled
def count_included(plan: Plan, entries: np.ndarray) -> int:
    included = 0
    for output in range(len(entries)):
        for j in range(plan.num_shrunk):
            included += entries[output, j].variance > 0
    return included


@compiled
def local_log_density(prior: Prior, square: float) -> float:
    """Of log λ, given λ²."""
    return _look_up(prior.local_log_density[:], math.log(square) / 2 - prior.local_centre)


@compiled
def draw_local(prior: Prior, rng: Generator) -> float:
    """λ²."""
    if not prior.has_locals:
        return 1.0
    cumulative = prior.cumulative
    squares = prior.squares
    uniform = rng.random()
    node = prior.guide[int(uniform * NUM_GUIDES)]
    while cumulative[node + 1] <= uniform:
        node += 1
    share = (uniform - cumulative[node]) / (cumulative[node + 1] - cumulative[node])
    return squares[node] + share * (squares[node + 1] - squares[node])


@compiled
def coefficient_log_prior(plan: Plan, entries: np.ndarray, log_growth: float, slab: float) -> float:
    """Once τ has grown, with the Jacobian of those carried. Constant terms are left out."""
    growth = math.exp(2 * log_growth)
    slab_precision = math.exp(-2 * slab)
    total = 0.0
    product = 0.0, 1.0
    for output in range(len(entries)):
        for j in range(plan.num_shrunk):
            entry = entries[output, j]
            if entry.variance == 0 or entry.role == INTEGRATED:
                continue
            square = entry.value**2
            variance = entry.variance if entry.role == PINNED else entry.variance * growth
            if entry.role == FOLLOWING:
                total -= square / variance + 2 * log_growth
            total -= slab_precision * (square * growth if entry.role == CARRIED else square)
            product = multiply(product, 1 + variance * slab_precision)
    return (total + log_of(product)) / 2


@compiled
def _look_up(log_density: np.ndarray, distance: float) -> float:
    """A table's value at this distance from its centre."""
    size = abs(distance) / UNIT
    place = HALF + math.copysign(math.log(size + math.sqrt(1 + size * size)), distance) / STEP
    if not 0 <= place < 2 * HALF:
        return -math.inf
    node = int(place)
    return log_density[node] + (place - node) * (log_density[node + 1] - log_density[node])
