from itertools import product

import numpy as np
import pytest
from scipy import special

import shrinkzoo as sz
from tests.marks import slow
from tests.problems import CONJUGATE, easy_problem, exact_inclusion, twin_columns

pytestmark = pytest.mark.brief
CHOICES = CONJUGATE | {"prior": "spike-and-slab(inclusion=0.3, scale=1)"}


def gaussian_grid(dimensions, points):
    nodes, masses = np.polynomial.hermite_e.hermegauss(points)
    grid = np.array(list(product(nodes, repeat=dimensions)))
    return grid, np.prod(list(product(masses, repeat=dimensions)), axis=1)


@pytest.mark.parametrize("method", [slow("nuts"), "gibbs"])
def test_samplers_match_the_sum_over_256_models(method):
    for seed in range(2):
        X, y = twin_columns(seed)
        found = sz.fit(X, y, method=method, **CHOICES).summary()["inclusion"]
        np.testing.assert_allclose(found, exact_inclusion(X, y, 0.3), atol=0.05)


@pytest.mark.parametrize("method", [slow("svi"), "vadam"])
def test_paired_factors_are_exact_for_orthogonal_columns(method):
    X, y = twin_columns()
    X = np.linalg.qr(X)[0] * np.sqrt(60)
    exact = exact_inclusion(X, y, 0.3)
    assert ((exact > 0.1) & (exact < 0.9)).any()
    found = sz.fit(X, y, method=method, **CHOICES).summary()["inclusion"]
    np.testing.assert_allclose(found, exact, atol=0.05)


@pytest.mark.parametrize(("method", "columns"), [slow("nuts", 1), slow("nuts", 2), ("gibbs", 2)])
def test_two_classes_match_quadrature(method, columns):
    rng = np.random.default_rng(2)
    X = (rng.normal(size=(12, 1)) + 0.4 * rng.normal(size=(12, columns))) * 1.5
    y = X.mean(1) + rng.logistic(size=12) > 0
    grid, mass = gaussian_grid(columns, 80)
    models = np.array(list(product([0, 1], repeat=columns)))
    evidence = [mass @ special.expit((2 * y - 1) * (grid * on @ X.T)).prod(1) for on in models]
    exact = special.softmax(np.log(evidence) + models.sum(1) * np.log(0.3 / 0.7)) @ models

    fit = sz.fit(X, y, method=f"{method}(draws=2500)", **CHOICES | {"likelihood": "bernoulli"})
    np.testing.assert_allclose(fit.summary()["inclusion"], exact, atol=0.02)


@pytest.mark.parametrize(
    ("method", "per"), [slow("nuts", "weight"), ("gibbs", "weight"), slow("gibbs", "unit")]
)
def test_a_softmax_matches_quadrature(method, per):
    X, y = easy_problem("categorical", rows=12)
    codes = np.unique(y, return_inverse=True)[1]
    models = np.array(list(product([0, 1], repeat=3)) if per == "weight" else [[0] * 3, [1] * 3])
    grid, mass = gaussian_grid(3, 30)
    logits = (grid[:, None] * on * X[:, :1] for on in models)
    evidence = [mass @ special.softmax(z, axis=2)[:, np.arange(12), codes].prod(1) for z in logits]
    indicators = models.sum(1) if per == "weight" else models[:, 0]
    exact = special.softmax(np.log(evidence) + indicators * np.log(0.3 / 0.7)) @ models

    prior = f"spike-and-slab(inclusion=0.3, scale=1, per={per})"
    choices = CHOICES | {"likelihood": "categorical", "prior": prior}
    fit = sz.fit(X[:, :1], y, method=f"{method}(draws=2500)", **choices)
    np.testing.assert_allclose(fit.summary()["inclusion"], exact, atol=0.02)
