"""Each family's log likelihood, and the latent variables that make it Gaussian."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.prior import softplus
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    LOGISTIC,
    NEGATIVE_BINOMIAL,
    NORMAL,
    STUDENT_T,
    Data,
)

_TERMS = 4  # of a Pólya-Gamma variable's series, as in `polya_gamma`


class Binomial(NamedTuple):
    """One output's likelihood as successes in trials, at log odds of predictor + shift."""

    successes: np.ndarray
    trials: np.ndarray
    shift: np.ndarray


class Latent(NamedTuple):
    """A Gaussian likelihood of one output: exp(pull · predictor − precision · predictor² / 2)."""

    precision: np.ndarray
    pull: np.ndarray


@compiled
def has_noise(data: Data) -> bool:
    """If so, its log sd is the likelihood's parameter. The other families are binomial."""
    return data.family == NORMAL or data.family == STUDENT_T


@compiled
def log_likelihood(data: Data, predictor: np.ndarray, parameter: float) -> float:
    """Up to a constant."""
    y = data.response
    total = 0.0
    if data.family == NORMAL:
        for i in range(len(y)):
            total -= data.weights[i] * (y[i] - predictor[0, i]) ** 2 / 2
        return total * math.exp(-2 * parameter) - data.total_weight * parameter
    if data.family == STUDENT_T:
        factor = math.exp(-2 * parameter) / data.df
        for i in range(len(y)):
            total -= data.weights[i] * math.log(1 + factor * (y[i] - predictor[0, i]) ** 2)
        return total * (data.df + 1) / 2 - data.total_weight * parameter
    if data.family == NEGATIVE_BINOMIAL:
        size = math.exp(-parameter)
        for i in range(len(y)):
            logit = predictor[0, i] + data.offset[i] + parameter
            ways = math.lgamma(y[i] + size) if y[i] else math.lgamma(size)
            total += data.weights[i] * (ways + y[i] * logit - (y[i] + size) * softplus(logit))
        return total - data.total_weight * math.lgamma(size)
    for i in range(len(y)):
        if len(predictor) == 1:
            against = (1 - 2 * y[i]) * (predictor[0, i] + data.offset[i])
        else:
            label = int(y[i])
            against = _log_rest(predictor, label, i) - predictor[label, i]
        total -= data.weights[i] * softplus(against)
    return total


@compiled
def as_binomial(
    data: Data, predictor: np.ndarray, output: int, parameter: float, form: Binomial
) -> None:
    """A softmax's class stands against the rest, whose predictors are held (Holmes & Held 2006)."""
    size = math.exp(-parameter)
    for i in range(len(data.response)):
        y = data.response[i]
        weight = data.weights[i]
        if len(predictor) > 1:
            form.successes[i] = weight * (y == output)
            form.trials[i] = weight
            form.shift[i] = -_log_rest(predictor, output, i)
        else:
            form.successes[i] = weight * y
            form.trials[i] = weight if data.family == LOGISTIC else weight * (y + size)
            form.shift[i] = data.offset[i] + parameter


@compiled
def binomial_log_likelihood(form: Binomial, predictor: np.ndarray) -> float:
    total = 0.0
    for i in range(len(predictor)):
        logit = predictor[i] + form.shift[i]
        total += form.successes[i] * logit - form.trials[i] * softplus(logit)
    return total


@compiled
def augment_binomial(form: Binomial, predictor: np.ndarray, latent: Latent, rng: Generator) -> None:
    for i in range(len(predictor)):
        precision = _polya_gamma(form.trials[i], predictor[i] + form.shift[i], rng)
        latent.precision[i] = precision
        latent.pull[i] = form.successes[i] - form.trials[i] / 2 - precision * form.shift[i]


@compiled
def augment_noise(
    data: Data, predictor: np.ndarray, log_sd: float, latent: Latent, rng: Generator
) -> None:
    """A Student-t has a scale for each row, as (1 + x)^−a ∝ ∫ λ^(a − 1) exp(−λ(1 + x)) dλ."""
    noise_precision = math.exp(-2 * log_sd)
    for i in range(len(predictor)):
        weight = data.weights[i]
        if data.family == STUDENT_T:
            square = (data.response[i] - predictor[i]) ** 2 * noise_precision
            weight = 2 * rng.standard_gamma(weight * (data.df + 1) / 2) / (data.df + square)
        latent.precision[i] = weight * noise_precision
        latent.pull[i] = latent.precision[i] * data.response[i]


@compiled
def _log_rest(predictor: np.ndarray, output: int, row: int) -> float:
    """The log of the sum of exp(predictor) over all other outputs."""
    largest = -math.inf
    for other in range(len(predictor)):
        if other != output:
            largest = max(largest, predictor[other, row])
    total = 0.0
    for other in range(len(predictor)):
        if other != output:
            total += math.exp(predictor[other, row] - largest)
    return largest + math.log(total)


@compiled
def _polya_gamma(count: float, tilt: float, rng: Generator) -> float:
    """The first terms of the series, and an inverse Gaussian with the moments of the rest."""
    if count == 0:
        return 0.0
    half = max(abs(tilt) / 2, 1e-3)
    tanh = 2 / (1 + math.exp(-2 * half)) - 1 if half > 0.5 else math.tanh(half)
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
