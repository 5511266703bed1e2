"""Moves of the global variables, and jumps between modes, with a block integrated out.

The columns outside the block keep their coefficients and their local scales.
"""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import (
    accepts,
    any_below,
    learn,
    propose,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.block import (
    FIRST,
    draw,
    integrate,
    place,
    project,
    reset,
    slope_of,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import has_noise
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import (
    FOLLOWING,
    INTEGRATED,
    Level,
    bounded,
    coefficient_log_prior,
    count_included,
    draw_local,
    global_log_density,
    level_of,
    local_log_density,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    COLLAPSED_NOISE,
    COLLAPSED_SCALE,
    NUM_GLOBALS,
    PARAMETER,
    SCALE,
    SLAB,
    Block,
    Chain,
    Plan,
    Prior,
)

_JUMP = COLLAPSED_SCALE + 1


@compiled
def update_collapsed(
    block: Block,
    plan: Plan,
    prior: Prior,
    modes: np.ndarray,
    chain: Chain,
    entries: np.ndarray,
    output: int,
    misfit: float,
    is_complete: bool,
    rng: Generator,
) -> None:
    """Step along the noise, and along τ if the coefficients have no scales of their own; then jump.

    `modes` has the variances by mode and output, with NaN where a jump leaves λ alone. The misfit
    is the residuals' weighted sum of squares. A move that changes the variances needs a block that
    `is_complete`, with all the columns that were called.
    """
    now = chain.globals[:]
    proposal = chain.proposal[:]
    for move in range(COLLAPSED_NOISE, _JUMP + 1):
        if not _applies(move, plan, prior):
            continue
        start = any_below(plan.num_modes, rng)
        end = (start + 1 + any_below(plan.num_modes - 1, rng)) % max(plan.num_modes, 1)
        _propose_globals(move, plan, prior, chain, start, end, rng)
        growth = math.exp(2 * (proposal[SCALE] - now[SCALE]))
        is_whole = move != COLLAPSED_NOISE or growth != 1
        if is_whole and not is_complete:
            continue
        log_ratio = 0.0
        for member in range(block.count):
            j = block.members[member]
            old = new = entries[output, j].variance
            if member < block.num_shrunk:
                new *= growth
                if move == _JUMP:
                    ends = modes[start, output, j], modes[end, output, j]
                    new, change = _jump_variance(prior, chain, ends, old, new, rng)
                    log_ratio += change
            block.variances[0, member] = old
            block.variances[1, member] = new
        log_ratio += _log_prior_ratio(block, plan, prior, chain, entries, output, is_whole)

        noise_change = proposal[PARAMETER] - now[PARAMETER]
        sharpening = math.exp(-2 * noise_change)
        log_ratio -= plan.total_weight * noise_change + misfit * (sharpening - 1) / 2
        for side in range(2):
            level = level_of(proposal if side else now)
            factor = sharpening if side else 1.0
            evidence = _log_evidence(block, entries[output], side, is_whole, level, factor)
            log_ratio += evidence if side else -evidence
        accepted = accepts(log_ratio, rng)
        if move != _JUMP:
            learn(chain, move, accepted)
        if accepted:
            draw(block, math.exp(noise_change), rng)
            misfit = sharpening * (misfit - 2 * _gain(block))
            _accept(block, plan, chain, entries, output, growth, sharpening)


@compiled
def _applies(move: int, plan: Plan, prior: Prior) -> bool:
    if move == COLLAPSED_NOISE:
        return _noise_scales_all(plan) and prior.learned[PARAMETER] != 0
    if move == COLLAPSED_SCALE:
        return not prior.has_locals and prior.learned[SCALE] != 0
    return plan.num_modes > 0


@compiled
def _noise_scales_all(plan: Plan) -> bool:
    return has_noise(plan) and plan.num_prior_rows == 0


@compiled
def _propose_globals(
    move: int, plan: Plan, prior: Prior, chain: Chain, start: int, end: int, rng: Generator
) -> None:
    """A jump is by the difference of two modes. Half leave τ, which many coefficients may hold."""
    proposal = chain.proposal
    for index in range(NUM_GLOBALS):
        proposal[index] = chain.globals[index]
        if move != _JUMP or not prior.learned[index]:
            continue
        if rng.random() < 0.5 if index == SCALE else index != PARAMETER or _noise_scales_all(plan):
            proposal[index] += plan.modes[end, index] - plan.modes[start, index]
    if move != _JUMP:
        proposal[PARAMETER if move == COLLAPSED_NOISE else SCALE] += propose(chain, move, rng)
    if not prior.learned[SCALE]:
        proposal[SCALE] += prior.noise_power * (proposal[PARAMETER] - chain.globals[PARAMETER])


@compiled
def _jump_variance(
    prior: Prior, chain: Chain, ends: tuple[float, float], old: float, new: float, rng: Generator
) -> tuple[float, float]:
    """Likewise, or a switch if only one mode includes the column; and λ's log prior ratio."""
    new_scale = math.exp(2 * chain.proposal[SCALE])
    if (ends[0] == 0) != (ends[1] == 0):
        return (0.0 if old > 0 else new_scale * draw_local(prior, rng)), 0.0
    if not (ends[0] > 0 and old > 0 and prior.has_locals):
        return new, 0.0
    new = old * ends[1] / ends[0]
    before = local_log_density(prior, old * math.exp(-2 * chain.globals[SCALE]))
    return new, local_log_density(prior, new / new_scale) - before


@compiled
def _log_prior_ratio(
    block: Block,
    plan: Plan,
    prior: Prior,
    chain: Chain,
    entries: np.ndarray,
    output: int,
    is_whole: bool,
) -> float:
    """Of the global variables, the indicators, the other coefficients, and this block's call."""
    now = chain.globals[:]
    proposal = chain.proposal[:]
    log_growth = proposal[SCALE] - now[SCALE]
    growth = math.exp(2 * log_growth)
    log_ratio = 0.0
    before = after = 0
    if is_whole:
        before = after = count_included(plan, entries)
        member = 0
        for other in range(len(entries)):
            for j in range(plan.num_shrunk):
                entry = entries[other, j]
                entry.role = FOLLOWING
                if other != output:
                    continue
                if member < block.num_shrunk and block.members[member] == j:
                    entry.role = INTEGRATED
                    new = block.variances[1, member]
                    after += int(new > 0) - int(entry.variance > 0)
                    turn = int(new > entry.cut) - int(entry.variance > entry.cut)
                    log_ratio -= turn * math.log(entry.chance)
                    member += 1
                elif entry.variance * growth > entry.cut:
                    return -math.inf
        log_ratio += coefficient_log_prior(plan, entries, log_growth, proposal[SLAB])
        log_ratio -= coefficient_log_prior(plan, entries, 0.0, now[SLAB])
    count = len(entries) * plan.num_shrunk
    log_ratio += global_log_density(prior, proposal, after, count)
    return log_ratio - global_log_density(prior, now, before, count)


@compiled
def _log_evidence(
    block: Block, entries: np.ndarray, side: int, is_whole: bool, level: Level, sharpening: float
) -> float:
    """Against the likelihood at the origin, for the whole block or for its active columns.

    A likelihood that is more precise by some factor has the means of a prior that is wider by it.
    """
    reset(block)
    for member in range(block.count):
        if block.variances[side, member] == 0:
            place(block, member, FIRST, 0.0)
    total = 0.0
    for stage in range(2):  # the means are known once all are integrated out
        for member in range(block.count):
            variance = block.variances[side, member]
            if variance <= (0.0 if is_whole else entries[block.members[member]].cut):
                continue
            variance = bounded(variance, level) if member < block.num_shrunk else variance
            if stage:
                total -= block.values[member] ** 2 / variance
            else:
                precision = project(block, member, FIRST)
                integrate(block, member, FIRST, precision, variance * sharpening)
                total -= math.log(1 + variance * sharpening * precision)
    return math.nan if block.spoiled else total / 2 + sharpening * _gain(block)


@compiled
def _gain(block: Block) -> float:
    """In the log likelihood, from the origin to the values."""
    total = 0.0
    for member in range(block.count):
        if block.shift[member] != 0:
            total += block.shift[member] * (block.slope[member] + slope_of(block, member)) / 2
    return total


@compiled
def _accept(
    block: Block,
    plan: Plan,
    chain: Chain,
    entries: np.ndarray,
    output: int,
    growth: float,
    sharpening: float,
) -> None:
    """The proposal becomes the chain's, and the values the block's origin."""
    for index in range(NUM_GLOBALS):
        chain.globals[index] = chain.proposal[index]
    for other in range(len(entries) if growth != 1 else 0):
        for j in range(plan.num_shrunk):
            entries[other, j].variance *= growth
    gram = block.gram
    for member in range(block.count):
        entries[output, block.members[member]].variance = block.variances[1, member]
        block.origin[member] = block.values[member]
        block.slope[member] = sharpening * slope_of(block, member)
        for other in range(block.count):
            gram[member, other] *= sharpening
