"""Moves of one output's coefficients under the likelihood itself, for a family with no noise.

Pólya-Gamma variables pin the predictor far more tightly than the data do, where classes are rare
or nearly separable and where counts are large. These moves are free of them.
"""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import (
    accepts,
    any_below,
    copy,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.block import displace, reset
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.columns import (
    add_column,
    add_constant,
    dot_column,
    total_for,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import (
    find_scores,
    output_log_likelihood,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    CAPACITY,
    LEAPFROG,
    Block,
    Chain,
    Columns,
    Latent,
    Plan,
)

_ACCEPTANCE = 0.75
_LENGTH = 2.0  # of a path, at most, in the sds of the Gaussian approximation
_MAX_LEAPS = 12
_LARGE = 0.125  # of its cut, which a large coefficient's square exceeds


@compiled
def follow_path(
    block: Block,
    columns: Columns,
    plan: Plan,
    chain: Chain,
    rows: np.ndarray,
    predictor: np.ndarray,
    work: Latent,
    rng: Generator,
) -> None:
    """Hamiltonian Monte Carlo on the block's values, whose metric is their covariance.

    All its members must have been integrated out, in order.
    """
    moved, scores = work
    size = block.size
    reset(block)
    block.size = size
    momentum = block.projections
    values = block.values
    step = chain.steps[LEAPFROG] * (0.7 + 0.6 * rng.random())
    leaps = min(1 + int(_LENGTH * (0.5 + rng.random() / 2) / step), _MAX_LEAPS)
    for slot in range(size):
        momentum[0, slot] = rng.standard_normal()
    copy(moved, predictor)
    log_ratio = _energy(block, plan, rows, moved)
    for leap in range(leaps + 1):
        if leap:
            displace(block, step)
            constant = 0.0
            for slot in range(size):
                constant += add_column(moved, step * block.work[slot], columns, block.members[slot])
            add_constant(moved, constant)
        find_scores(plan, rows, moved, scores)
        total = total_for(columns, scores)
        kick = step if 0 < leap < leaps else step / 2
        for slot in range(size):
            slope = dot_column(columns, block.members[slot], scores, total)
            slope -= values[slot] / block.variances[0, slot]
            for other in range(slot, size):
                momentum[0, other] += kick * slope * block.root[other, slot]
    accepted = accepts(log_ratio - _energy(block, plan, rows, moved), rng)
    tuned = chain.steps[LEAPFROG] * math.exp(chain.adaptation * (accepted - _ACCEPTANCE))
    chain.steps[LEAPFROG] = min(tuned, _LENGTH)
    if not accepted:
        reset(block)


@compiled
def _energy(block: Block, plan: Plan, rows: np.ndarray, predictor: np.ndarray) -> float:
    total = 0.0
    for slot in range(block.size):
        total += (
            block.projections[0, slot] ** 2 + block.values[slot] ** 2 / block.variances[0, slot]
        )
    return total / 2 - output_log_likelihood(plan, rows, predictor)


@compiled
def relocate(
    block: Block,
    columns: Columns,
    plan: Plan,
    entries: np.ndarray,
    rows: np.ndarray,
    predictor: np.ndarray,
    moved: np.ndarray,
    rng: Generator,
) -> None:
    """Hand a large coefficient, with its variance, to another column in exchange for that one's.

    The prior treats all columns alike, so only the likelihood has a say. The block lends its room.
    """
    movers = block.members
    count = 0
    for j in range(plan.num_shrunk):
        if entries[j].value ** 2 > _LARGE * entries[j].cut:
            if count == CAPACITY:
                return
            movers[count] = j
            count += 1
    fit = output_log_likelihood(plan, rows, predictor)
    for _ in range(plan.relocations if count else 0):
        mover = any_below(count, rng)
        j = movers[mover]
        k = _by_chance(entries, plan.num_shrunk, rng)
        own = entries[j]
        theirs = entries[k]
        if (
            theirs.value**2 > _LARGE * min(own.cut, theirs.cut)
            or own.value**2 <= _LARGE * theirs.cut
        ):
            continue
        for i in range(len(moved)):
            moved[i] = 0.0
        add_constant(moved, add_column(moved, 1.0, columns, k))
        sign = math.copysign(1.0, dot_column(columns, j, moved, total_for(columns, moved)))
        change = sign * theirs.value - own.value
        constant = add_column(moved, -sign, columns, j)
        for i in range(len(moved)):
            moved[i] = predictor[i] - sign * change * (moved[i] + constant)
        new_fit = output_log_likelihood(plan, rows, moved)
        if accepts(new_fit - fit + math.log(own.chance / theirs.chance), rng):
            fit = new_fit
            copy(predictor, moved)
            own.value, theirs.value = sign * theirs.value, sign * own.value
            own.variance, theirs.variance = theirs.variance, own.variance
            movers[mover] = k


@compiled
def _by_chance(entries: np.ndarray, count: int, rng: Generator) -> int:
    """One of the first columns, in proportion to its chance of joining the block."""
    low = 0
    high = count - 1
    threshold = rng.random() * entries[high].total_chance
    while low < high:
        middle = (low + high) // 2
        if entries[middle].total_chance <= threshold:
            low = middle + 1
        else:
            high = middle
    return low
