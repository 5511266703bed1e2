"""Sums with one column of the design, which is dense, or else sparse but for a shift.

A shift reaches every row. So its share is left to the caller, who can do it once for many columns.
"""

import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Columns


@compiled
def is_sparse(columns: Columns) -> bool:
    return len(columns.spans) > 0


@compiled
def total_for(columns: Columns, vector: np.ndarray) -> float:
    """What `dot_column` needs to know of this vector."""
    total = 0.0
    for i in range(len(vector) if is_sparse(columns) else 0):
        total += vector[i]
    return total


@compiled
def dot_column(columns: Columns, j: int, vector: np.ndarray, vector_total: float) -> float:
    total = 0.0
    if is_sparse(columns):
        span = columns.spans[j]
        for place in range(span.start, span.stop):
            total += columns.stored[place].value * vector[columns.stored[place].row]
        return total - span.shift * vector_total
    dense = columns.dense
    for i in range(len(vector)):
        total += dense[j, i] * vector[i]
    return total


@compiled
def add_column(target: np.ndarray, factor: float, columns: Columns, j: int) -> float:
    """Gives a constant that is still to be added to every row, by `add_constant`."""
    if is_sparse(columns):
        span = columns.spans[j]
        for place in range(span.start, span.stop):
            target[columns.stored[place].row] += factor * columns.stored[place].value
        return -factor * span.shift
    dense = columns.dense
    for i in range(len(target)):
        target[i] += factor * dense[j, i]
    return 0.0


@compiled
def add_constant(target: np.ndarray, constant: float) -> None:
    for i in range(len(target) if constant else 0):
        target[i] += constant
