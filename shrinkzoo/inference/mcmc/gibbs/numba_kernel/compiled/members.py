"""Which columns of one output form its block, and their sums over the rows."""

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.columns import (
    add_column,
    add_constant,
    dot_column,
    is_sparse,
    total_for,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    PANEL,
    Block,
    Columns,
    Latent,
    Plan,
)


@compiled
def select(block: Block, plan: Plan, entries: np.ndarray, rng: Generator) -> bool:
    """All active columns, and each other one by its chance, which the updates allow for.

    Of more than a block holds, a random subset is kept. Gives whether all were.
    """
    members = block.members
    called = 0
    for j in range(len(entries)):
        entry = entries[j]
        entry.role = entry.variance > entry.cut or rng.random() < entry.chance
        called += entry.role
    left = called
    block.count = block.num_shrunk = 0
    for j in range(len(entries)):
        if entries[j].role:
            room = plan.max_members - block.count
            if left <= room or rng.random() * left < room:
                members[block.count] = j
                block.count += 1
                block.num_shrunk += j < plan.num_shrunk
            left -= 1
    return called == block.count


@compiled
def keep_active(block: Block, plan: Plan, entries: np.ndarray) -> None:
    members = block.members
    count = block.count
    block.count = block.num_shrunk = 0
    for member in range(count):
        j = members[member]
        if entries[j].variance > entries[j].cut:
            members[block.count] = j
            block.count += 1
            block.num_shrunk += j < plan.num_shrunk


@compiled
def gather(
    block: Block, columns: Columns, entries: np.ndarray, predictor: np.ndarray, latent: Latent
) -> None:
    """The likelihood of the members' coefficients, around their values. It uses up the pulls."""
    members = block.members
    gram = block.gram
    for i in range(len(predictor)):
        latent.pull[i] -= latent.precision[i] * predictor[i]
    total = total_for(columns, latent.pull)
    for member in range(block.count):
        block.slope[member] = dot_column(columns, members[member], latent.pull, total)
        block.origin[member] = entries[members[member]].value
        for other in range(block.count):
            gram[member, other] = 0.0
    if is_sparse(columns):
        _find_sparse_products(block, columns, latent.precision, latent.pull)
    else:
        for start in range(0, len(predictor), PANEL):
            _add_products(block, columns.dense, latent.precision, start)
    for member in range(block.count):
        for other in range(member):
            gram[other, member] = gram[member, other]


@compiled
def _find_sparse_products(
    block: Block, columns: Columns, precision: np.ndarray, work: np.ndarray
) -> None:
    """The lower triangle. Each member's weighted values are spread over `work` in turn."""
    members = block.members
    sums = block.work  # of the precision with each column, shift and all
    total = total_for(columns, precision)
    for i in range(len(work)):
        work[i] = 0.0
    for member in range(block.count):
        sums[member] = dot_column(columns, members[member], precision, total)
        span = columns.spans[members[member]]
        for place in range(span.start, span.stop):
            stored = columns.stored[place]
            work[stored.row] = precision[stored.row] * stored.value
        for other in range(member + 1):
            product = dot_column(columns, members[other], work, sums[member] + span.shift * total)
            block.gram[member, other] = product - span.shift * sums[other]
        for place in range(span.start, span.stop):
            work[columns.stored[place].row] = 0.0


@compiled
def _add_products(block: Block, columns: np.ndarray, precision: np.ndarray, start: int) -> None:
    """Over a panel of rows, to the lower triangle. Four products at once share their loads."""
    members = block.members
    gram = block.gram
    weighted = block.work
    start = max(start, 0)  # which tells the compiler that no index counts from the end
    rows = min(PANEL, len(precision) - start)
    for member in range(block.count):
        for i in range(rows):
            weighted[i] = precision[start + i] * columns[members[member], start + i]
        for other in range(0, member + 1, 4):
            a = members[other]
            b = members[min(other + 1, member)]
            c = members[min(other + 2, member)]
            d = members[min(other + 3, member)]
            first = second = third = fourth = 0.0
            for i in range(rows):
                first += weighted[i] * columns[a, start + i]
                second += weighted[i] * columns[b, start + i]
                third += weighted[i] * columns[c, start + i]
                fourth += weighted[i] * columns[d, start + i]
            gram[member, other] += first
            gram[member, other + 1] += second
            gram[member, other + 2] += third
            gram[member, other + 3] += fourth


@compiled
def write_back(block: Block, columns: Columns, entries: np.ndarray, predictor: np.ndarray) -> None:
    """Into the chain's coefficients and predictor."""
    constant = 0.0
    for member in range(block.count):
        j = block.members[member]
        if block.values[member] != entries[j].value:
            constant += add_column(predictor, block.values[member] - entries[j].value, columns, j)
            entries[j].value = block.values[member]
    add_constant(predictor, constant)
