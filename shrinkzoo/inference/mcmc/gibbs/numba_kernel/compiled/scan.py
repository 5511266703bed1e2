"""A pass over all columns, each updated with only its own coefficient integrated out."""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.likelihood import Latent
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import (
    Reading,
    bounded,
    draw_local,
    level_of,
    update_variance,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.vectors import add
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Data, LocalLaw, State, Tuning

_PLAIN = 5.0  # a squared z-score, up to which one proposal from the prior serves


@compiled
def scan(
    data: Data,
    law: LocalLaw,
    tuning: Tuning,
    state: State,
    output: int,
    latent: Latent,
    rng: Generator,
) -> None:
    """An excluded column is visited only now and then, and its odds of inclusion make up for it."""
    level = level_of(state.globals)
    has_point_mass = level.log_odds < math.inf
    variances = state.variances[output]
    coefficients = state.coefficients[output]
    predictor = state.predictor[output]
    for j in range(len(variances)):
        log_chance = 0.0
        if has_point_mass:
            chance = max(tuning.chances[output, j], tuning.least_visits)
            if variances[j] == 0 and rng.random() >= chance:
                continue
            log_chance = math.log(chance)
        column = data.columns[j]
        precision, slope = _read(column, latent, predictor)
        pull = slope + precision * coefficients[j]
        if j >= data.num_shrunk:
            prior = variances[j]
        elif has_point_mass or pull**2 > _PLAIN * precision:
            reading = Reading(precision, pull, 0.0, log_chance)
            variances[j] = update_variance(law, level, reading, variances[j], rng)
            prior = bounded(variances[j], level)
        else:
            proposal = level.variance * draw_local(law, rng)
            prior = bounded(variances[j], level)
            if _prefers(precision, pull, prior, bounded(proposal, level), rng.random()):
                variances[j] = proposal
                prior = bounded(proposal, level)
        posterior = prior / (1 + prior * precision)
        drawn = posterior * pull + math.sqrt(posterior) * rng.standard_normal() if prior else 0.0
        if drawn != coefficients[j]:
            add(predictor, drawn - coefficients[j], column)
            coefficients[j] = drawn


@compiled
def _read(column: np.ndarray, latent: Latent, predictor: np.ndarray) -> tuple[float, float]:
    """The curvature and the slope of the log likelihood in this column's coefficient."""
    curvature = 1e-100
    slope = 0.0
    for i in range(len(column)):
        curvature += latent.precision[i] * column[i] ** 2
        slope += column[i] * (latent.pull[i] - latent.precision[i] * predictor[i])
    return curvature, slope


@compiled
def _prefers(precision: float, pull: float, old: float, new: float, uniform: float) -> bool:
    """The Metropolis test on two variances' evidence, which 1 + x ≤ exp(x) mostly decides."""
    old_inflation = 1 + old * precision
    new_inflation = 1 + new * precision
    gain = pull**2 * (new - old) / (old_inflation * new_inflation)
    needed = uniform**2 * new_inflation / old_inflation
    return needed < 1 + gain or needed < math.exp(gain)
