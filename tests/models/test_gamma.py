"""Gamma regression, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import GammaRegressor

import shrinkzoo as sz

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)) * [1, 20, 0.1] + [0, 50, 0]
EXPOSURE = RNG.uniform(1, 30, 300)
COSTS = EXPOSURE * np.exp(7 + X @ [0.6, -0.02, 0]) * RNG.gamma(2.5, 0.4, 300)
OFFSET = np.log(EXPOSURE)
CHOICES = {"likelihood": "gamma", "prior": "normal(scale=10)", "offset": OFFSET}


@pytest.fixture(scope="module")
def fit():
    return sz.fit(X, COSTS, **CHOICES)


def laws(fit):
    """Of each row's outcome, by draw."""
    draws = fit.to_arviz(pointwise=False).posterior.dataset.stack(sample=("chain", "draw"))
    means = EXPOSURE[:5, None] * np.exp(X[:5] @ draws["weight"].data + draws["intercept"].data)
    dispersion = draws["dispersion"].data
    return stats.gamma(1 / dispersion, scale=means * dispersion)


def test_it_matches_scikit_learn(fit):
    peer = GammaRegressor(alpha=0, tol=1e-12, solver="newton-cholesky").fit(X, COSTS / EXPOSURE)
    shape = stats.gamma.fit(COSTS / EXPOSURE / peer.predict(X), floc=0)[0]
    summary = fit.summary()
    errors = summary["mean"] - [*peer.coef_, peer.intercept_, 1 / shape]
    assert fit.diagnostics.trusted
    assert (abs(errors) < 0.3 * summary["sd"]).all()


def test_predictions_are_those_of_the_mixture(fit):
    law = laws(fit)
    table = fit.predict(X[:5], offset=OFFSET[:5])
    np.testing.assert_allclose(table["mean"], law.mean().mean(1))
    np.testing.assert_allclose(table["sd"] ** 2, law.var().mean(1) + law.mean().var(1))
    for end, level in (("lower", 0.05), ("upper", 0.95)):
        np.testing.assert_allclose(law.cdf(table[[end]]).mean(1), level, atol=0.002)
    densities = fit.log_density(X[:5], COSTS[:5], offset=OFFSET[:5])
    np.testing.assert_allclose(densities, np.log(law.pdf(COSTS[:5, None]).mean(1)))


@pytest.mark.slow
def test_it_is_pruned_saved_and_exported(fit, tmp_path):
    fit.prune().save(tmp_path / "fit.nc")
    small = sz.load(tmp_path / "fit.nc")
    assert list(small.summary()["mean"].iloc[:3] != 0) == [True, True, False]
    table = small.predict(X, offset=OFFSET)
    assert 0.86 < np.mean((table["lower"] <= COSTS) & (table["upper"] >= COSTS)) < 0.94
    small.to_onnx(tmp_path / "fit.onnx")  # which checks itself against onnxruntime


def test_pruning_every_predictor_leaves_the_gamma_that_fits_best(fit):
    shape = stats.gamma.fit(COSTS / EXPOSURE, floc=0)[0]
    bare = fit.prune(keep=1).summary()
    assert bare.loc["dispersion", "mean"] == pytest.approx(1 / shape, rel=0.1)


def test_rows_of_no_weight_are_left_out():
    counted = np.arange(300) % 3 > 0
    junk = np.where(counted, COSTS, 1e50)
    summary = sz.fit(X, junk, weights=1.0 * counted, **CHOICES).summary()[:4]
    peer = GammaRegressor(alpha=0, solver="newton-cholesky").fit(X, COSTS / EXPOSURE, counted)
    assert (abs(summary["mean"] - [*peer.coef_, peer.intercept_]) < 0.3 * summary["sd"]).all()


def test_the_outcome_s_unit_changes_only_the_intercept(fit):
    change = sz.fit(X, 1e30 * COSTS, **CHOICES).summary()["mean"] - fit.summary()["mean"]
    assert (abs(change - [0, 0, 0, np.log(1e30), 0]) < 0.15 * fit.summary()["sd"]).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": COSTS * (np.arange(300) != 4)}, "must be positive.* row 4"),
        ({"y": -COSTS}, "must be positive"),
        ({"y": np.full(300, 3.0), "offset": None}, "y is constant"),
        ({"offset": 100 * EXPOSURE}, "log of the exposure"),
        ({"likelihood": "gamma(dispersion=0)"}, "positive number"),
        ({"method": "gibbs"}, "nuts"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(**{"X": X, "y": COSTS} | CHOICES | changes)


@pytest.mark.slow
def test_a_constant_outcome_is_fitted_once_its_dispersion_is_given():
    choices = {"likelihood": "gamma(dispersion=1)", "prior": "flat", "method": "map"}
    table = sz.fit(X, np.full(300, 3.0), **choices).predict(X[:2])
    np.testing.assert_allclose(table["mean"], 3, rtol=1e-3)
    np.testing.assert_allclose(table["lower"], stats.expon(scale=3).ppf(0.05), rtol=1e-3)
