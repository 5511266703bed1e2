"""gibbs against the NumPyro model that defines it, and its parts against plain linear algebra."""

from dataclasses import dataclass
from itertools import product

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

import shrinkzoo as sz
from shrinkzoo.inference.gaussian.linalg import Tall, Wide
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.scan import Menu, scan
from shrinkzoo.models.likelihoods.law import Augmented
from shrinkzoo.models.priors.horseshoe import Horseshoe
from shrinkzoo.runtime.devices import computing_on
from tests.calibration import CASES, QUICK, STUDIES, calibrate
from tests.marks import slow
from tests.problems import CONJUGATE, correlated, easy_problem, sparse_regression


@jax.jit
def _both_ways(X, y, variances, noise, menu):
    rows = Augmented(np.ones(len(y)), y)
    forms = Wide.of(X.T, rows), Tall.of(X.T, rows, np.ones(len(variances)))
    choices = [scan(form, variances, noise, menu, False) for form in forms]
    return [form.evidence(form.kernel(variances), variances, noise) for form in forms], choices


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.floats(0.1, 3))
def test_both_forms_in_jax_make_the_choices_that_the_evidence_calls_for(seed, noise):
    (X, y), rng = correlated(12, 21, 0.5, seed), np.random.default_rng(seed)
    candidates = np.column_stack([np.zeros(20), rng.lognormal(size=20)])
    menu = Menu(candidates, rng.normal(size=(20, 2)), rng.integers(0, 2, 20), rng.random(20))
    variances = np.append(candidates[np.arange(20), menu.current], 9.0)

    def evidence(variances):
        return stats.multivariate_normal(cov=X * variances @ X.T + noise**2 * np.eye(12)).logpdf(y)

    with computing_on():
        evidences, choices = jax.device_get(_both_ways(X, y, variances, noise, menu))
    np.testing.assert_allclose(evidences, evidence(variances) + 6 * np.log(2 * np.pi * noise**2))
    for index in range(20):
        off, on = (
            evidence(np.where(np.arange(21) == index, d, variances)) for d in candidates[index]
        )
        odds = on - off + np.diff(menu.log_prior[index])[0]
        choice = int(stats.logistic.cdf(-odds) <= menu.uniform[index])
        variances[index] = candidates[index, choice]
        assert [found[index] for found in choices] == [choice] * 2


@pytest.mark.parametrize("case", [x if x in QUICK else slow(x) for x in CASES], ids=str)
def test_ranks_of_simulated_truths_are_uniform(case):
    """With Bonferroni's correction, at 5% for all cases and quantities."""
    found = calibrate(
        *case, runs=100 if case in QUICK else 300, method="gibbs(chains=1, warmup=60, draws=90)"
    )
    assert min(found.values()) > 0.05 / len(CASES) / len(found)


@pytest.mark.slow
@pytest.mark.parametrize("case", STUDIES, ids=str)
def test_so_are_they_with_group_level_terms_smooths_and_censoring(case):
    found = calibrate(*case, runs=100, method="gibbs(chains=1, warmup=100, draws=100)")
    assert min(found.values()) > 0.05 / len(STUDIES) / len(found)


def test_it_agrees_with_nuts_which_stays_the_reference(gibbs_fit, nuts_fit):
    table = sz.compare({"gibbs": gibbs_fit, "nuts": nuts_fit}).table
    assert list(table["verdict"]) == ["agrees", "reference"]
    assert table.loc["gibbs", "mean_error"] < 0.1
    ours, theirs = (fit.to_arviz(pointwise=False).posterior for fit in (gibbs_fit, nuts_fit))
    for name in ("scale", "local_scale"):
        quartiles = (x[name].quantile([0.25, 0.75], ("chain", "draw")) for x in (ours, theirs))
        np.testing.assert_allclose(*quartiles, rtol=0.2)


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.slow
def test_a_softmax_with_weights_and_an_unshrunk_column_agrees_with_nuts():
    choices = {"prior": "horseshoe", "unshrunk": "x2", "weights": np.tile([0, 0.4, 2.6], 50)}
    # The shift common to all classes has a second mode of 5% mass, which nuts seldom visits.
    methods = "gibbs(draws=10000)", "nuts(chains=2, draws=20000)"
    ours, theirs = (
        sz.fit(*easy_problem("categorical"), method=x, **choices).summary() for x in methods
    )
    assert (abs(ours["mean"] - theirs["mean"]) < 0.2 * theirs["sd"]).all()
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.1)


def test_on_wide_data_the_chain_crosses_between_collinear_predictors():
    X = np.random.default_rng(0).normal(size=(30, 100))
    X[:, 77] = -X[:, 3]
    choices = CONJUGATE | {"prior": "horseshoe(scale=0.0001)"}
    fit = sz.fit(X, 3 * X[:, 3], method="gibbs", **choices)
    weights = fit.to_arviz(pointwise=False).posterior["weight"].to_numpy()
    np.testing.assert_allclose(np.mean(weights[:, :, 3] > 1.5, axis=1), 0.5, atol=0.08)


def test_a_nearly_perfect_fit_keeps_its_precision():
    X = sparse_regression()[0]
    y = X @ [3, -0.2, 0.01, 5] + 1e-7 * np.random.default_rng(1).normal(size=120)
    least, squares = np.linalg.lstsq(X.assign(one=1.0), y)[:2]
    summary = sz.fit(X, y, prior="horseshoe").summary()
    assert (abs(summary["mean"][:5] - least) < 0.2 * summary["sd"][:5]).all()
    assert summary["mean"]["noise"] == pytest.approx(np.sqrt(squares[0] / 115), rel=0.03)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"method": "gibbs", "model": "mlp"}, "only the linear model"),
        ({"method": "gibbs", "likelihood": "poisson"}, "Use nuts"),
        ({"method": "gibbs", "prior": "flat"}, "proper prior"),
        ({"method": "exact"}, "learns its noise, .*scale"),
        ({"method": "cavi", "prior": "spike-and-slab"}, "expected precision"),
        ({"method": "cavi", "likelihood": "student-t"}, "only the normal likelihood"),
    ],
)
def test_what_cannot_work_is_refused(choices, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(np.arange(9), np.arange(9) % 4, **choices)


def test_a_slab_thousands_of_times_the_noise_still_gives_exact_inclusion():
    X = np.random.default_rng(0).normal(size=(6, 8))
    y, scale = X[:, 0] + 0.5 * X[:, 1], 3000.0
    models = np.array(list(product([0, 1], repeat=8)))
    covariances = (X * (scale**2 * x) @ X.T + np.eye(6) for x in models)
    evidence = [
        -(np.linalg.slogdet(x)[1] + 16 * y @ np.linalg.solve(x, y)) / 2 for x in covariances
    ]
    choices = CONJUGATE | {"prior": f"spike-and-slab(inclusion=0.5, scale={scale})"}
    summary = sz.fit(X, 4 * y, method="gibbs", **choices).summary()
    np.testing.assert_allclose(summary["inclusion"], softmax(evidence) @ models, atol=0.05)


def test_a_prior_that_favours_some_columns_is_left_to_nuts():
    @dataclass(frozen=True, kw_only=True)
    class Tapered(Horseshoe):
        def local_scales(self, shapes, shared):
            scales = super().local_scales(shapes, shared)["weight"]
            return {"weight": scales / (1 + np.arange(len(scales)))[:, None]}

    with pytest.raises(sz.InputError, match="does not treat all columns alike"):
        sz.fit(*sparse_regression(), prior=Tapered(), method="gibbs")
