"""Moves of the global variables under the likelihood itself, free of any latent variables.

With τ, the coefficients that the data hardly see are carried along, and the others are held. Each
draws its role at random, with odds that follow its variance. `GROWTH` carries them all, and the
slab too, which leaves separable classes separated.
"""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import (
    accepts,
    learn,
    log_of,
    multiply,
    propose,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.columns import (
    add_column,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import (
    has_noise,
    log_likelihood,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import (
    CARRIED,
    FOLLOWING,
    PINNED,
    coefficient_log_prior,
    count_included,
    global_log_density,
    local_log_density,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    GROWTH,
    NUM_GLOBALS,
    ODDS,
    PARAMETER,
    PINNED_SCALE,
    SCALE,
    SLAB,
    Chain,
    Columns,
    Plan,
    Prior,
    State,
)

_TRIALS = 3
_HOLDING = 8.0  # the odds that a coefficient at its cut is held rather than carried


@compiled
def update_globals(
    columns: Columns, plan: Plan, prior: Prior, state: State, work: np.ndarray, rng: Generator
) -> None:
    """Walk along one line after another."""
    chain, entries, rows, predictor = state
    included = count_included(plan, entries)
    count = len(entries) * plan.num_shrunk
    fit = log_likelihood(plan, rows, predictor, 0.0, chain.globals[PARAMETER])
    for move in range(GROWTH + 1):
        if not _applies(move, plan, prior):
            continue
        carries = move == SCALE or move > ODDS
        is_tied = move == PARAMETER and prior.noise_power != 0 and not prior.learned[SCALE]
        reaches_coefficients = carries or is_tied or move == SLAB
        held = included if move == ODDS else 0  # each of which shortens the steps
        if reaches_coefficients:
            held = _cast(move, columns, plan, state, work, rng)
        position = current = 0.0
        for trial in range(_TRIALS + 1):
            proposal = (
                position + propose(chain, move, rng) / math.sqrt(1 + held / 4) if trial else 0.0
            )
            log_growth = _aim(move, prior, chain, proposal)
            density = global_log_density(prior, chain.proposal[:], included, count)
            if reaches_coefficients:
                density += coefficient_log_prior(plan, entries, log_growth, chain.proposal[SLAB])
            if carries:
                density += _role_log_density(move, plan, prior, chain, entries, log_growth)
            new_fit = fit
            if trial and (carries or move == PARAMETER):
                growth = math.expm1(log_growth) if carries else 0.0
                new_fit = log_likelihood(plan, rows, predictor, growth, chain.proposal[PARAMETER])
            accepted = trial == 0 or accepts(density + new_fit - current - fit, rng)
            if trial:
                learn(chain, move, accepted)
            if accepted:
                position = proposal
                current = density
                fit = new_fit
        log_growth = _aim(move, prior, chain, position)
        for index in range(NUM_GLOBALS):
            chain.globals[index] = chain.proposal[index]
        if log_growth != 0:
            _grow(state, log_growth, carries)


@compiled
def _applies(move: int, plan: Plan, prior: Prior) -> bool:
    if (move == GROWTH and has_noise(plan)) or (move == PINNED_SCALE and not prior.has_locals):
        return False
    return prior.learned[move if move <= ODDS else SCALE] != 0


@compiled
def _aim(move: int, prior: Prior, chain: Chain, distance: float) -> float:
    """Set the proposal this far along the move's line. Gives the log of τ's growth."""
    proposal = chain.proposal
    for index in range(NUM_GLOBALS):
        proposal[index] = chain.globals[index]
    proposal[move if move <= ODDS else SCALE] += distance
    if move == PARAMETER and not prior.learned[SCALE]:
        proposal[SCALE] += prior.noise_power * distance
    if move == GROWTH and prior.learned[SLAB]:
        proposal[SLAB] += distance
    return proposal[SCALE] - chain.globals[SCALE]


@compiled
def _odds(move: int, variance: float, cut: float, slab_precision: float) -> tuple[float, float]:
    """Of being pinned and of following, against being carried. Following is free at the slab."""
    held = _HOLDING * variance / cut
    return (held, held * variance * slab_precision) if move == PINNED_SCALE else (0.0, held)


@compiled
def _cast(
    move: int, columns: Columns, plan: Plan, state: State, work: np.ndarray, rng: Generator
) -> int:
    """Give each coefficient its role, and find the predictor of those that are carried.

    Gives the number of the others, or for the slab's move of those that are active.
    """
    chain, entries, rows, predictor = state
    slab_precision = math.exp(-2 * chain.globals[SLAB])
    is_random = move in (SCALE, PINNED_SCALE)
    held = 0
    for output in range(len(entries)):
        for i in range(len(work)):
            work[i] = predictor[output, i]
        constant = 0.0
        for j in range(entries.shape[1]):
            entry = entries[output, j]
            if move == GROWTH or entry.variance == 0:
                entry.role = CARRIED
            elif move == SLAB or j >= plan.num_shrunk:
                entry.role = PINNED
            elif is_random:
                pinned, following = _odds(move, entry.variance, entry.cut, slab_precision)
                lot = rng.random() * (1 + pinned + following)
                entry.role = CARRIED if lot < 1 else PINNED if lot < 1 + pinned else FOLLOWING
            else:
                entry.role = FOLLOWING
            if is_random and entry.role != CARRIED:
                constant += add_column(work, -entry.value, columns, j)
                held += 1
            elif move == SLAB:
                held += entry.variance > entry.cut
        for i in range(len(work)):
            rows[output, i].carried = work[i] + constant
    return held


@compiled
def _role_log_density(
    move: int, plan: Plan, prior: Prior, chain: Chain, entries: np.ndarray, log_growth: float
) -> float:
    """The chance of these roles, and the priors of the λ and the wide coefficients that change."""
    growth = math.exp(2 * log_growth)
    scale_variance = math.exp(2 * chain.proposal[SCALE])
    slab_precision = math.exp(-2 * chain.globals[SLAB])
    total = 0.0
    product = 0.0, 1.0
    for output in range(len(entries)):
        if move == GROWTH:
            for j in range(plan.num_shrunk, entries.shape[1]):
                entry = entries[output, j]
                total += log_growth - growth * entry.value**2 / entry.variance / 2
            continue
        for j in range(plan.num_shrunk):
            entry = entries[output, j]
            if entry.role == PINNED:
                total += local_log_density(prior, entry.variance / scale_variance)
            elif entry.variance > 0:
                pinned, following = _odds(move, entry.variance * growth, entry.cut, slab_precision)
                product = multiply(product, 1 + pinned + following)
                if entry.role == FOLLOWING:
                    total += log_growth * (4 if move == PINNED_SCALE else 2)
    return total - log_of(product)


@compiled
def _grow(state: State, log_growth: float, carries: bool) -> None:
    _, entries, rows, predictor = state
    growth = math.exp(log_growth)
    for output in range(len(entries)):
        for i in range(predictor.shape[1] if carries else 0):
            predictor[output, i] += (growth - 1) * rows[output, i].carried
        for j in range(entries.shape[1]):
            entry = entries[output, j]
            if entry.role != PINNED and entry.cut > 0:  # a wide prior has no cut, and stays
                entry.variance *= growth**2
            if entry.role == CARRIED:
                entry.value *= growth
