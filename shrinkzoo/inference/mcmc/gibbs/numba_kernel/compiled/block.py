"""A few columns of one output, some of whose coefficients are integrated out.

Those have a Gaussian posterior, whose covariance is kept as RᵀR. A coefficient enters or leaves it
in O(k²), and a square root loses half as many digits to collinear columns as the covariance would.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import allocating, compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import Latent
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.vectors import add, clear, copy, dot
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import State

_PANEL = 512  # rows that are multiplied at once
_RESOLUTION = 1e-13  # of a column's own precision, below which what is left of it is rounding
SIZE, SPOILED = range(2)


class Block(NamedTuple):
    members: np.ndarray  # places in the design. All else is indexed by member
    gram: np.ndarray  # the likelihood's curvature
    slope: np.ndarray  # and its gradient, at the origin
    origin: np.ndarray  # the chain's coefficients
    values: np.ndarray  # each one now, or its mean if it is integrated out
    shift: np.ndarray  # values − origin, without its rounding
    order: np.ndarray  # the members that are integrated out, as the columns of `root` have them
    root: np.ndarray
    status: np.ndarray  # how many those are, and whether rounding has spoiled anything
    work: np.ndarray


@allocating
def make_block(
    columns: np.ndarray, members: np.ndarray, latent: Latent, state: State, output: int
) -> Block:
    count = len(members)
    predictor = state.predictor[output]
    gram = np.zeros((count, count))
    vectors = np.zeros((5, count))
    scores = np.empty(len(predictor))
    roots = np.empty(len(predictor))
    for i in range(len(predictor)):
        scores[i] = latent.pull[i] - latent.precision[i] * predictor[i]
        roots[i] = math.sqrt(latent.precision[i])
    root = np.empty((count, count))
    for start in range(0, len(predictor), _PANEL):
        panel = np.empty((count, min(_PANEL, len(predictor) - start)))
        for member in range(count):
            part = columns[members[member], start:]
            for i, factor in enumerate(roots[start : start + _PANEL]):
                panel[member, i] = factor * part[i]
        np.dot(panel, panel.T, root)
        for member in range(count):
            add(gram[member], 1.0, root[member])
    for member in range(count):
        vectors[0, member] = dot(columns[members[member]], scores)
        vectors[1, member] = vectors[2, member] = state.coefficients[output, members[member]]
    order = np.empty(count, np.int64)
    status = np.zeros(2, np.int64)
    slope, origin, values, shift, work = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    return Block(members, gram, slope, origin, values, shift, order, root, status, work)


@compiled
def reset(block: Block) -> None:
    """Back to the origin, with nothing integrated out."""
    block.status[SIZE] = 0
    clear(block.shift)
    copy(block.values, block.origin)


@compiled
def slope_of(block: Block, member: int) -> float:
    """Of the log evidence, in a coefficient that is not integrated out."""
    return block.slope[member] - dot(block.gram[member], block.shift)


@compiled
def project(block: Block, member: int, projection: np.ndarray) -> float:
    """Its precision S, given those that are integrated out. `projection` is set for what follows."""
    size = block.status[SIZE]
    products = block.work[:size]
    for slot in range(size):
        products[slot] = block.gram[member, block.order[slot]]
    explained = 0.0
    for row in range(size):
        projection[row] = dot(products, block.root[row])
        explained += projection[row] ** 2
    own = block.gram[member, member]
    return max(own - explained, 1e-3 * _RESOLUTION * own, 1e-100)


@compiled
def place(block: Block, member: int, projection: np.ndarray, value: float) -> None:
    """Set a coefficient, which the others' means follow. Their slopes on it stay in `work`."""
    change = value - block.values[member]
    size = block.status[SIZE]
    following = block.work[:size]
    clear(following)
    for row in range(size):
        add(following, -projection[row], block.root[row])
    for slot in range(size):
        _nudge(block, block.order[slot], change * following[slot])
    block.shift[member] += change
    block.values[member] = value


@compiled
def integrate(
    block: Block, member: int, projection: np.ndarray, precision: float, prior: float
) -> None:
    """Integrate out a coefficient of this prior variance, which has just been projected."""
    size = block.status[SIZE]
    total = precision + 1 / prior
    if not total > _RESOLUTION * block.gram[member, member]:
        block.status[SPOILED] = 1
    pull = slope_of(block, member) + precision * block.values[member]
    place(block, member, projection, pull / total)
    sd = 1 / math.sqrt(total)
    for slot in range(size):
        block.root[size, slot] = sd * block.work[slot]
        block.root[slot, size] = 0.0
    block.root[size, size] = sd
    block.order[size] = member
    block.status[SIZE] = size + 1


@compiled
def slot_of(block: Block, member: int) -> int:
    """Its place in `order`, or −1."""
    for slot in range(block.status[SIZE]):
        if block.order[slot] == member:
            return slot
    return -1


@compiled
def release(block: Block, slot: int) -> None:
    """Hold a coefficient at its mean. A reflection gathers its variance in the last row of R."""
    last = block.status[SIZE] - 1
    root = block.root
    length = 0.0
    for row in range(last + 1):
        length += root[row, slot] ** 2
    length = math.copysign(math.sqrt(length), root[last, slot])
    pivot = root[last, slot] + length
    mirrored = block.work[: last + 1]
    clear(mirrored)
    for row in range(last + 1):
        add(mirrored, pivot if row == last else root[row, slot], root[row])
    factor = -1 / (length * pivot)
    for row in range(last):
        add(root[row, : last + 1], factor * root[row, slot], mirrored)
        root[row, slot] = root[row, last]
    block.order[slot] = block.order[last]
    block.status[SIZE] = last


@compiled
def draw(block: Block, sd: float, rng: Generator) -> None:
    """The coefficients that were integrated out, with `sd` times their own spread."""
    size = block.status[SIZE]
    for row in range(size):
        standard = sd * rng.standard_normal()
        for slot in range(size):
            _nudge(block, block.order[slot], standard * block.root[row, slot])
    block.status[SIZE] = 0


@compiled
def write_back(block: Block, columns: np.ndarray, state: State, output: int) -> None:
    """Into the chain's coefficients and predictor, which are then the origin."""
    for member, column in enumerate(block.members):
        if block.values[member] != block.origin[member]:
            add(state.predictor[output], block.shift[member], columns[column])
            add(block.slope, -block.shift[member], block.gram[member])
            state.coefficients[output, column] = block.origin[member] = block.values[member]
    clear(block.shift)


@compiled
def _nudge(block: Block, member: int, change: float) -> None:
    block.values[member] += change
    block.shift[member] += change
