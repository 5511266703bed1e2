import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo.analysis.selection.predictors import select
from shrinkzoo.workflow.fit import result_of
from shrinkzoo.workflow.job import Job
from tests.problems import pose, sparse_regression


def assert_same_posterior(summary, expected, sds=0.15):
    assert (abs(summary["mean"] - expected["mean"]) < sds * expected["sd"]).all()
    np.testing.assert_allclose(summary["sd"], expected["sd"], rtol=sds)


@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_results_follow_the_units(regression, gibbs_fit, factor):
    X, y = regression
    fit = sz.fit(X * [1e6, 1, 1, 1], factor * y, prior="horseshoe")
    assert select(result_of(fit)).columns == select(result_of(gibbs_fit)).columns == ["dose", "age"]
    summary = fit.summary()[["mean", "sd"]]
    summary.loc["dose"] *= 1e6
    assert_same_posterior(summary / factor, gibbs_fit.summary())


def test_a_seed_fixes_the_fit_whatever_the_container(regression, gibbs_fit):
    X, y = regression
    fit = sz.fit(X.to_numpy().tolist(), y.to_numpy()[:, None], prior="horseshoe")
    assert list(fit.summary().index) == ["x0", "x1", "x2", "x3", "intercept", "noise"]
    np.testing.assert_array_equal(fit.summary(), gibbs_fit.summary())
    other = sz.fit(X, y, prior="horseshoe", seed=1).summary()
    assert (other["mean"] != gibbs_fit.summary()["mean"]).all()


def test_a_weight_repeats_a_row():
    X, y = sparse_regression()
    counts = np.tile([0, 2, 1], 40)
    rows = np.repeat(np.arange(120), counts)
    y_with_junk = y.where(counts > 0, 1e4)
    weighted = sz.fit(X, y_with_junk, weights=counts, prior="horseshoe")
    repeated = sz.fit(X.iloc[rows], y.iloc[rows], prior="horseshoe")
    assert_same_posterior(weighted.summary(), repeated.summary())


def test_tempering_is_recorded(regression, gibbs_fit):
    fit = sz.fit(*regression, prior="horseshoe", likelihood_weight=4)
    assert fit.summary()["sd"]["dose"] == pytest.approx(
        gibbs_fit.summary()["sd"]["dose"] / 2, rel=0.1
    )
    assert "weight 4" in fit.diagnostics.problems[0]


def test_a_constant_column_is_set_aside(regression, gibbs_fit, caplog):
    X, y = regression
    fit = sz.fit(X.assign(batch=0.1), y, prior="horseshoe")
    assert "Set aside as constant: 'batch'" in caplog.text
    assert "Chose the normal likelihood" in fit.notices[0]
    assert "Chose the gibbs method" in fit.notices[-1]
    pd.testing.assert_frame_equal(fit.summary(), gibbs_fit.summary())
    pd.testing.assert_frame_equal(fit.predict(X), gibbs_fit.predict(X))


def test_pure_noise_gives_intercept_only_intervals(regression):
    X, y = regression[0], np.random.default_rng(3).normal(5, 2, size=120)
    fit = sz.fit(X, y, prior="horseshoe")
    assert fit.diagnostics.trusted
    predicted = fit.predict(X)
    np.testing.assert_allclose(predicted["upper"] - predicted["lower"], 3.29 * y.std(), rtol=0.1)


@pytest.mark.slow
def test_without_usable_columns_the_intercept_is_the_mean(regression):
    y = regression[1]
    fit = sz.fit(np.ones((120, 1)), y, method="vadam")
    assert fit.summary()["mean"]["intercept"] == pytest.approx(y.mean(), abs=0.05)
    assert fit.predict([[1.0]])["mean"][0] == pytest.approx(y.mean(), abs=0.05)


def test_an_unshrunk_column_is_unbiased(regression):
    X, y = regression
    fit = sz.fit(X, y, prior="normal(scale=0.001)", unshrunk="age")
    summary, slope = fit.summary(), np.polyfit(X["age"], y, 1)[0]
    assert abs(summary["mean"]["age"] - slope) < 0.1 * summary["sd"]["age"]
    assert abs(summary["mean"]["dose"]) < 0.01


def test_a_users_column_keeps_its_name(regression):
    X, y = regression
    fit = sz.fit(X.rename(columns={"dose": "noise", "age": "intercept"}), y, prior="horseshoe")
    summary = fit.summary()
    assert list(summary.index) == ["noise", "intercept", "site", "hour", "(intercept)", "(noise)"]
    np.testing.assert_allclose(summary["mean"][["noise", "(noise)"]], [3, 1], atol=0.25)


def test_defaults_are_stored_resolved(regression, gibbs_fit):
    assert gibbs_fit.prior == "horseshoe(per='weight', expected_nonzero=2.0)"
    noise_scale = float(gibbs_fit.likelihood.removeprefix("normal(noise_scale=")[:-1])
    assert noise_scale == pytest.approx(regression[1].std(ddof=0))
    assert gibbs_fit.num_parameters == 5


def test_progress_goes_to_standard_error(regression, capsys):
    sz.fit(*regression, prior="horseshoe", progress=True)
    output = capsys.readouterr()
    assert "sampling" in output.err
    assert output.out == ""


def test_the_callers_jax_is_left_as_it_was(gibbs_fit):
    assert jnp.ones(1).dtype == jnp.float32
    assert jax.config.jax_default_matmul_precision is None
    assert gibbs_fit.summary()["mean"].dtype == np.float64


@pytest.mark.slow
def test_fitting_needs_no_arviz():
    program = """
import sys
sys.modules.update(dict.fromkeys(["arviz", "arviz_base", "arviz_stats", "xarray", "matplotlib"]))
import shrinkzoo as sz
fit = sz.fit([[1.0], [2.0], [4.0]], [1.0, 2.5, 3.0], prior="normal(scale=1)", method="svi")
print(fit.diagnostics.converged, len(fit.summary()), len(fit.predict([[3.0]])))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "True 3 1\n", result.stderr


@pytest.mark.slow
def test_arviz_may_be_imported_first():
    program = """
import arviz, numpyro.distributions, shrinkzoo.models
numpyro.factor("factor", 0.0)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("shape", "choices", "method"),
    [
        ((20, 3), {"likelihood": "normal"}, "gibbs"),
        ((20, 3), {"likelihood": "normal(noise=1)", "prior": "flat"}, "exact"),
        ((20, 3), {"likelihood": "poisson"}, "nuts"),
        ((20, 3), {}, "gibbs"),
        ((20, 3), {"prior": "r2d2"}, "nuts"),
        ((20, 900), {"prior": "r2d2"}, "gibbs"),
        ((20, 3), {"model": "mlp"}, "vadam"),
    ],
)
def test_auto_says_what_it_picked(shape, choices, method):
    problem = pose(np.random.default_rng(0).normal(size=shape), np.arange(20) % 2, **choices)
    job = Job.check(problem, "auto", 0, None)
    assert job.method.name == method
    assert job.problem.setup.notices[-1].startswith(f"Chose the {method} method, as ")
