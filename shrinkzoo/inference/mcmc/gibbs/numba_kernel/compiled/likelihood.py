"""Each family's log likelihood, and the latent variables that make it Gaussian."""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.arithmetic import (
    log_of,
    multiply,
    softplus,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    GUMBEL,
    LOGISTIC,
    NEGATIVE_BINOMIAL,
    NORMAL,
    PARAMETER,
    STUDENT_T,
    Latent,
    Plan,
    State,
)

_TERMS = 4  # of a Pólya-Gamma variable's series, as in `likelihoods.polya_gamma`


@compiled
def has_noise(plan: Plan) -> bool:
    """If so, its log sd is the likelihood's parameter."""
    return plan.family == NORMAL or plan.family == STUDENT_T


@compiled
def log_likelihood(
    plan: Plan, rows: np.ndarray, predictor: np.ndarray, growth: float, parameter: float
) -> float:
    """Up to a constant, once `growth` times the carried share is added to the predictor."""
    size = math.exp(-parameter)  # 1/σ, or the failures that end a count
    total = 0.0
    product = 0.0, 1.0
    count = rows.shape[1] - plan.num_prior_rows
    for i in range(count, rows.shape[1]):
        total -= (rows[0, i].response - predictor[0, i] - growth * rows[0, i].carried) ** 2 / 2
    for i in range(count):
        row = rows[0, i]
        y = row.response
        first = predictor[0, i] + growth * row.carried + row.offset
        if plan.family == NORMAL:
            total -= row.weight * (size * (y - first)) ** 2 / 2
        elif plan.family == STUDENT_T:
            square = (size * (y - first)) ** 2
            total -= row.weight * (plan.df + 1) / 2 * math.log(1 + square / plan.df)
        elif plan.family == NEGATIVE_BINOMIAL:
            logit = first + parameter
            total += row.weight * (math.lgamma(y + size) + y * logit - (y + size) * softplus(logit))
        elif plan.family == GUMBEL:
            residual = plan.direction * size * first
            total += row.weight * (y * (residual - parameter) - _hazard(residual))
        elif 0 < y < 1:  # a share of successes
            total += row.weight * (y * first - softplus(first))
        else:
            if len(rows) == 1:
                against = 1 + math.exp((1 - 2 * y) * first)
            else:
                own = predictor[int(y), i] + growth * rows[int(y), i].carried
                against = 1.0
                for other in range(len(rows)):
                    if other != y:
                        theirs = predictor[other, i] + growth * rows[other, i].carried
                        against += math.exp(theirs - own)
            if row.weight == 1 and against < 1e100:
                product = multiply(product, against)
            elif row.weight > 0:
                total -= row.weight * math.log(against)
    if plan.family == NEGATIVE_BINOMIAL:
        return total - plan.total_weight * math.lgamma(size)
    if plan.family == GUMBEL:
        return total
    return total - plan.total_weight * parameter - log_of(product)


@compiled
def output_log_likelihood(plan: Plan, rows: np.ndarray, predictor: np.ndarray) -> float:
    """Of one output of a family with no noise, as `augment` has left its rows."""
    total = 0.0
    product = 0.0, 1.0
    count = len(rows) - plan.num_prior_rows
    for i in range(count, len(rows)):
        total -= (rows[i].response - predictor[i]) ** 2 / 2
    for i in range(count):
        row = rows[i]
        logit = predictor[i] + row.shift
        if plan.family == GUMBEL:
            total += row.successes * logit - row.trials * _hazard(row.steepness * logit)
            continue
        total += row.successes * logit - row.trials * max(logit, 0.0)
        if row.trials == 1:
            product = multiply(product, 1 + math.exp(-abs(logit)))
        else:
            total -= row.trials * softplus(-abs(logit))
    return total - log_of(product)


