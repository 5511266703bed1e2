"""The variances within a block, with the active coefficients integrated out.

A column is active while its variance exceeds a fixed cut. The others' variances are too small for
integrating to gain anything, so their coefficients keep explicit values. That is exact for any cut.
"""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.block import (
    SIZE,
    Block,
    integrate,
    place,
    project,
    release,
    slope_of,
    slot_of,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import (
    Level,
    Reading,
    accepts,
    bounded,
    update_variance,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.vectors import dot
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import LocalLaw, Tuning

_HOPS = 4  # that are proposed each time a variance is lifted


@compiled
def update_variances(
    block: Block,
    num_shrunk: int,
    law: LocalLaw,
    level: Level,
    tuning: Tuning,
    variances: np.ndarray,
    output: int,
    projection: np.ndarray,
    rng: Generator,
) -> None:
    """Of the block's first `num_shrunk` members, one after another."""
    for member in range(num_shrunk):
        j = block.members[member]
        cut = tuning.cuts[output, j]
        if variances[j] > cut:
            release(block, slot_of(block, member))
        precision = project(block, member, projection)
        pull = slope_of(block, member) + precision * block.values[member]
        log_chance = math.log(tuning.chances[output, j] / tuning.active_chance)
        reading = Reading(precision, pull, cut, log_chance)
        variances[j] = update_variance(law, level, reading, variances[j], rng)
        prior = bounded(variances[j], level)
        if variances[j] > cut:
            integrate(block, member, projection, precision, prior)
        else:
            _redraw(block, member, projection, precision, pull, prior, rng)


@compiled
def find_affinities(block: Block, totals: np.ndarray, inverses: np.ndarray) -> None:
    """For each shrunk member, running totals of how readily it proposes a swap to each other."""
    for member in range(len(totals)):
        inverses[member] = 1 / (block.gram[member, member] + 1e-150)
    for member in range(len(totals)):
        row = totals[member]
        for other in range(len(row)):
            shared = block.gram[member, other] ** 2 * inverses[member] * inverses[other]
            row[other] = shared**2 / (1.05 - shared) + 1e-9
        row[member] = 0.0
        for other in range(1, len(row)):
            row[other] += row[other - 1]


@compiled
def swap_variances(
    block: Block,
    totals: np.ndarray,
    level: Level,
    tuning: Tuning,
    variances: np.ndarray,
    output: int,
    projections: np.ndarray,
    rng: Generator,
) -> None:
    """Lift an active column's variance, and let it hop among inactive columns that are like it.

    A hop exchanges two variances, with both coefficients integrated out. The prior treats all
    columns alike, so it has no say.
    """
    slot = int(rng.random() * block.status[SIZE])
    holder = block.order[slot]
    if holder >= len(totals):
        return
    release(block, slot)
    cuts = tuning.cuts[output]
    chances = tuning.chances[output]
    large = variances[block.members[holder]]
    size = block.status[SIZE]
    own = projections[0, :size]
    other = projections[1, :size]
    own_precision = project(block, holder, own)
    own_slope = slope_of(block, holder)
    for _ in range(_HOPS):
        rival = _choose(totals[holder], rng)
        j = block.members[holder]
        k = block.members[rival]
        small = variances[k]
        if small > min(cuts[j], cuts[k]) or large <= cuts[k]:
            continue
        other_precision = project(block, rival, other)
        cross = block.gram[holder, rival] - dot(own, other)
        own_value = block.values[holder]
        other_value = block.values[rival]
        own_pull = own_slope + own_precision * own_value + cross * other_value
        other_pull = slope_of(block, rival) + other_precision * other_value + cross * own_value
        priors = bounded(large, level), bounded(small, level)
        before = _pair(own_precision, own_pull, other_precision, other_pull, cross, priors)
        after = _pair(other_precision, other_pull, own_precision, own_pull, cross, priors)
        hastings = totals[holder, -1] * chances[j] / (totals[rival, -1] * chances[k])
        if accepts(after[0] - before[0] + math.log(hastings), rng):
            _redraw(block, holder, own, after[1], after[2], priors[1], rng)
            variances[j] = small
            variances[k] = large
            holder = rival
            own, other = other, own
            own_precision = other_precision
            own_slope = slope_of(block, holder)
    integrate(block, holder, own, own_precision, bounded(large, level))


@compiled
def _choose(totals: np.ndarray, rng: Generator) -> int:
    threshold = rng.random() * totals[-1]
    chosen = 0
    for index in range(len(totals) - 1):
        chosen += totals[index] <= threshold
    return chosen


@compiled
def _pair(
    precision: float,
    pull: float,
    second_precision: float,
    second_pull: float,
    cross: float,
    priors: tuple[float, float],
) -> tuple[float, float, float]:
    """Two columns' log evidence; and the second's precision and pull, with the first integrated."""
    inflation = 1 + priors[0] * precision
    posterior = priors[0] / inflation
    second_precision = max(second_precision - posterior * cross**2, 0.0)
    second_pull -= posterior * cross * pull
    second_inflation = 1 + priors[1] * second_precision
    fit = posterior * pull**2 + priors[1] / second_inflation * second_pull**2
    return (fit - math.log(inflation * second_inflation)) / 2, second_precision, second_pull


@compiled
def _redraw(
    block: Block,
    member: int,
    projection: np.ndarray,
    precision: float,
    pull: float,
    prior: float,
    rng: Generator,
) -> None:
    posterior = prior / (1 + prior * precision)
    drawn = posterior * pull + math.sqrt(posterior) * rng.standard_normal() if prior else 0.0
    if drawn != block.values[member]:
        place(block, member, projection, drawn)
