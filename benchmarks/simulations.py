"""Seeded sparse regressions, and the real tables beside them."""

from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtri

import shrinkzoo as sz
from shrinkzoo.data.io.bundled import BUNDLED

EFFECTS = np.array([2, -1.5, 1, -1, 0.7, -0.5, 0.4, 0.3])
CORRELATIONS = (0.5, 0.6, 0.7, 0.8, 0.9)


def correlated_columns(
    rows: int, columns: int, correlation: float, rng: np.random.Generator
) -> np.ndarray:
    """Columns i and j have correlation^|i − j|."""
    shocks = rng.normal(size=(rows, columns))
    shocks[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks)


def sparse_regression(
    rows: int, columns: int, correlation: float = 0.9, effects: np.ndarray = EFFECTS, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Effects fall at random; the noise sd is 1."""
    rng = np.random.default_rng(seed)
    X, weights = correlated_columns(rows, columns, correlation, rng), np.zeros(columns)
    weights[rng.choice(columns, len(effects), replace=False)] = effects
    return X, X @ weights + rng.normal(size=rows)


def gene_expressions(
    rows: int, columns: int, correlation: float, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring genes are correlated, and all load on ten factors. The outcome is binary."""
    rng = np.random.default_rng([seed, 1])
    factors = rng.normal(size=(rows, 10)) @ rng.normal(size=(10, columns)) / np.sqrt(10)
    X = sparse_regression(rows, columns, correlation, seed=seed)[0] + factors
    log_odds = X[:, rng.choice(columns, len(EFFECTS), replace=False)] @ EFFECTS
    return X, log_odds + rng.logistic(size=rows) > 0


def genotypes(
    rows: int, columns: int, correlation: float, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Allele counts, from two haplotypes whose neighbouring latent values are correlated."""
    rng = np.random.default_rng(seed)
    thresholds = ndtri(rng.uniform(0.05, 0.5, columns))
    X = np.empty((rows, columns))
    for row in X:
        shocks = np.sqrt(1 - correlation**2) * rng.normal(size=(2, columns))
        row[:] = np.sum(lfilter([1], [1, -correlation], shocks) < thresholds, axis=0)
    causal = X[:, rng.choice(columns, len(EFFECTS), replace=False)]
    return X, causal @ EFFECTS / 2 + rng.normal(size=rows)


def as_outcome(y: np.ndarray, likelihood: str, seed: int = 0) -> np.ndarray:
    """A y for this likelihood, from a real-valued one."""
    rng, standard = np.random.default_rng(seed), (y - y.mean()) / y.std()
    by_likelihood = {
        "student-t": lambda: y + 0.5 * rng.standard_t(3, len(y)),
        "bernoulli": lambda: y > np.median(y),
        "categorical": lambda: np.digitize(standard, [-0.45, 0.45]),
        "negative-binomial": lambda: rng.poisson(3 * np.exp(0.8 * standard)),
        "large counts": lambda: rng.poisson(200 * np.exp(0.8 * standard)),
    }
    return by_likelihood.get(likelihood, lambda: y)()


def table(name: str, data: Path) -> tuple[np.ndarray, np.ndarray]:
    frame = sz.read_table(name if name in BUNDLED else data / f"{name}.csv.gz")
    return frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
