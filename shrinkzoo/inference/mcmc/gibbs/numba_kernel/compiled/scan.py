"""A pass over all columns, each updated with only its own coefficient integrated out."""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.columns import (
    add_column,
    add_constant,
    is_sparse,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import Level, bounded, draw_local
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.variance import (
    Reading,
    draw_coefficient,
    update_variance,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Columns, Latent, Plan, Prior

_PLAIN = 5.0  # a squared z-score, up to which one proposal from the prior serves


@compiled
def scan(
    columns: Columns,
    plan: Plan,
    prior: Prior,
    level: Level,
    entries: np.ndarray,
    predictor: np.ndarray,
    latent: Latent,
    rng: Generator,
) -> None:
    """An excluded column is visited only now and then, and its odds of inclusion make up for it."""
    has_point_mass = level.log_odds < math.inf
    # For sparse columns: sums over all rows, and what is still to be added to the predictor.
    total_precision = total_slope = constant = 0.0
    for i in range(len(predictor) if is_sparse(columns) else 0):
        total_precision += latent.precision[i]
        total_slope += latent.pull[i] - latent.precision[i] * predictor[i]
    dense = columns.dense
    for j in range(len(entries)):
        entry = entries[j]
        chance = max(entry.chance, plan.least_visits) if has_point_mass else 1.0
        if entry.variance == 0 and rng.random() >= chance:
            continue
        precision = 1e-100
        slope = overlap = 0.0
        if is_sparse(columns):
            span = columns.spans[j]
            for place in range(span.start, span.stop):
                row = columns.stored[place].row
                value = columns.stored[place].value
                own = latent.precision[row]
                precision += own * value * (value - 2 * span.shift)
                overlap += own * value
                slope += value * (latent.pull[row] - own * (predictor[row] + constant))
            precision = max(precision + span.shift**2 * total_precision, 1e-100)
            overlap -= span.shift * total_precision
            slope -= span.shift * total_slope
        else:
            for i in range(len(predictor)):
                precision += latent.precision[i] * dense[j, i] ** 2
                slope += dense[j, i] * (latent.pull[i] - latent.precision[i] * predictor[i])
        pull = slope + precision * entry.value

        variance = entry.variance
        if j < plan.num_shrunk:
            if has_point_mass or pull**2 > _PLAIN * precision:
                reading = Reading(precision, pull, 0.0, math.log(chance))
                entry.variance = update_variance(prior, level, reading, variance, rng)
            else:
                proposal = level.variance * draw_local(prior, rng)
                old = bounded(variance, level)
                if _prefers(precision, pull, old, bounded(proposal, level), rng.random()):
                    entry.variance = proposal
            variance = bounded(entry.variance, level)
        drawn = draw_coefficient(precision, pull, variance, rng)
        if drawn != entry.value:
            constant += add_column(predictor, drawn - entry.value, columns, j)
            total_slope -= (drawn - entry.value) * overlap
            entry.value = drawn
    add_constant(predictor, constant)


@compiled
def _prefers(precision: float, pull: float, old: float, new: float, uniform: float) -> bool:
    """The Metropolis test on two variances' evidence, which 1 + x ≤ exp(x) mostly decides."""
    old_inflation = 1 + old * precision
    new_inflation = 1 + new * precision
    gain = pull**2 * (new - old) / (old_inflation * new_inflation)
    needed = uniform**2 * new_inflation
    return needed < old_inflation * (1 + gain) or needed < old_inflation * math.exp(gain)
