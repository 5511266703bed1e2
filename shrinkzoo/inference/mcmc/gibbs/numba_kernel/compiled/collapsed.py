"""Moves of the global variables, and jumps between modes, with a block integrated out."""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.block import (
    Block,
    draw,
    integrate,
    place,
    project,
    reset,
    write_back,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import allocating, compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import Latent, has_noise
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import (
    accepts,
    bounded,
    draw_local,
    global_log_density,
    level_of,
    local_log_density,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.vectors import copy, dot
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.walk import (
    FOLLOWING,
    INTEGRATED,
    coefficient_log_prior,
    count_included,
    inclusion_log_prior,
    learn,
    propose,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    COLLAPSED_NOISE,
    COLLAPSED_SCALE,
    NUM_GLOBALS,
    PARAMETER,
    SCALE,
    SLAB,
    Data,
    GlobalLaw,
    LocalLaw,
    Modes,
    State,
    Tuning,
)

_JUMP = COLLAPSED_SCALE + 1


@allocating
def update_collapsed(
    data: Data,
    law: GlobalLaw,
    local: LocalLaw,
    tuning: Tuning,
    modes: Modes,
    state: State,
    output: int,
    latent: Latent,
    block: Block,
    adaptation: float,
    rng: Generator,
) -> None:
    """Step along the noise, and along τ if the coefficients have no scales of their own; then jump.

    All the columns outside the block keep their coefficients and their local scales.
    """
    count = len(block.members)
    both_globals = np.empty((2, NUM_GLOBALS))  # now, and as proposed
    both_variances = np.empty((2, count))  # likewise, of the members
    roles = np.empty((len(state.variances), data.num_shrunk), np.int8)
    projection = np.empty(count)
    for move in range(COLLAPSED_NOISE, _JUMP + 1):
        if move == COLLAPSED_NOISE and not (has_noise(data) and law.learned[PARAMETER]):
            continue
        if move == COLLAPSED_SCALE and (local.varies or not law.learned[SCALE]):
            continue
        if move == _JUMP and len(modes.globals) == 0:
            continue
        first = int(rng.random() * len(modes.globals))
        second = (first + 1 + int(rng.random() * (len(modes.globals) - 1))) % max(
            len(modes.globals), 1
        )
        moved = both_globals[1]
        copy(both_globals[0], state.globals)
        copy(moved, state.globals)
        if move == _JUMP:
            _shift_globals(data, law, modes.globals[first], modes.globals[second], moved, rng)
        else:
            moved[PARAMETER if move == COLLAPSED_NOISE else SCALE] += propose(
                state.steps, move, rng
            )
        if not law.learned[SCALE]:
            moved[SCALE] += law.noise_power * (moved[PARAMETER] - state.globals[PARAMETER])
        log_growth = moved[SCALE] - state.globals[SCALE]
        growth = math.exp(2 * log_growth)
        for member, j in enumerate(block.members):
            variance = both_variances[0, member] = state.variances[output, j]
            both_variances[1, member] = variance * growth if j < data.num_shrunk else variance

        log_ratio = global_log_density(law, moved) - global_log_density(law, state.globals)
        if move == _JUMP:
            ends = modes.variances[first, output], modes.variances[second, output]
            log_ratio += _shift_variances(local, block, ends, both_globals, both_variances, rng)
        is_whole = move != COLLAPSED_NOISE or log_growth != 0
        if is_whole:
            log_ratio += _outside_log_ratio(
                data, tuning, state, output, block, roles, moved, both_variances[1]
            )
        noise_change = moved[PARAMETER] - state.globals[PARAMETER]
        precision_growth = math.exp(-2 * noise_change)
        if noise_change != 0:
            misfit = _misfit(data, latent, state.predictor[output])
            log_ratio -= data.total_weight * noise_change + misfit * (precision_growth - 1) / 2
        for end in range(2):
            log_ratio += (2 * end - 1) * _log_evidence(
                block,
                data.num_shrunk,
                tuning.cuts[output],
                is_whole,
                both_globals[end],
                both_variances[end],
                precision_growth if end else 1.0,
                projection,
            )

        accepted = accepts(log_ratio, rng)
        if move != _JUMP:
            learn(state.steps, move, accepted, adaptation)
        if accepted:
            draw(block, math.exp(noise_change), rng)
            write_back(block, data.columns, state, output)
            copy(state.globals, moved)
            if growth != 1:
                for variances in state.variances:
                    _scale(variances[: data.num_shrunk], growth)
            for member, j in enumerate(block.members):
                state.variances[output, j] = both_variances[1, member]
                _scale(block.gram[member], precision_growth)
            _scale(block.slope, precision_growth)
            _scale(latent.precision, precision_growth)
        reset(block)


@compiled
def _scale(values: np.ndarray, factor: float) -> None:
    for i in range(len(values)):
        values[i] *= factor


@compiled
def _shift_globals(
    data: Data,
    law: GlobalLaw,
    start: np.ndarray,
    end: np.ndarray,
    globals: np.ndarray,
    rng: Generator,
) -> None:
    """By the difference of two modes. Half the jumps leave τ, which many coefficients may hold."""
    for index in range(NUM_GLOBALS):
        is_held = (index == PARAMETER and not has_noise(data)) or (
            index == SCALE and rng.random() < 0.5
        )
        if law.learned[index] and not is_held:
            globals[index] += end[index] - start[index]


@compiled
def _shift_variances(
    local: LocalLaw,
    block: Block,
    ends: tuple[np.ndarray, np.ndarray],
    both_globals: np.ndarray,
    both_variances: np.ndarray,
    rng: Generator,
) -> float:
    """Likewise, with a switch where only one mode includes a column. Gives λ's log prior ratio."""
    old_scale = math.exp(2 * both_globals[0, SCALE])
    new_scale = math.exp(2 * both_globals[1, SCALE])
    log_ratio = 0.0
    for member, j in enumerate(block.members):
        start = ends[0][j]
        end = ends[1][j]
        variance = both_variances[0, member]
        if (start == 0) != (end == 0):
            both_variances[1, member] = 0.0 if variance > 0 else new_scale * draw_local(local, rng)
        elif start > 0 and variance > 0 and local.varies:
            both_variances[1, member] = variance * end / start
            log_ratio += local_log_density(local, both_variances[1, member] / new_scale)
            log_ratio -= local_log_density(local, variance / old_scale)
    return log_ratio


@compiled
def _outside_log_ratio(
    data: Data,
    tuning: Tuning,
    state: State,
    output: int,
    block: Block,
    roles: np.ndarray,
    moved: np.ndarray,
    proposed: np.ndarray,
) -> float:
    """Of the other coefficients' prior, the indicators', and the chance of this very block."""
    for row in roles:
        for j in range(len(row)):
            row[j] = FOLLOWING
    log_growth = moved[SCALE] - state.globals[SCALE]
    growth = math.exp(2 * log_growth)
    included = count_included(state.variances, data.num_shrunk)
    log_ratio = -inclusion_log_prior(included, roles.size, state.globals)
    member = 0
    for j in range(data.num_shrunk):
        old = state.variances[output, j]
        new = old * growth
        is_member = member < len(proposed) and block.members[member] == j
        if is_member:
            roles[output, j] = INTEGRATED
            new = proposed[member]
            member += 1
            included += int(new > 0) - int(old > 0)
        turn = int(new > tuning.cuts[output, j]) - int(old > tuning.cuts[output, j])
        if turn:
            active = tuning.active_chance
            inactive = tuning.chances[output, j]
            odds = active / inactive if is_member else (1 - active) / (1 - inactive)
            log_ratio += turn * math.log(odds)
    log_ratio += inclusion_log_prior(included, roles.size, moved)
    if log_growth != 0 or moved[SLAB] != state.globals[SLAB]:
        log_ratio += coefficient_log_prior(state, roles, log_growth, moved)
        log_ratio -= coefficient_log_prior(state, roles, 0.0, state.globals)
    return log_ratio


@compiled
def _misfit(data: Data, latent: Latent, predictor: np.ndarray) -> float:
    total = 0.0
    for i in range(len(predictor)):
        total += latent.precision[i] * (data.response[i] - predictor[i]) ** 2
    return total


@compiled
def _log_evidence(
    block: Block,
    num_shrunk: int,
    cuts: np.ndarray,
    is_whole: bool,
    globals: np.ndarray,
    variances: np.ndarray,
    precision_growth: float,
    projection: np.ndarray,
) -> float:
    """Against the likelihood at the origin, for the whole block or for its active columns.

    A likelihood that is more precise by some factor has the means of a prior that is wider by it.
    """
    level = level_of(globals)
    reset(block)
    for member in range(len(variances)):
        if variances[member] == 0:
            place(block, member, projection, 0.0)
    total = 0.0
    for stage in range(2):  # the means are known once all are integrated out
        for member, j in enumerate(block.members):
            variance = variances[member]
            if variance > (0.0 if is_whole else cuts[j]):
                prior = bounded(variance, level) if j < num_shrunk else variance
                if stage:
                    total -= block.values[member] ** 2 / prior
                else:
                    precision = project(block, member, projection)
                    integrate(block, member, projection, precision, prior * precision_growth)
                    total -= math.log(1 + prior * precision_growth * precision)
    for member, shift in enumerate(block.shift):
        if shift != 0:
            gain = 2 * block.slope[member] - dot(block.gram[member], block.shift)
            total += precision_growth * shift * gain
    return total / 2
