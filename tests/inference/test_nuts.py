import arviz as az
import jax
import numpy as np
import pytest

import shrinkzoo as sz
from shrinkzoo.inference.engine import loop
from shrinkzoo.inference.engine.mixing import measure_mixing
from shrinkzoo.inference.mcmc import nuts, sampler
from tests.problems import CONJUGATE, conjugate_posterior, correlated

X, y = correlated(200, 6, 0.9)


def test_mixing_is_as_arviz_measures_it():
    rng = np.random.default_rng(0)
    draws = rng.standard_t(2, size=(4, 1001, 3))
    draws[:, :, 1] = np.apply_along_axis(np.convolve, 1, draws[:, :, 1], np.ones(9), "same")
    draws[0, :, 2] *= 3
    draws[:, ::3, 0] = 0  # ties, as under a point mass
    tree, mixing = az.from_dict({"posterior": {"x": draws}}), measure_mixing(draws)
    np.testing.assert_allclose(mixing.r_hat, az.rhat(tree)["x"], atol=1e-6)
    np.testing.assert_allclose(mixing.ess, az.ess(tree)["x"], rtol=0.03)
    assert not mixing.good


def test_chains_run_in_threads_when_jax_is_already_in_use():
    jax.numpy.ones(2).block_until_ready()
    checks = sz.fit(X, y, method="nuts", device="cpu", **CONJUGATE).diagnostics
    assert (checks.chains, checks.chain_method, checks.draws) == (4, "threads", 4000)


def test_vectorized_chains_find_the_same_posterior(monkeypatch):
    monkeypatch.setattr(loop, "runs_vectorized", lambda device: True)
    fit, (mean, sd, _) = sz.fit(X, y, method="nuts", **CONJUGATE), conjugate_posterior(X, y)
    assert fit.diagnostics.chain_method == "vectorized"
    assert (abs(fit.summary()["mean"] - mean) < 0.1 * sd).all()


def test_the_defaults_run_on_until_the_chains_have_mixed(monkeypatch):
    monkeypatch.setattr(sampler, "FIRST_DRAWS", 10)
    checks = sz.fit(X, y, method="nuts", **CONJUGATE).diagnostics
    assert checks.converged
    assert 40 < checks.draws < 4000


def test_a_spent_budget_says_so_and_thins_the_same_chains(monkeypatch):
    monkeypatch.setattr(nuts.Nuts, "max_draws", 40)
    for name, value in {"FIRST_DRAWS": 10, "_MAX_KEPT": 1}.items():
        monkeypatch.setattr(sampler, name, value)
    with pytest.warns(sz.ConvergenceWarning, match=r"effective sample size.*nuts\(draws="):
        thinned, whole = (sz.fit(X, y, method=m, **CONJUGATE) for m in ("nuts", "nuts(draws=40)"))
    assert not thinned.diagnostics.trusted
    assert thinned.diagnostics.draws == 160
    kept, every = (fit.to_arviz(pointwise=False).posterior["weight"] for fit in (thinned, whole))
    np.testing.assert_array_equal(kept, every[:, ::4])


def test_divergences_restart_the_run_or_are_reported(monkeypatch):
    with pytest.warns(sz.ConvergenceWarning, match="draws diverged"):
        careless = sz.fit(X, y, method="nuts(target_accept=0.01, draws=200)", **CONJUGATE)
    assert careless.diagnostics.divergences >= 8
    monkeypatch.setattr(nuts, "TARGET_ACCEPTS", (0.01, 0.9))
    assert sz.fit(X, y, method="nuts", **CONJUGATE).diagnostics.divergences == 0


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.slow
def test_wide_data_under_the_horseshoe_are_sampled_cleanly_or_not_trusted():
    wide = np.random.default_rng(0).normal(size=(50, 500))
    y = wide[:, :3] @ [3, -2, 2] + np.random.default_rng(1).normal(size=50)
    checks = sz.fit(wide, y, prior="horseshoe", method="nuts").diagnostics
    assert checks.divergences < 0.01 * checks.draws
    assert checks.trusted == (checks.r_hat <= 1.01 and checks.ess >= 400)


@pytest.mark.slow
def test_one_irrelevant_column_under_the_horseshoe_samples_cleanly():
    rng = np.random.default_rng(0)
    checks = sz.fit(
        rng.normal(size=(100, 1)), rng.normal(size=100), prior="horseshoe", method="nuts"
    ).diagnostics
    assert checks.trusted
    assert checks.divergences < 0.01 * checks.draws