@compiled
def find_scores(plan: Plan, rows: np.ndarray, predictor: np.ndarray, scores: np.ndarray) -> None:
    """The gradient of that."""
    for i in range(len(rows)):
        row = rows[i]
        logit = predictor[i] + row.shift
        if i >= len(rows) - plan.num_prior_rows:
            scores[i] = row.response - predictor[i]
        elif plan.family == GUMBEL:
            scores[i] = row.successes - row.trials * row.steepness * _hazard(row.steepness * logit)
        else:
            scores[i] = row.successes - row.trials / (1 + math.exp(-logit))


@compiled
def _hazard(residual: float) -> float:
    """Finite, as a row of no weight may have any residual."""
    return math.exp(min(residual, 300.0))


@compiled
def augment(plan: Plan, state: State, output: int, latent: Latent, rng: Generator) -> None:
    """Draw one output's latent variables, and add up each row's curvature.

    A Student-t has a scale for each row, as (1 + x)^−a ∝ ∫ λ^(a − 1) exp(−λ(1 + x)) dλ. A class
    stands against the rest, whose predictors are held (Holmes & Held 2006). A Gumbel has none, and
    leaves each row's cumulative hazard in place of a precision.
    """
    predictor = state.predictor
    parameter = state.chain.globals[PARAMETER]
    size = math.exp(-parameter)
    for i in range(predictor.shape[1]):
        row = state.rows[output, i]
        y = row.response
        if i >= predictor.shape[1] - plan.num_prior_rows:
            precision = 1.0
            pull = y
            row.total_curvature += 1
        elif plan.family == GUMBEL:
            row.steepness = plan.direction * size
            row.successes = row.weight * y * row.steepness
            row.trials = row.weight
            row.shift = row.offset
            precision = pull = row.weight * _hazard(row.steepness * (predictor[0, i] + row.shift))
            row.total_curvature += precision * size**2
        elif has_noise(plan):
            precision = row.weight * size**2
            if plan.family == STUDENT_T:
                scale = 2 * rng.standard_gamma(row.weight * (plan.df + 1) / 2)
                precision = scale * size**2 / (plan.df + (size * (y - predictor[0, i])) ** 2)
            pull = precision * y
            row.total_curvature += precision
        else:
            is_softmax = len(predictor) > 1
            row.successes = row.weight * ((y == output) if is_softmax else y)
            row.trials = row.weight * (1 if plan.family == LOGISTIC else y + size)
            row.shift = -_log_rest(predictor, output, i) if is_softmax else row.offset + parameter
            half = max(abs(predictor[output, i] + row.shift) / 2, 1e-3)
            tanh = 2 / (1 + math.exp(-2 * half)) - 1 if half > 0.1 else math.tanh(half)
            precision = _polya_gamma(row.trials, half, tanh, rng)
            pull = row.successes - row.trials / 2 - precision * row.shift
            row.total_curvature += row.trials * (1 - tanh**2) / 4
        latent.precision[i] = precision
        latent.pull[i] = pull


@compiled
def _log_rest(predictor: np.ndarray, output: int, i: int) -> float:
    """The log of the sum of exp(predictor) over all other outputs."""
    total = -math.inf
    for other in range(len(predictor)):
        if other != output:
            value = predictor[other, i]
            total = value + softplus(total - value) if total > -math.inf else value
    return total


@compiled
def _polya_gamma(count: float, half: float, tanh: float, rng: Generator) -> float:
    """PG(count, 2·half): its first terms, and an inverse Gaussian with the moments of the rest."""
    if count == 0:
        return 0.0
    mean = tanh / (4 * half)
    variance = (tanh - half * (1 - tanh**2)) / (16 * half**3)
    head = 0.0
    for term in range(_TERMS):
        factor = 0.5 / ((math.pi * (term + 0.5)) ** 2 + half**2)
        head += factor * (rng.standard_exponential() if count == 1 else rng.standard_gamma(count))
        mean -= factor
        variance -= factor**2
    excess = variance / (count * mean**2) * rng.standard_normal() ** 2 / 2
    larger = 1 + excess + math.sqrt(excess * (2 + excess))
    return head + count * mean * (larger if rng.random() * (1 + larger) < 1 else 1 / larger)
