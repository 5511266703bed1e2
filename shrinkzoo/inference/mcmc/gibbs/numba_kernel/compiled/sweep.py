"""One sweep: for each output its latent variables, a scan and a block; then the global variables."""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.block import (
    SIZE,
    SPOILED,
    Block,
    draw,
    integrate,
    make_block,
    project,
    write_back,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.collapsed import update_collapsed
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.direct import update_globals
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.hamiltonian import follow_path
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import (
    Binomial,
    Latent,
    as_binomial,
    augment_binomial,
    augment_noise,
    has_noise,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.local import (
    find_affinities,
    swap_variances,
    update_variances,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import bounded, level_of
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.scan import scan
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.softmax import shift_classes
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.vectors import add, clear, copy
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    PARAMETER,
    Data,
    GlobalLaw,
    LocalLaw,
    Modes,
    Record,
    State,
    Tally,
    Tuning,
)

_MAX_BLOCK = 1500  # columns. A block that large comes only from a chain far from where it was tuned
_REFRESH = 16  # steps, after which the predictor is summed anew


def advance(
    data: Data,
    law: GlobalLaw,
    local: LocalLaw,
    tuning: Tuning,
    modes: Modes,
    state: State,
    tally: Tally,
    record: Record,
    taken: int,
    warmup: int,
    sweeps: int,
    rng: Generator,
) -> None:
    """Fill the record, with this many sweeps to a step, after `taken` earlier steps."""
    outputs, rows = state.predictor.shape
    form = Binomial(np.empty(rows), np.empty(rows), np.empty(rows))
    latent = Latent(np.empty(rows), np.empty(rows))
    chosen = np.empty(len(data.columns), np.int64)
    for step in range(len(record.spoiled)):
        is_warm_up = taken + step < warmup
        adaptation = (1 + (taken + step) * sweeps / 5) ** -0.6 if is_warm_up else 0.0
        if (taken + step) % _REFRESH == 0:
            _refresh(data, state)
        for _ in range(sweeps):
            for output in range(outputs):
                predictor = state.predictor[output]
                variances = state.variances[output]
                if has_noise(data):
                    augment_noise(data, predictor, state.globals[PARAMETER], latent, rng)
                else:
                    as_binomial(data, state.predictor, output, state.globals[PARAMETER], form)
                    augment_binomial(form, predictor, latent, rng)
                scan(data, local, tuning, state, output, latent, rng)

                count = _select(data, tuning, variances, output, chosen, rng)
                if not 0 < count <= _MAX_BLOCK:
                    continue
                block = make_block(data.columns, chosen[:count], latent, state, output)
                update_collapsed(
                    data, law, local, tuning, modes, state, output, latent, block, adaptation, rng
                )
                scratch = np.empty((3, count))
                _integrate_active(data, tuning, state, output, block, scratch)
                shrunk = count - (len(data.columns) - data.num_shrunk)
                level = level_of(state.globals)
                if local.varies or level.log_odds < math.inf:
                    totals = np.empty((shrunk, shrunk))
                    find_affinities(block, totals, scratch[0])
                    for _ in range(tuning.rounds):
                        update_variances(
                            block, shrunk, local, level, tuning, variances, output, scratch[0], rng
                        )
                        for _ in range(block.status[SIZE] if shrunk > 1 else 0):
                            swap_variances(
                                block, totals, level, tuning, variances, output, scratch, rng
                            )
                draw(block, 1.0, rng)
                write_back(block, data.columns, state, output)
                record.spoiled[step] |= block.status[SPOILED] != 0

                count = _keep_active(tuning.cuts[output], variances, chosen[:count])
                if count and not has_noise(data):
                    copy(latent.precision, tuning.curvature[output])
                    block = make_block(data.columns, chosen[:count], latent, state, output)
                    _integrate_active(data, tuning, state, output, block, scratch)
                    follow_path(
                        data.columns, form, block, scratch[2], state, output, adaptation, rng
                    )
                if is_warm_up:
                    _count(data, tuning, state, output, form, latent, tally)
            if outputs > 1:
                shift_classes(data.num_shrunk, tuning, state, rng)
            update_globals(data, law, local, tuning, state, adaptation, rng)
        _write(state, record, step)


@compiled
def _refresh(data: Data, state: State) -> None:
    for output, predictor in enumerate(state.predictor):
        clear(predictor)
        for j, coefficient in enumerate(state.coefficients[output]):
            if coefficient != 0:
                add(predictor, coefficient, data.columns[j])


@compiled
def _select(
    data: Data,
    tuning: Tuning,
    variances: np.ndarray,
    output: int,
    chosen: np.ndarray,
    rng: Generator,
) -> int:
    """Draw the block's members, and count them. Its updates allow for these chances."""
    count = 0
    for j in range(len(variances)):
        is_active = variances[j] > tuning.cuts[output, j]
        chance = tuning.active_chance if is_active else tuning.chances[output, j]
        if j >= data.num_shrunk or rng.random() < chance:
            chosen[count] = j
            count += 1
    return count


@compiled
def _keep_active(cuts: np.ndarray, variances: np.ndarray, chosen: np.ndarray) -> int:
    count = 0
    for j in chosen:
        if variances[j] > cuts[j]:
            chosen[count] = j
            count += 1
    return count


@compiled
def _integrate_active(
    data: Data, tuning: Tuning, state: State, output: int, block: Block, scratch: np.ndarray
) -> None:
    """Their prior variances are left in the last row of `scratch`."""
    level = level_of(state.globals)
    for member, j in enumerate(block.members):
        variance = state.variances[output, j]
        if variance > tuning.cuts[output, j]:
            prior = bounded(variance, level) if j < data.num_shrunk else variance
            integrate(block, member, scratch[0], project(block, member, scratch[0]), prior)
            scratch[2, member] = prior


@compiled
def _count(
    data: Data,
    tuning: Tuning,
    state: State,
    output: int,
    form: Binomial,
    latent: Latent,
    tally: Tally,
) -> None:
    for j, variance in enumerate(state.variances[output]):
        tally.active[output, j] += variance > tuning.cuts[output, j]
    for i, predictor in enumerate(state.predictor[output]):
        if has_noise(data):
            tally.curvature[output, i] += latent.precision[i]
        else:
            odds = math.exp(-abs(predictor + form.shift[i]))
            tally.curvature[output, i] += form.trials[i] * odds / (1 + odds) ** 2


@compiled
def _write(state: State, record: Record, step: int) -> None:
    level = level_of(state.globals)
    copy(record.globals[step], state.globals)
    for output, variances in enumerate(state.variances):
        copy(record.coefficients[step, output], state.coefficients[output])
        sds = record.sds[step, output]
        for j in range(len(sds)):
            sds[j] = math.sqrt(bounded(variances[j], level))
