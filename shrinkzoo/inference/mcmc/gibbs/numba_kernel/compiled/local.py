"""The variances within a block, with the active coefficients integrated out.

A column is active while its variance exceeds a fixed cut. The others' variances are too small for
integrating to gain anything, so their coefficients keep explicit values. That is exact for any cut.
"""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import accepts, any_below
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.block import (
    FIRST,
    integrate,
    place,
    project,
    release,
    reset,
    slope_of,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import Level, bounded
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.variance import (
    Reading,
    draw_coefficient,
    update_variance,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Block, Prior

_HOPS = 5  # that are proposed each time a variance is lifted


@compiled
def integrate_active(block: Block, level: Level, entries: np.ndarray) -> None:
    """Their prior variances are kept in the block."""
    reset(block)
    for member in range(block.count):
        entry = entries[block.members[member]]
        if entry.variance > entry.cut:
            is_shrunk = member < block.num_shrunk
            variance = bounded(entry.variance, level) if is_shrunk else entry.variance
            integrate(block, member, FIRST, project(block, member, FIRST), variance)
            block.variances[0, member] = variance


@compiled
def update_variances(
    block: Block, prior: Prior, level: Level, entries: np.ndarray, rng: Generator
) -> None:
    for member in range(block.num_shrunk):
        entry = entries[block.members[member]]
        if entry.variance > entry.cut:
            release(block, member)
        precision = project(block, member, FIRST)
        pull = slope_of(block, member) + precision * block.values[member]
        reading = Reading(precision, pull, entry.cut, math.log(entry.chance))
        entry.variance = update_variance(prior, level, reading, entry.variance, rng)
        variance = bounded(entry.variance, level)
        if entry.variance > entry.cut:
            integrate(block, member, FIRST, precision, variance)
        elif variance > 0 or block.values[member] != 0:
            place(block, member, FIRST, draw_coefficient(precision, pull, variance, rng))


@compiled
def find_affinities(block: Block) -> None:
    """How readily each shrunk member proposes a swap to each other one, from their correlation."""
    gram = block.gram
    totals = block.affinities
    for member in range(block.num_shrunk):
        block.work[member] = 1 / (gram[member, member] + 1e-150)
    for member in range(block.num_shrunk):
        total = 0.0
        for other in range(block.num_shrunk):
            shared = gram[member, other] ** 2 * block.work[member] * block.work[other]
            total += 0.0 if other == member else shared**2 / (1.05 - shared) + 1e-9
            totals[member, other] = total


@compiled
def swap_variances(block: Block, level: Level, entries: np.ndarray, rng: Generator) -> None:
    """Lift an active column's variance, and let it hop among inactive columns that are like it.

    A hop exchanges two variances, with both coefficients integrated out. The prior treats all
    columns alike, so it has no say.
    """
    totals = block.affinities
    last = block.num_shrunk - 1
    holder = block.order[any_below(block.size, rng)]
    if holder > last:
        return
    release(block, holder)
    side = FIRST
    precision = project(block, holder, side)
    for _ in range(_HOPS + (rng.random() < 0.5)):  # an even number between copies does nothing
        threshold = rng.random() * totals[holder, last]
        rival = 0
        for other in range(last):
            rival += totals[holder, other] <= threshold
        own = entries[block.members[holder]]
        theirs = entries[block.members[rival]]
        if theirs.variance > min(own.cut, theirs.cut) or own.variance <= theirs.cut:
            continue
        their_precision = project(block, rival, 1 - side)
        cross = block.gram[holder, rival]
        for row in range(block.size):
            cross -= block.projections[0, row] * block.projections[1, row]
        value = block.values[holder]
        their_value = block.values[rival]
        pull = slope_of(block, holder) + precision * value + cross * their_value
        their_pull = slope_of(block, rival) + their_precision * their_value + cross * value
        variances = bounded(own.variance, level), bounded(theirs.variance, level)
        before = _pair((precision, pull), (their_precision, their_pull), cross, variances)
        after = _pair((their_precision, their_pull), (precision, pull), cross, variances)
        hastings = totals[holder, last] * own.chance / (totals[rival, last] * theirs.chance)
        if accepts(after[0] - before[0] + math.log(hastings), rng):
            place(block, holder, side, draw_coefficient(after[1], after[2], variances[1], rng))
            own.variance, theirs.variance = theirs.variance, own.variance
            holder = rival
            side = 1 - side
            precision = their_precision
    variance = bounded(entries[block.members[holder]].variance, level)
    integrate(block, holder, side, precision, variance)


@compiled
def _pair(
    first: tuple[float, float],
    second: tuple[float, float],
    cross: float,
    variances: tuple[float, float],
) -> tuple[float, float, float]:
    """From two precisions and pulls: their log evidence, and the second's given the first."""
    inflation = 1 + variances[0] * first[0]
    posterior = variances[0] / inflation
    precision = max(second[0] - posterior * cross**2, 0.0)
    pull = second[1] - posterior * cross * first[1]
    second_inflation = 1 + variances[1] * precision
    fit = posterior * first[1] ** 2 + variances[1] / second_inflation * pull**2
    return (fit - math.log(inflation * second_inflation)) / 2, precision, pull
