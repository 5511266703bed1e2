"""Moves along a shift common to all classes, which only the prior can see.

They leave the predictor as it is, and so off by such a shift.
"""

import math

from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import accepts, bounded, level_of
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import State, Tuning


@compiled
def shift_classes(num_shrunk: int, tuning: Tuning, state: State, rng: Generator) -> None:
    level = level_of(state.globals)
    classes, count = state.variances.shape
    for j in range(count):
        variances = state.variances[:, j]
        values = state.coefficients[:, j]
        largest = 0.0
        for variance in variances:
            largest = max(largest, variance)
        if largest <= tuning.cuts[0, j]:
            continue

        # Which class is the shrunk one: two exchange their variances and, negated, their values.
        first = int(rng.random() * classes)
        second = (first + 1 + int(rng.random() * (classes - 1))) % classes
        shift = -values[first] - values[second]
        log_ratio = 0.0
        for other in range(classes):
            if other != first and other != second:
                log_ratio -= shift * (values[other] + shift / 2) / bounded(variances[other], level)
        if j < num_shrunk and rng.random() < 0.5 and accepts(log_ratio, rng):
            exchanged = -values[second], -values[first]
            for other in range(classes):
                values[other] += shift
            values[first], values[second] = exchanged
            variances[first], variances[second] = variances[second], variances[first]

        precision = 0.0
        pull = 0.0
        for other in range(classes):
            prior = bounded(variances[other], level) if j < num_shrunk else variances[other]
            precision += 1 / prior
            pull -= values[other] / prior
        if precision < math.inf:
            shift = pull / precision + rng.standard_normal() / math.sqrt(precision)
            for other in range(classes):
                values[other] += shift
