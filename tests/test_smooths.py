"""Smooths, and a user's own groups of columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

import shrinkzoo as sz
from shrinkzoo.data.design import smooths
from tests.marks import slow
from tests.problems import pose

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(-2, 2, (300, 3)), columns=["curved", "straight", "idle"])
TRUTH = np.cos(2 * X["curved"]) + 0.5 * X["straight"]
Y = TRUTH + 0.4 * RNG.normal(size=300)
ADDITIVE = "s(curved) + s(straight) + s(idle)"


@pytest.fixture(scope="module")
def fit():
    return sz.fit(X, Y, formula=ADDITIVE)


def test_a_smooth_shrinks_to_a_line_or_to_nothing(fit):
    means = fit.summary()["mean"]
    assert fit.diagnostics.trusted
    assert means["sd(s(curved))"] == pytest.approx(np.cos(2 * X["curved"]).std(), abs=0.05)
    assert means["straight"] == pytest.approx(0.5, abs=0.05)
    assert means[["sd(s(straight))", "idle", "sd(s(idle))"]].abs().max() < 0.04
    table = fit.predict(X, kind="mean")
    assert np.mean((table["lower"] < TRUTH) & (table["upper"] > TRUTH)) > 0.8
    assert np.std(table["mean"] - TRUTH) < 0.08


def test_pruning_keeps_or_drops_a_smooth_whole(fit):
    small = fit.prune()
    kept = small.to_arviz(pointwise=False).posterior["weight"].mean(["chain", "draw"]).to_series()
    np.testing.assert_array_equal(kept == 0, kept.index.str.contains("idle"))


@pytest.mark.parametrize("method", [slow("gibbs(draws=3000)"), slow("nuts(draws=3000)")])
def test_it_gives_the_exact_posterior(method):
    """Given the smooth's half-normal scale all is Gaussian, so one integral is left."""
    known = {"likelihood": "normal(noise=1)", "prior": "normal(scale=1)", "standardize": False}
    x, y = X[:25], 2 * Y[:25].to_numpy()
    fit = sz.fit(x, y, formula="0 + s(curved, k=6)", method=method, **known)
    design = fit.encode(x).to_numpy()
    scales = np.linspace(0.005, 6, 600)
    priors = [design * [1, *[scale**2] * 4] @ design.T for scale in scales]
    evidences = [stats.multivariate_normal.logpdf(y, cov=prior + np.eye(25)) for prior in priors]
    curves = [prior @ np.linalg.solve(prior + np.eye(25), y) for prior in priors]
    expected = softmax(evidences + stats.halfnorm.logpdf(scales)) @ curves
    table = fit.predict(x, kind="mean")
    np.testing.assert_array_less(abs(table["mean"] - expected), 0.06 * table["sd"])


@settings(max_examples=25)
@given(st.integers(0, 2**31), st.integers(3, 25), st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_the_basis_holds_no_line_and_ignores_units(seed, k, unit, origin):
    x = np.random.default_rng(seed).normal(size=60)
    basis, moved = (
        smooths.apply(smooths.learn(values, np.ones(60), k), values)
        for values in (x, unit * (x + origin))
    )
    assert basis.shape == (60, k - 2)
    assert basis.var(0).sum() == pytest.approx(1)
    np.testing.assert_allclose(np.vander(x, 2).T @ basis, 0, atol=1e-7)
    np.testing.assert_allclose(moved @ moved.T, basis @ basis.T, atol=1e-5)


@pytest.mark.parametrize("method", [slow("auto"), slow("nuts"), slow("svi"), slow("vadam")])
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_columns_of_a_group_share_one_scale(method):
    """A weak effect among strong ones is spared, and in a group of idle columns it is shrunk."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.linalg.qr(rng.normal(size=(100, 20)))[0] * 10).add_prefix("x")
    noise = rng.normal(size=100)
    noise -= frame @ (noise @ frame) / 100
    y = frame[["x0", "x2", "x4", "x1", "x6"]] @ [1, -1, 1, 0.15, 0.15] + noise
    groups = {"even": list(frame.columns[0:8:2]), "odd": list(frame.columns[1::2])}
    fit = sz.fit(frame, y, prior="horseshoe", column_groups=groups, method=method)
    assert fit.summary().loc["x6", "mean"] > 0.13
    assert fit.summary().loc["x1", "mean"] < 0.05


def test_a_group_of_columns_counts_as_one_scale():
    target = pose(X, Y, column_groups={"ends": ["curved", "idle"]}).target
    assert (target.shrunk_shapes["weight"], target.scale_shapes["weight"]) == ((3, 1), (2, 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "s(curved, k=2)"}, "k must be at least 3"),
        ({"formula": "s(flag)"}, "three distinct values"),
        ({"formula": "s(text)"}, "text"),
        ({"formula": "s(curved):idle"}, "interact"),
        ({"formula": "s(curved)", "model": "mlp"}, "learns curves by itself"),
        ({"column_groups": {"a": ["curve"]}}, "curve.*curved"),
        ({"column_groups": {"a": "curved"}}, "must list columns"),
        ({"column_groups": {"a": ["idle"], "b": ["idle"]}}, "only one scale"),
        ({"column_groups": {"a": ["idle"]}, "unshrunk": "idle"}, "no scale to share"),
    ],
)
def test_bad_input_is_refused(options, message):
    frame = X.assign(flag=1.0 * (X["idle"] > 0), text=np.resize(list("abcd"), 300))
    with pytest.raises(sz.InputError, match=message):
        sz.fit(frame, Y, **options)
