"""Coefficients of a block that are integrated out, one at a time.

They have a Gaussian posterior, whose covariance is kept as RᵀR. A coefficient enters or leaves it
in O(k²), and a square root loses half as many digits to collinear columns as the covariance would.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Block

_RESOLUTION = 1e-13  # of a column's own precision, below which what is left of it is rounding
FIRST: Any = np.int64(0)  # a side. Numba would compile each function anew for a literal 0


@compiled
def reset(block: Block) -> None:
    """To the origin, with nothing integrated out."""
    block.size = block.spoiled = 0
    for member in range(block.count):
        block.shift[member] = 0.0
        block.values[member] = block.origin[member]


@compiled
def slope_of(block: Block, member: int) -> float:
    """Of the log evidence, in a coefficient that is not integrated out."""
    gram = block.gram
    shift = block.shift
    change = 0.0
    for other in range(block.count):
        change += gram[member, other] * shift[other]
    return block.slope[member] - change


@compiled
def project(block: Block, member: int, side: int) -> float:
    """Its precision, given those that are integrated out. Its projection is kept on that side."""
    root = block.root
    products = block.work
    for slot in range(block.size):
        products[slot] = block.gram[member, block.order[slot]]
    explained = 0.0
    for row in range(block.size):
        total = 0.0
        for slot in range(block.size):
            total += root[row, slot] * products[slot]
        block.projections[side, row] = total
        explained += total**2
    own = block.gram[member, member]
    return max(own - explained, 1e-3 * _RESOLUTION * own + 1e-100)


@compiled
def place(block: Block, member: int, side: int, value: float) -> None:
    """Set a projected coefficient. The others' means follow, by slopes that stay in `work`."""
    change = value - block.values[member]
    _combine(block, side)
    _follow(block, -change)
    block.shift[member] += change
    block.values[member] = value


@compiled
def integrate(block: Block, member: int, side: int, precision: float, variance: float) -> None:
    """Integrate out a projected coefficient of this prior variance."""
    root = block.root
    size = block.size
    total = precision + 1 / variance
    if not total > _RESOLUTION * block.gram[member, member]:
        block.spoiled = 1
    place(block, member, side, (slope_of(block, member) + precision * block.values[member]) / total)
    sd = 1 / math.sqrt(total)
    for slot in range(size):
        root[size, slot] = -sd * block.work[slot]
        root[slot, size] = 0.0
    root[size, size] = sd
    block.order[size] = member
    block.size = size + 1


@compiled
def release(block: Block, member: int) -> None:
    """Hold a coefficient at its mean. A reflection gathers its variance in the last row of R."""
    root = block.root
    mirror = block.projections
    last = block.size - 1
    slot = 0
    while block.order[slot] != member:
        slot += 1
    length = 0.0
    for row in range(last + 1):
        mirror[0, row] = root[row, slot]
        length += mirror[0, row] ** 2
    length = math.copysign(math.sqrt(length), mirror[0, last])
    mirror[0, last] += length
    _combine(block, FIRST)
    mirrored = block.work
    factor = 1 / (length * mirror[0, last])
    for row in range(last):
        share = factor * mirror[0, row]
        for other in range(last + 1):
            root[row, other] -= share * mirrored[other]
        root[row, slot] = root[row, last]
    block.order[slot] = block.order[last]
    block.size = last


@compiled
def draw(block: Block, sd: float, rng: Generator) -> None:
    """The coefficients that were integrated out, with `sd` times their spread."""
    for row in range(block.size):
        block.projections[0, row] = rng.standard_normal()
    displace(block, sd)
    block.size = 0


@compiled
def displace(block: Block, factor: float) -> None:
    """Move those coefficients by this multiple of Rᵀ times the first projection."""
    _combine(block, FIRST)
    _follow(block, factor)


@compiled
def _combine(block: Block, side: int) -> None:
    """Rᵀ times a projection, into `work`."""
    root = block.root
    total = block.work
    size = block.size
    for slot in range(size):
        total[slot] = 0.0
    for row in range(size):
        share = block.projections[side, row]
        for slot in range(size):
            total[slot] += share * root[row, slot]


@compiled
def _follow(block: Block, factor: float) -> None:
    for slot in range(block.size):
        member = block.order[slot]
        block.values[member] += factor * block.work[slot]
        block.shift[member] += factor * block.work[slot]
