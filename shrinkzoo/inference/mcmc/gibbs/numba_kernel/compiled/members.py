"""Which columns of one output form its block, and their sums over the rows."""

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import add_column, dot_column
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import PANEL, Block, Latent, Plan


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
    block: Block, columns: np.ndarray, entries: np.ndarray, predictor: np.ndarray, latent: Latent
) -> None:
    """The likelihood of the members' coefficients, around their values. It uses up the pulls."""
    members = block.members
    gram = block.gram
    for i in range(len(predictor)):
        latent.pull[i] -= latent.precision[i] * predictor[i]
    for member in range(block.count):
        block.slope[member] = dot_column(columns, members[member], latent.pull)
        block.origin[member] = entries[members[member]].value
        for other in range(block.count):
            gram[member, other] = 0.0
    for start in range(0, len(predictor), PANEL):
        _add_products(block, columns, latent.precision, start)
    for member in range(block.count):
        for other in range(member):
            gram[other, member] = gram[member, other]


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
def write_back(
    block: Block, columns: np.ndarray, entries: np.ndarray, predictor: np.ndarray
) -> None:
    """Into the chain's coefficients and predictor."""
    for member in range(block.count):
        j = block.members[member]
        if block.values[member] != entries[j].value:
            add_column(predictor, block.values[member] - entries[j].value, columns, j)
            entries[j].value = block.values[member]
