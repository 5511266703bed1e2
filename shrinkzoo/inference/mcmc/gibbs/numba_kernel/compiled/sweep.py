"""A sweep: each output's latent variables, scan and block; then the global variables."""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.block import draw
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.collapsed import update_collapsed
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.columns import (
    add_column,
    add_constant,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.direct import update_globals
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.gumbel import scan_gumbel
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import augment, has_noise
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.local import (
    find_affinities,
    integrate_active,
    swap_variances,
    update_variances,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.members import (
    gather,
    keep_active,
    select,
    write_back,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.noncentred import stretch
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import level_of
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.scan import scan
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.softmax import shift_classes
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.unaugmented import follow_path, relocate
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    GUMBEL,
    NUM_GLOBALS,
    SCALE,
    Block,
    Columns,
    Latent,
    Plan,
    Prior,
    Record,
    State,
)

_REFRESH = 16  # steps, after which the predictor is summed anew


def advance(
    columns: Columns,
    plan: Plan,
    prior: Prior,
    modes: np.ndarray,
    state: State,
    block: Block,
    latent: Latent,
    record: Record,
    rng: Generator,
) -> None:
    """Fill the record with steps. A joint update that is due gets fresh latent variables."""
    chain = state.chain
    globals = chain.globals[:]
    for step in range(len(record.spoiled)):
        is_warm_up = chain.taken < plan.warmup
        chain.adaptation = (1 + chain.taken * plan.sweeps / 5) ** -0.6 if is_warm_up else 0.0
        if chain.taken % _REFRESH == 0:
            _refresh(columns, state)
        for _ in range(plan.sweeps):
            for output in range(len(state.entries)):
                entries = state.entries[output]
                rows = state.rows[output]
                predictor = state.predictor[output]
                augment(plan, state, output, latent, rng)
                level = level_of(globals)
                if plan.family == GUMBEL:
                    scan_gumbel(columns, plan, prior, level, entries, rows, predictor, latent, rng)
                    select(block, plan, entries, rng)
                else:
                    scan(columns, plan, prior, level, entries, predictor, latent, rng)

                    is_complete = select(block, plan, entries, rng)
                    misfit = _misfit(rows, predictor, latent.precision)
                    gather(block, columns, entries, predictor, latent)
                    update_collapsed(
                        block,
                        plan,
                        prior,
                        modes,
                        chain,
                        state.entries,
                        output,
                        misfit,
                        is_complete,
                        rng,
                    )
                    level = level_of(globals)
                    integrate_active(block, level, entries)
                    if prior.has_locals or level.log_odds < math.inf:
                        update_variances(block, prior, level, entries, rng)
                        find_affinities(block)
                        for _ in range(block.size if block.num_shrunk > 1 else 0):
                            swap_variances(block, level, entries, rng)
                    record.spoiled[step] |= block.spoiled != 0
                    draw(block, 1.0, rng)
                    write_back(block, columns, entries, predictor)

                if not has_noise(plan):
                    keep_active(block, plan, entries)
                    for i in range(len(rows)):
                        latent.precision[i] = rows[i].curvature
                    gather(block, columns, entries, predictor, latent)
                    integrate_active(block, level, entries)
                    follow_path(block, columns, plan, chain, rows, predictor, latent, rng)
                    write_back(block, columns, entries, predictor)
                    if plan.relocations:
                        relocate(block, columns, plan, entries, rows, predictor, latent.pull, rng)
            if len(state.entries) > 1:
                shift_classes(plan, level_of(globals), state.entries, rng)
            if plan.relocations and prior.learned[SCALE]:
                stretch(columns, plan, prior, state, latent.pull, rng)
            update_globals(columns, plan, prior, state, latent.pull, rng)
        _write(state, record, step, prior.has_locals)
        chain.taken += 1
        if plan.joint_period and chain.taken % plan.joint_period == 0:
            augment(plan, state, len(state.entries) - 1, latent, rng)


@compiled
def _refresh(columns: Columns, state: State) -> None:
    for output in range(len(state.entries)):
        predictor = state.predictor[output]
        for i in range(len(predictor)):
            predictor[i] = 0.0
        constant = 0.0
        for j in range(state.entries.shape[1]):
            if state.entries[output, j].value != 0:
                constant += add_column(predictor, state.entries[output, j].value, columns, j)
        add_constant(predictor, constant)


@compiled
def _misfit(rows: np.ndarray, predictor: np.ndarray, precision: np.ndarray) -> float:
    total = 0.0
    for i in range(len(rows)):
        total += precision[i] * (rows[i].response - predictor[i]) ** 2
    return total


@compiled
def _write(state: State, record: Record, step: int, has_locals: int) -> None:
    globals = state.chain.globals[:]
    level = level_of(globals)
    for index in range(NUM_GLOBALS):
        record.globals[step, index] = globals[index]
    for output in range(len(state.entries)):
        for j in range(state.entries.shape[1]):
            entry = state.entries[output, j]
            entry.times_active += entry.variance > entry.cut
            record.coefficients[step, output, j] = entry.value
            if j < record.local_scales.shape[2]:
                square = entry.variance / level.variance if has_locals else entry.variance > 0
                square /= 1 + entry.variance * level.slab_precision
                record.local_scales[step, output, j] = math.sqrt(square)
