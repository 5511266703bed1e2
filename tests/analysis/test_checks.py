"""k-hat, LOO and the tree, against ArviZ and against exact answers."""

from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

import shrinkzoo as sz
from shrinkzoo.analysis.comparison import loo
from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.inference.optim.diagnostics import pareto_k
from shrinkzoo.workflow.fit import result_of
from tests.marks import slow
from tests.problems import CONJUGATE, correlated


@pytest.mark.parametrize("k", [0.1, 0.5, 0.9, 3.0])
def test_k_hat_finds_a_known_tail(k):
    log_ratios = np.log(stats.genpareto(k).rvs(400_000, random_state=0))
    assert pareto_k(log_ratios) == pytest.approx(k, abs=0.1 * (1 + k))
    assert pareto_k(log_ratios) == pytest.approx(array_stats.psislw(-log_ratios)[1], abs=0.03)


def test_degenerate_ratios_are_bad_and_constant_ones_are_good():
    assert pareto_k(np.r_[np.zeros(999), 1e4]) == np.inf
    assert pareto_k(np.r_[np.zeros(999), np.nan]) == np.inf
    assert pareto_k(np.r_[np.zeros(999), 1.0]) == np.inf
    assert pareto_k(np.zeros(1000)) == 0


def test_k_hat_is_the_same_for_widely_spread_ratios_in_float32():
    log_ratios = 70 * np.random.default_rng(0).normal(size=1000).astype(np.float32)
    assert 1 < pareto_k(log_ratios) == pareto_k(log_ratios.astype(float)) < np.inf


def test_the_tree_works_with_arviz(nuts_fit):
    tree = nuts_fit.to_arviz()
    assert set(tree.posterior.data_vars) == {"weight", "local_scale", "intercept", "noise", "scale"}
    assert tree.posterior["local_scale"].dims == ("chain", "draw", "feature")
    theirs = az.summary(tree, var_names=["weight", "intercept", "noise"], round_to="none")
    ours = nuts_fit.summary()
    np.testing.assert_allclose(ours[["mean", "r_hat"]], theirs[["mean", "r_hat"]], rtol=1e-6)
    row = sz.compare({"fit": nuts_fit}).table.loc["fit"]
    expected = az.loo(tree, reff=1.0, pointwise=True)
    found = [row["elpd"], row["elpd_se"], row["pareto_k"]]
    np.testing.assert_allclose(found, [expected.elpd, expected.se, expected.pareto_k.max()])


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_a_variational_loo_is_corrected_for_the_approximation(vadam_fit):
    tree = vadam_fit.to_arviz()
    ratio = tree.sample_stats["log_ratio"]
    expected = az.loo_approximate_posterior(tree, log_p=ratio, log_q=0 * ratio, pointwise=True)
    np.testing.assert_allclose(loo.leave_one_out(result_of(vadam_fit)).elpd, expected.elpd_i)


@pytest.mark.parametrize("method", [slow("svi"), "vadam"])
def test_ratios_and_loo_match_the_exact_values(method):
    X, y = correlated(200, 6, 0.0)
    fit = sz.fit(X, y, method=method, **CONJUGATE)
    marginal = stats.multivariate_normal(cov=X @ X.T + np.eye(200))
    ratios = fit.to_arviz(pointwise=False).sample_stats["log_ratio"].to_numpy()
    assert np.exp(ratios - marginal.logpdf(y)).mean() == pytest.approx(1, abs=0.03)
    precision = np.linalg.inv(marginal.cov)
    exact = stats.norm(precision @ y / np.diag(precision), np.diag(precision) ** -0.5).logpdf(0)
    assert loo.leave_one_out(result_of(fit)).total == pytest.approx(exact.sum(), abs=0.3)


def test_long_tables_are_scored_in_blocks_and_smoothed_where_it_matters(nuts_fit, monkeypatch):
    whole = loo.leave_one_out(result_of(nuts_fit))
    monkeypatch.setattr(prediction, "_BLOCK_CELLS", 32 * 4000)
    monkeypatch.setattr(loo, "_ALWAYS_SMOOTHED", 10)
    blocked = loo.leave_one_out(replace(result_of(nuts_fit)))  # a copy, with nothing remembered
    assert np.isnan(blocked.pareto_k).any()
    np.testing.assert_allclose(blocked.elpd, whole.elpd, atol=1e-3)
