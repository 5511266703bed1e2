from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import shrinkzoo as sz
from tests.marks import slow
from tests.problems import CONJUGATE, conjugate_posterior, correlated

pytestmark = pytest.mark.brief


@pytest.mark.parametrize(
    "method", [slow("nuts"), "svi(guide=full-rank)", "svi(guide=low-rank, rank=5)", "von"]
)
def test_correlated_posteriors_are_recovered(method):
    X, y = correlated(200, 6, 0.9)
    mean, sd, _ = conjugate_posterior(X, y)
    fit = sz.fit(X, y, method=method, **CONJUGATE)
    assert fit.diagnostics.trusted
    assert (abs(fit.summary()["mean"] - mean) < 0.1 * sd).all()
    np.testing.assert_allclose(fit.summary()["sd"], sd, rtol=0.1)


def test_full_von_has_the_exact_covariance():
    X, y = correlated(200, 6, 0.9)
    draws = sz.fit(X, y, method="von", **CONJUGATE).to_arviz(pointwise=False).posterior["weight"]
    root = np.linalg.cholesky(X.T @ X + np.eye(6))
    np.testing.assert_allclose(np.cov(root.T @ draws[0].to_numpy().T), np.eye(6), atol=0.07)


@pytest.mark.parametrize(
    ("method", "batch_size"),
    [
        *product(["svi(", "vadam(", "vprop(", "vogn(", "von(hessian=diagonal, ", "ivon("], [8]),
        slow("svi(", None),
        slow("vadam(", 32),
        slow("vadam(", None),
    ],
)
def test_mean_field_methods_match_the_exact_mean_field(method, batch_size):
    for correlation in (0.0, 0.5, 0.9):
        X, y = correlated(200, 6, correlation)
        mean, sd, mean_field_sd = conjugate_posterior(X, y)
        summary = sz.fit(X, y, method=f"{method}batch_size={batch_size})", **CONJUGATE).summary()
        assert (abs(summary["mean"] - mean) < 0.25 * sd).all()
        np.testing.assert_allclose(summary["sd"], mean_field_sd, rtol=0.15)


@pytest.mark.parametrize(
    "method",
    [
        "gibbs",
        "exact",
        "cavi",
        *map(slow, ["nuts", "svi", "vadam", "vprop", "vogn", "von", "ivon"]),
    ],
)
def test_one_row_in_conflict_with_its_prior(method):
    fit = sz.fit([[1.0]], [10.0], method=method, **CONJUGATE | {"likelihood": "normal(noise=0.5)"})
    np.testing.assert_allclose(fit.summary().loc["x0", ["mean", "sd"]], [8, 0.447], atol=0.03)


HALF_NORMAL = "noise_scale=0.3", stats.halfnorm(scale=0.3).logpdf
GAMMA = (
    "precision_prior=(8, 2)",
    lambda sd: stats.gamma(8, scale=0.5).logpdf(sd**-2) - 3 * np.log(sd),
)


@pytest.mark.parametrize(
    ("method", "law"),
    [
        ("gibbs", HALF_NORMAL),
        slow("vadam", GAMMA),
        ("cavi", HALF_NORMAL),
        slow("gibbs", GAMMA),
        slow("vadam", HALF_NORMAL),
        slow("nuts", GAMMA),
        slow("svi", HALF_NORMAL),
    ],
)
def test_every_method_targets_the_same_noise_prior(method, law):
    option, noise_prior = law
    X, y = correlated(40, 2, 0.0)
    y = 3 * y
    grid = np.linspace(0.5, 5, 300)
    # Once standardized, a weight's prior sd is the size of y over that of its column.
    gram = (X / np.mean(X**2, axis=0)) @ X.T * np.mean(y**2)
    evidence = [stats.multivariate_normal(cov=gram + sd**2 * np.eye(40)).logpdf(y) for sd in grid]
    density = special.softmax(evidence + noise_prior(grid))
    mean = density @ grid
    sd = np.sqrt(density @ (grid - mean) ** 2)
    choices = CONJUGATE | {"likelihood": f"normal({option})", "standardize": True}
    noise = sz.fit(X, y, method=method, **choices).summary().loc["noise"]
    assert abs(noise["mean"] - mean) < 0.15 * sd
    assert noise["sd"] == pytest.approx(sd, rel=0.15)


def test_vadam_ard_reaches_the_fixed_point_of_coordinate_ascent():
    X, _ = correlated(100, 5, 0.3)
    y = X @ [2, 0, -1, 0, 0] + np.random.default_rng(1).normal(size=100)
    precision = np.ones(5)
    for _ in range(2000):
        mean = np.linalg.solve(X.T @ X + np.diag(precision), X.T @ y)
        variance = 1 / (np.sum(X**2, axis=0) + precision)
        precision = (1e-6 + 0.5) / (1e-6 + (mean**2 + variance) / 2)
    summary = sz.fit(X, y, method="vadam", **CONJUGATE | {"prior": "ard"}).summary()
    np.testing.assert_allclose(summary["mean"], mean, atol=0.015)  # a standard error is 0.1
    np.testing.assert_allclose(summary["sd"], np.sqrt(variance), rtol=0.15)


@pytest.mark.parametrize("method", [slow("nuts"), "gibbs"])
def test_samplers_match_quadrature_under_vague_ard(method):
    grid = 1e-3 * np.sinh(np.linspace(-8.5, 8.5, 20_001))
    density = stats.t(2e-6).pdf(grid) * stats.norm(5 * grid).pdf(2.5) * np.gradient(grid)
    fit = sz.fit([[5.0]], [2.5], method=f"{method}(draws=4000)", **CONJUGATE | {"prior": "ard"})
    draws = fit.to_arviz(pointwise=False).posterior["weight"].to_numpy()
    for edge in (0.01, 0.3, 0.6):
        exact = np.average(grid < edge, weights=density)
        assert np.mean(draws < edge) == pytest.approx(exact, abs=0.03)
