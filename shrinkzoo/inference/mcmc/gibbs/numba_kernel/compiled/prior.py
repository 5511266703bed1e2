"""The prior, from its tables, and the update of one coefficient's variance.

With its coefficient integrated out, a column has a precision S and a pull Q. The evidence for its
prior variance d is then (1 + dS)^−½ · exp(Q²d / 2(1 + dS)).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    HALF,
    NUM_GLOBALS,
    ODDS,
    PARAMETER,
    SCALE,
    SLAB,
    STEP,
    UNIT,
    GlobalLaw,
    LocalLaw,
)

_PROPOSALS = 2


class Level(NamedTuple):
    """The global variables, as a local update needs them."""

    variance: float  # τ²
    slab_precision: float
    log_odds: float  # infinite without a point mass


class Reading(NamedTuple):
    """What the data say of one coefficient, and how its being selected depends on its variance."""

    precision: float
    pull: float
    cut: float
    log_chance: float  # of being selected at or below the cut, against above it


@compiled
def level_of(globals: np.ndarray) -> Level:
    return Level(math.exp(2 * globals[SCALE]), math.exp(-2 * globals[SLAB]), globals[ODDS])


@compiled
def bounded(variance: float, level: Level) -> float:
    """The coefficient's prior variance, under the slab."""
    return variance / (1 + variance * level.slab_precision)


@compiled
def look_up(log_density: np.ndarray, distance: float) -> float:
    """A table's value at this distance from its centre."""
    size = abs(distance) / UNIT
    place = HALF + math.copysign(math.log(size + math.sqrt(1 + size * size)), distance) / STEP
    if not 0 <= place < 2 * HALF:
        return -math.inf
    node = int(place)
    return log_density[node] + (place - node) * (log_density[node + 1] - log_density[node])


@compiled
def global_log_density(law: GlobalLaw, globals: np.ndarray) -> float:
    total = 0.0
    for index in range(NUM_GLOBALS):
        if law.learned[index]:
            tie = law.noise_power * globals[PARAMETER] if index == SCALE else 0.0
            total += look_up(law.log_densities[index], globals[index] - tie - law.centres[index])
    return total


@compiled
def local_log_density(law: LocalLaw, square: float) -> float:
    """Of log λ, given λ²."""
    return look_up(law.log_density, math.log(square) / 2 - law.centre)


@compiled
def draw_local(law: LocalLaw, rng: Generator) -> float:
    """λ², from the prior."""
    if not law.varies:
        return 1.0
    uniform = rng.random()
    node = law.guide[int(uniform * len(law.guide))]
    while law.cumulative[node + 1] <= uniform:
        node += 1
    share = (uniform - law.cumulative[node]) / (law.cumulative[node + 1] - law.cumulative[node])
    return law.squares[node] + share * (law.squares[node + 1] - law.squares[node])


@compiled
def softplus(value: float) -> float:
    return max(value, 0.0) + math.log(1 + math.exp(-abs(value)))


@compiled
def accepts(log_ratio: float, rng: Generator) -> bool:
    return log_ratio > -rng.standard_exponential()


@compiled
def log_evidence(reading: Reading, level: Level, variance: float) -> float:
    selection = reading.log_chance if variance <= reading.cut else 0.0
    prior = bounded(variance, level)
    inflation = 1 + prior * reading.precision
    return selection + (reading.pull**2 * prior / inflation - math.log(inflation)) / 2


@compiled
def update_variance(
    law: LocalLaw, level: Level, reading: Reading, variance: float, rng: Generator
) -> float:
    if level.log_odds < math.inf:
        slab = variance if variance > 0 else level.variance * draw_local(law, rng)
        log_odds = level.log_odds + log_evidence(reading, level, slab) - reading.log_chance
        variance = slab if rng.random() * (1 + math.exp(-log_odds)) < 1 else 0.0
    if variance == 0 or not law.varies:
        return variance

    # Independent proposals, from the prior or from a half-Cauchy of the size that the data suggest.
    # A random walk follows, for where the prior and the data are at odds.
    suggested = max(reading.pull**2, reading.precision) / reading.precision**2
    evidence = log_evidence(reading, level, variance)
    prior = local_log_density(law, variance / level.variance)
    excess = _log_excess(variance / suggested, prior)
    for trial in range(_PROPOSALS + 1):
        is_walk = trial == _PROPOSALS
        if is_walk:
            proposal = variance * math.exp(6 * rng.random() ** 2 * rng.standard_normal())
        elif rng.random() < 0.5:
            proposal = level.variance * draw_local(law, rng)
        else:
            proposal = suggested * (rng.standard_normal() / rng.standard_normal()) ** 2
        new_evidence = log_evidence(reading, level, proposal)
        new_prior = local_log_density(law, proposal / level.variance)
        new_excess = 0.0 if is_walk else _log_excess(proposal / suggested, new_prior)
        correction = new_prior - prior if is_walk else excess - new_excess
        if accepts(new_evidence - evidence + correction, rng):
            variance = proposal
            evidence = new_evidence
            prior = new_prior
            excess = new_excess
    return variance


@compiled
def _log_excess(relative: float, log_prior: float) -> float:
    """The log of the mixed proposal's density over the prior's, up to a constant."""
    half_cauchy = 2 / math.pi * math.sqrt(relative) / (1 + relative)
    if log_prior < -500:
        return math.log(half_cauchy) - log_prior
    return math.log(1 + half_cauchy * math.exp(-log_prior))
