"""A pass over the shrunk columns under the Gumbel family, which has no Gaussian latent variables.

A coefficient and its variance are proposed together from a Gaussian approximation of the
likelihood, and a Metropolis test makes up for that. Wide coefficients are left to `follow_path`.
"""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import (
    accepts,
    copy,
    softplus,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.columns import (
    add_column,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import (
    Level,
    bounded,
    draw_local,
    local_log_density,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.variance import (
    Reading,
    draw_coefficient,
    log_evidence,
    log_excess,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import CUT, Columns, Latent, Plan, Prior

_LEAST_BOLD = 0.1  # the least chance of a variance that may be proposed at the data's size
_SMALL = 0.25  # an exponent, up to which ten terms of the series are exact to rounding


@compiled
def scan_gumbel(
    columns: Columns,
    plan: Plan,
    prior: Prior,
    level: Level,
    entries: np.ndarray,
    rows: np.ndarray,
    predictor: np.ndarray,
    work: Latent,
    rng: Generator,
) -> None:
    """The first work array holds each row's weighted cumulative hazard, as `augment` leaves it."""
    dense = columns.dense  # this family is given no other
    hazards, proposed = work
    count = len(rows) - plan.num_prior_rows
    steepness = rows[0].steepness
    has_point_mass = level.log_odds < math.inf
    for j in range(plan.num_shrunk):
        entry = entries[j]
        linear = falling = fourth = prior_precision = 0.0
        for i in range(count):
            linear += dense[j, i] * rows[i].successes
            falling += dense[j, i] * hazards[i]
            fourth += dense[j, i] ** 4
        for i in range(count, len(rows)):
            linear += dense[j, i] * (rows[i].response - predictor[i])
            prior_precision += dense[j, i] ** 2

        old = entry.value
        precision = CUT / entry.cut
        there = Reading(precision, linear - steepness * falling + precision * old, 0.0, 0.0)
        slab = entry.variance if entry.variance > 0 else level.variance * draw_local(prior, rng)
        variance, log_ratio = _propose(prior, level, slab, entry.cut, entry.chance, rng)
        forward = log_evidence(there, level, variance)
        if has_point_mass:
            if rng.random() * (1 + math.exp(-level.log_odds - forward)) >= 1:
                variance = 0.0
            if variance == 0 and entry.variance == 0:
                continue
            forward = softplus(level.log_odds + forward)
        new = draw_coefficient(precision, there.pull, bounded(variance, level), rng)

        change = new - old
        rate = steepness * change
        if rate**4 * fourth < _SMALL**4:
            for i in range(count):
                proposed[i] = hazards[i] * _small_exp(rate * dense[j, i])
        else:
            for i in range(count):
                proposed[i] = hazards[i] * math.exp(rate * dense[j, i])
        log_ratio += change * (linear - change * prior_precision / 2)
        falling = 0.0
        for i in range(count):
            log_ratio -= proposed[i] - hazards[i]
            falling += dense[j, i] * proposed[i]

        slope = linear - change * prior_precision - steepness * falling
        back = Reading(precision, slope + precision * new, 0.0, 0.0)
        backward = log_evidence(back, level, slab)
        log_ratio += forward - (softplus(level.log_odds + backward) if has_point_mass else backward)
        log_ratio += old * (back.pull - precision * old / 2) - new * (
            there.pull - precision * new / 2
        )
        if accepts(log_ratio, rng):
            entry.value = new
            entry.variance = variance
            add_column(predictor, change, columns, j)
            copy(hazards, proposed)


@compiled
def _propose(
    prior: Prior, level: Level, variance: float, cut: float, chance: float, rng: Generator
) -> tuple[float, float]:
    """From the prior, or from its mixture with a half-Cauchy; and the log ratio that this adds."""
    proposal = level.variance * draw_local(prior, rng)
    if not prior.has_locals or rng.random() >= max(chance, _LEAST_BOLD):
        return proposal, 0.0
    if rng.random() < 0.5:
        proposal = cut * math.tan(math.pi / 2 * rng.random()) ** 2
    before = log_excess(variance / cut, local_log_density(prior, variance / level.variance))
    after = log_excess(proposal / cut, local_log_density(prior, proposal / level.variance))
    return proposal, before - after


@compiled
def _small_exp(x: float) -> float:
    """Unlike `math.exp`, this is vectorized."""
    total = 1.0
    for term in range(10, 0, -1):
        total = 1 + total * x * (1 / term)
    return total
