"""The update of one coefficient's prior variance, with that coefficient integrated out.

Its column has a precision S and a pull Q, and the evidence for a prior variance d is
(1 + dS)^−½ · exp(Q²d / 2(1 + dS)).
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import accepts
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import (
    Level,
    bounded,
    draw_local,
    local_log_density,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Prior

_PROPOSALS = 2


class Reading(NamedTuple):
    """What the data say of a coefficient, and how its being read depends on its variance."""

    precision: float
    pull: float
    cut: float
    log_chance: float  # of being read at or below the cut. Above it, that is certain


@compiled
def update_variance(
    prior: Prior, level: Level, reading: Reading, variance: float, rng: Generator
) -> float:
    if level.log_odds < math.inf:
        slab = variance if variance > 0 else level.variance * draw_local(prior, rng)
        log_odds = level.log_odds + log_evidence(reading, level, slab) - reading.log_chance
        variance = slab if rng.random() * (1 + math.exp(-log_odds)) < 1 else 0.0
    if variance == 0 or not prior.has_locals:
        return variance

    # Independent proposals, from the prior or from a half-Cauchy of the size that the data suggest.
    # A random walk follows, for where the prior and the data are at odds.
    suggested = max(reading.pull**2, reading.precision) / reading.precision**2
    log_target = log_weight = 0.0
    for trial in range(_PROPOSALS + 2):
        is_walk = trial > _PROPOSALS
        if trial == 0:
            proposal = variance
        elif is_walk:
            proposal = variance * math.exp(6 * rng.random() ** 2 * rng.standard_normal())
        elif rng.random() < 0.5:
            proposal = level.variance * draw_local(prior, rng)
        else:
            proposal = suggested * math.tan(math.pi / 2 * rng.random()) ** 2
        evidence = log_evidence(reading, level, proposal)
        log_prior = local_log_density(prior, proposal / level.variance)
        weight = 0.0 if is_walk else evidence - log_excess(proposal / suggested, log_prior)
        log_ratio = evidence + log_prior - log_target if is_walk else weight - log_weight
        if trial == 0 or accepts(log_ratio, rng):
            variance = proposal
            log_target = evidence + log_prior
            log_weight = weight
    return variance


@compiled
def draw_coefficient(precision: float, pull: float, variance: float, rng: Generator) -> float:
    if variance == 0:
        return 0.0
    posterior = variance / (1 + variance * precision)
    return posterior * pull + math.sqrt(posterior) * rng.standard_normal()


@compiled
def log_evidence(reading: Reading, level: Level, variance: float) -> float:
    selection = reading.log_chance if variance <= reading.cut else 0.0
    variance = bounded(variance, level)
    inflation = 1 + variance * reading.precision
    return selection + (reading.pull**2 * variance / inflation - math.log(inflation)) / 2


@compiled
def log_excess(relative: float, log_prior: float) -> float:
    """The log of the mixed proposal's density over the prior's, up to a constant."""
    half_cauchy = 2 / math.pi * math.sqrt(relative) / (1 + relative)
    if log_prior < -500:
        return math.log(half_cauchy) - log_prior
    return math.log(1 + half_cauchy * math.exp(-log_prior))
