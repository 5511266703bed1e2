"""Moves along a shift common to all classes, which only the prior can see.

They leave the predictor as it is, and so off by such a shift.
"""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import accepts, any_below
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import Level, bounded
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Plan


@compiled
def shift_classes(plan: Plan, level: Level, entries: np.ndarray, rng: Generator) -> None:
    """For each column that is active in some class."""
    for j in range(entries.shape[1]):
        largest = 0.0
        for output in range(len(entries)):
            largest = max(largest, entries[output, j].variance)
        if largest <= entries[0, j].cut:
            continue
        is_shrunk = j < plan.num_shrunk
        if is_shrunk and rng.random() < 0.5:
            _exchange(level, entries, j, rng)
        precision = pull = 0.0
        for output in range(len(entries)):
            entry = entries[output, j]
            variance = bounded(entry.variance, level) if is_shrunk else entry.variance
            precision += 1 / variance
            pull -= entry.value / variance
        if precision < 1e20 / largest:  # or else some class is at zero, or as good as there
            _shift(entries, j, pull / precision + rng.standard_normal() / math.sqrt(precision))


@compiled
def _exchange(level: Level, entries: np.ndarray, j: int, rng: Generator) -> None:
    """Change which class is the shrunk one: two swap their variances and, negated, their values."""
    classes = len(entries)
    one = any_below(classes, rng)
    other = (one + 1 + any_below(classes - 1, rng)) % classes
    first = entries[one, j]
    second = entries[other, j]
    values = -second.value, -first.value
    shift = values[0] + values[1]
    log_ratio = 0.0
    for output in range(classes):
        if output != one and output != other:
            entry = entries[output, j]
            log_ratio -= shift * (entry.value + shift / 2) / bounded(entry.variance, level)
    if accepts(log_ratio, rng):
        _shift(entries, j, shift)
        first.value, second.value = values
        first.variance, second.variance = second.variance, first.variance


@compiled
def _shift(entries: np.ndarray, j: int, shift: float) -> None:
    for output in range(len(entries)):
        entries[output, j].value += shift
