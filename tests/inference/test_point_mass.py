from itertools import product

import numpy as np
import pytest
from scipy import special

import shrinkzoo as sz
from tests.problems import CONJUGATE, exact_inclusion, twin_columns

CHOICES = CONJUGATE | {"prior": "spike-and-slab(inclusion=0.3, scale=1)"}


def test_nuts_matches_the_sum_over_256_models():
    for seed in range(3):
        X, y = twin_columns(seed)
        found = sz.fit(X, y, method="nuts", **CHOICES).summary()["inclusion"]
        np.testing.assert_allclose(found, exact_inclusion(X, y, 0.3), atol=0.05)


@pytest.mark.parametrize("method", ["svi", "vadam"])
def test_paired_factors_are_exact_for_orthogonal_columns(method):
    X, y = twin_columns()
    X = np.linalg.qr(X)[0] * np.sqrt(60)
    exact = exact_inclusion(X, y, 0.3)
    assert ((exact > 0.1) & (exact < 0.9)).any()
    found = sz.fit(X, y, method=method, **CHOICES).summary()["inclusion"]
    np.testing.assert_allclose(found, exact, atol=0.05)


@pytest.mark.parametrize("columns", [1, 2])
def test_the_metropolis_correction_is_exact_for_classes(columns):
    rng = np.random.default_rng(2)
    X = (rng.normal(size=(12, 1)) + 0.4 * rng.normal(size=(12, columns))) * 1.5
    y = X.mean(1) + rng.logistic(size=12) > 0
    nodes, masses = np.polynomial.hermite_e.hermegauss(80)
    grid = np.array(list(product(nodes, repeat=columns)))
    mass = np.prod(list(product(masses, repeat=columns)), axis=1)
    models = np.array(list(product([0, 1], repeat=columns)))
    evidence = [mass @ special.expit((2 * y - 1) * (grid * on @ X.T)).prod(1) for on in models]
    exact = special.softmax(np.log(evidence) + models.sum(1) * np.log(0.3 / 0.7)) @ models

    fit = sz.fit(X, y, method="nuts(draws=2500)", **CHOICES | {"likelihood": "bernoulli"})
    np.testing.assert_allclose(fit.summary()["inclusion"], exact, atol=0.02)
