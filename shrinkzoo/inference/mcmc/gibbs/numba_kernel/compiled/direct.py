"""Moves of the global variables under the likelihood itself, free of any latent variables."""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import allocating, compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import (
    has_noise,
    log_likelihood,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import (
    accepts,
    global_log_density,
    local_log_density,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.vectors import add, copy
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.walk import (
    CARRIED,
    FOLLOWING,
    PINNED,
    coefficient_log_prior,
    count_included,
    inclusion_log_prior,
    learn,
    propose,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    GROWTH,
    NUM_GLOBALS,
    ODDS,
    PARAMETER,
    PINNED_SCALE,
    SCALE,
    SLAB,
    Data,
    GlobalLaw,
    LocalLaw,
    State,
    Tuning,
)

_TRIALS = 3
_HOLDING = 4.0  # the odds that a coefficient at its cut is held rather than carried


@allocating
def update_globals(
    data: Data,
    law: GlobalLaw,
    local: LocalLaw,
    tuning: Tuning,
    state: State,
    adaptation: float,
    rng: Generator,
) -> None:
    """Walk along one line after another.

    With τ, the coefficients that the data hardly see are carried along, and the others are held.
    Each draws its role at random, with odds in proportion to its variance. `GROWTH` carries them
    all, with the slab, which leaves separable classes separated.
    """
    outputs, rows = state.predictor.shape
    roles = np.empty((outputs, data.num_shrunk), np.int8)
    carried = np.empty((outputs, rows))  # their share of the predictor
    predictor = np.empty((outputs, rows))
    direction = np.empty(NUM_GLOBALS)
    moved = np.empty(NUM_GLOBALS)
    included = count_included(state.variances, data.num_shrunk)
    for move in range(GROWTH + 1):
        if not _aim(move, data, law, local, direction):
            continue
        reaches_coefficients = direction[SCALE] != 0 or direction[SLAB] != 0
        carries = move in (SCALE, PINNED_SCALE, GROWTH)
        if reaches_coefficients:
            _cast(move, data, tuning, state, roles, carried, rng)
        position = 0.0
        current = 0.0
        for trial in range(_TRIALS + 1):
            proposal = position + propose(state.steps, move, rng) if trial else 0.0
            copy(moved, state.globals)
            add(moved, proposal, direction)
            density = global_log_density(law, moved)
            density += inclusion_log_prior(included, roles.size, moved)
            if reaches_coefficients:
                density += coefficient_log_prior(state, roles, proposal * direction[SCALE], moved)
            if move == GROWTH:
                density += _wide_log_prior(state, data.num_shrunk, proposal)
            elif carries:
                density += _role_log_density(local, tuning, state, roles, proposal)
            if carries or move == PARAMETER:
                for output in range(outputs):
                    copy(predictor[output], state.predictor[output])
                    if carries:
                        add(predictor[output], math.expm1(proposal), carried[output])
                density += log_likelihood(data, predictor, moved[PARAMETER])
            accepted = trial == 0 or accepts(density - current, rng)
            if trial:
                learn(state.steps, move, accepted, adaptation)
            if accepted:
                position = proposal
                current = density
        add(state.globals, position, direction)
        if position * direction[SCALE] != 0:
            _grow(move, state, roles, carried, position * direction[SCALE], carries)


@compiled
def _aim(move: int, data: Data, law: GlobalLaw, local: LocalLaw, direction: np.ndarray) -> bool:
    """Set the move's direction among the global variables. False if this model has no such move."""
    variable = move if move <= ODDS else SCALE
    for index in range(NUM_GLOBALS):
        direction[index] = index == variable
    if move == PARAMETER and not law.learned[SCALE]:
        direction[SCALE] = law.noise_power
    if move == GROWTH:
        direction[SLAB] = law.learned[SLAB]
    if (move == GROWTH and has_noise(data)) or (move == PINNED_SCALE and not local.varies):
        return False
    return law.learned[variable]


@compiled
def _cast(
    move: int,
    data: Data,
    tuning: Tuning,
    state: State,
    roles: np.ndarray,
    carried: np.ndarray,
    rng: Generator,
) -> None:
    """Give each shrunk coefficient its role, and find the predictor of those that are carried."""
    is_random = move in (SCALE, PINNED_SCALE)
    for output in range(len(roles)):
        copy(carried[output], state.predictor[output])
        for j, variance in enumerate(state.variances[output]):
            is_held = move != GROWTH
            if j < data.num_shrunk:
                if is_random and variance > 0:
                    odds = _HOLDING * variance / tuning.cuts[output, j]
                    is_held = rng.random() * (1 + odds) < odds
                held = PINNED if move == PINNED_SCALE else FOLLOWING
                roles[output, j] = held if is_held else CARRIED
            if is_held and is_random and variance > 0:
                add(carried[output], -state.coefficients[output, j], data.columns[j])


@compiled
def _role_log_density(
    local: LocalLaw, tuning: Tuning, state: State, roles: np.ndarray, log_growth: float
) -> float:
    """The chance of these roles once τ has grown, and the prior of the λ that are not held."""
    growth = math.exp(2 * log_growth)
    scale_variance = growth * math.exp(2 * state.globals[SCALE])
    total = 0.0
    product = 1.0
    for output in range(len(roles)):
        for j, role in enumerate(roles[output]):
            variance = state.variances[output, j]
            if variance == 0:
                continue
            if role == PINNED:
                total += local_log_density(local, variance / scale_variance)
                continue
            total += 2 * log_growth * (role == FOLLOWING)
            product *= 1 + _HOLDING * growth * variance / tuning.cuts[output, j]
            if product > 1e100:
                total -= math.log(product)
                product = 1.0
    return total - math.log(product)


@compiled
def _wide_log_prior(state: State, num_shrunk: int, log_growth: float) -> float:
    total = 0.0
    for output in range(len(state.variances)):
        for j in range(num_shrunk, state.variances.shape[1]):
            square = state.coefficients[output, j] ** 2 * math.exp(2 * log_growth)
            total += log_growth - square / state.variances[output, j] / 2
    return total


@compiled
def _grow(
    move: int,
    state: State,
    roles: np.ndarray,
    carried: np.ndarray,
    log_growth: float,
    carries: bool,
) -> None:
    growth = math.exp(log_growth)
    for output in range(len(roles)):
        if carries:
            add(state.predictor[output], math.expm1(log_growth), carried[output])
        for j, role in enumerate(roles[output]):
            if role != PINNED:
                state.variances[output, j] *= growth**2
            if role == CARRIED:
                state.coefficients[output, j] *= growth
        if move == GROWTH:
            for j in range(roles.shape[1], state.variances.shape[1]):
                state.coefficients[output, j] *= growth
