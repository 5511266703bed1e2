"""Expectation propagation against exact answers, and against long runs of the samplers."""

import numpy as np
import numpyro
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import shrinkzoo as sz
from benchmarks.approximations import simulate
from shrinkzoo.inference import Ep, auto
from shrinkzoo.inference.approx.ep import passes
from shrinkzoo.inference.approx.ep.gaussian import Normals, RowSites, Tall, Wide
from shrinkzoo.models.priors import GlobalLocalPrior
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.workflow.job import Job
from tests.devices import Case
from tests.marks import slow
from tests.problems import (
    CONJUGATE,
    conjugate_posterior,
    correlated,
    exact_inclusion,
    pose,
    twin_columns,
)


def assert_near(found, expected, error=0.1):
    assert list(found.index) == list(expected.index)
    assert (abs(found["mean"] - expected["mean"]) < error * expected["sd"]).all()
    np.testing.assert_allclose(found["sd"], expected["sd"], rtol=error)


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_both_forms_give_the_marginals_of_the_gaussian(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(6, 5))
    rows = RowSites(rng.random(5) * [0, 1, 1, 1, 9], rng.normal(size=5), rng.random((5, 1)), 0, 0)
    sites = Normals(rng.normal(size=6), 10 ** rng.uniform(-9, 3, 6))
    covariance = np.linalg.inv(columns * rows.precision @ columns.T + np.diag(1 / sites.variance))
    mean = covariance @ (columns @ rows.pull + sites.mean / sites.variance)
    with computing_on():
        for form in (Tall.of(columns, rows), Wide.of(columns, rows)):
            found = form.marginals(sites)
            np.testing.assert_allclose(sites.mean + found.shift, mean, atol=1e-6)
            np.testing.assert_allclose(found.variance, covariance.diagonal(), rtol=1e-6)
            np.testing.assert_allclose(
                found.response, covariance @ columns @ rows.coupling, atol=1e-6
            )
            expected = np.diagonal(columns.T @ covariance @ columns)
            np.testing.assert_allclose(form.row_variances(columns, found), expected, atol=1e-6)


@pytest.mark.parametrize("rows", [60, slow(12)])
def test_a_gaussian_posterior_is_exact(rows):
    X, y = correlated(rows, 30, 0.9)
    fit = sz.fit(X, y, method="ep", **CONJUGATE)
    means, sds, _ = conjugate_posterior(X, y)
    assert_near(fit.summary(), pd.DataFrame({"mean": means, "sd": sds}, fit.summary().index), 0.06)
    assert fit.diagnostics.ess == pytest.approx(4096, abs=1)


def test_collinear_predictors_share_an_effect_and_their_draws_cancel():
    X, y = twin_columns()
    choices = CONJUGATE | {"prior": "spike-and-slab(scale=1, inclusion=0.3)"}
    fit = sz.fit(X, y, method="ep", **choices)
    np.testing.assert_allclose(fit.summary()["inclusion"], exact_inclusion(X, y, 0.3), atol=0.04)
    draws = fit.draws()
    assert (draws["x0"] + draws["x1"]).std() < 0.2 < draws["x0"].std() / 3


@pytest.mark.slow
def test_a_skewed_logistic_posterior_is_that_of_quadrature():
    x = np.linspace(-2, 2, 12)
    y = (x > 0) ^ (np.arange(12) == 6) ^ (np.arange(12) == 5)
    grid = np.linspace(-10, 25, 4001)
    weights = softmax(np.log(expit(np.outer(grid, x * (2 * y - 1)))).sum(1) - abs(grid) / 2)
    mean = weights @ grid
    exact = pd.DataFrame({"mean": mean, "sd": np.sqrt(weights @ (grid - mean) ** 2)}, ["x0"])
    choices = CONJUGATE | {"likelihood": "bernoulli", "prior": "laplace(scale=2)"}
    assert_near(sz.fit(x, y, method="ep", **choices).summary(), exact)


@pytest.mark.parametrize(
    "prior", ["horseshoe", *map(slow, ["spike-and-slab", "laplace", "student-t", "ard", None])]
)
def test_it_agrees_with_the_reference_on_diabetes(prior):
    frame = sz.read_table("diabetes")
    choices = {"gibbs": {"method": "gibbs"}, "ep": {"method": "ep"}}
    fits = sz.fit_each(frame.drop(columns="y"), frame["y"], choices, prior=prior)
    assert list(sz.compare(fits).table["verdict"]) == ["reference", "agrees"]
    assert fits["ep"].diagnostics.trusted


class Centred(GlobalLocalPrior):
    """A horseshoe whose local scales have a law that depends on the global one."""

    def local_scale(self, shared):
        law = numpyro.distributions.HalfCauchy(shared["scale"])
        return numpyro.sample("sd", law) / shared["scale"]


@pytest.mark.slow
def test_a_prior_of_ones_own_is_served(regression):
    expected = sz.fit(*regression, prior="horseshoe(global_scale=1)", method="gibbs(draws=4000)")
    assert_near(sz.fit(*regression, prior=Centred(), method="ep").summary(), expected.summary())


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        *(
            Case("linear", "ep", "laplace", x)
            for x in ("student-t", "binomial", "negative-binomial", "ordinal", "cox", "weibull")
        ),
        *(Case("linear", "ep", "laplace", x) for x in ("poisson", "gamma", "lognormal")),
        *(
            Case("linear", "ep", x, "normal")
            for x in ("r2d2", "horseshoe-plus", "dirichlet-laplace", "normal-gamma", "ridge")
        ),
        Case("linear", "ep", "horseshoe", "normal", "x0 + (1 + x0 | g)"),
        Case("linear", "ep", "laplace", "poisson", ". + (1 | g)"),
        Case("linear", "ep", "laplace", "normal", "x0 + s(x1)"),
        Case("linear", "ep", "laplace(per=unit)", "normal", "x0 + C(g)"),
        Case("linear", "ep", "laplace", "normal", storage="wide"),
    ],
    ids=str,
)
def test_it_has_the_posterior_of_a_sampler(case):
    arguments = case.arguments()
    fit = sz.fit(**arguments)
    assert fit.diagnostics.trusted
    assert_near(fit.summary(), sz.fit(**arguments | {"method": "auto"}).summary(), error=0.25)


def test_it_says_when_it_has_not_converged(regression):
    with pytest.warns(sz.ConvergenceWarning, match="still moving"):
        fit = sz.fit(*regression, prior="horseshoe", method="ep(passes=1)")
    assert not fit.diagnostics.trusted


@pytest.mark.slow
def test_importance_sampling_mends_sites_that_keep_moving():
    arguments = simulate("strong", 644).arguments
    fit = sz.fit(**arguments, method="ep")
    assert fit.diagnostics.trusted
    assert any("still moving" in notice for notice in fit.notices)
    assert_near(fit.summary(), sz.fit(**arguments, method="gibbs(draws=4000)").summary(), 0.25)


@pytest.mark.slow
def test_rarely_included_coefficients_get_enough_draws():
    X = np.linalg.qr(np.random.default_rng(0).normal(size=(200, 40)))[0]
    y = np.random.default_rng(1).normal(size=200)
    fit = sz.fit(
        X,
        y,
        model="linear(intercept=False)",
        likelihood="normal(noise=1)",
        prior="spike-and-slab(scale=3, inclusion=0.02)",
        method="ep",
        standardize=False,
    )
    means = 0.9 * X.T @ y  # in the slab, where the variance is 0.9
    inclusion = expit(np.log(0.02 / 0.98 * 0.1**0.5) + means**2 / 0.9 / 2)
    sds = np.sqrt(inclusion * (0.9 + means**2) - (inclusion * means) ** 2)
    np.testing.assert_allclose(fit.summary()["sd"][:40], sds, rtol=0.15)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_it_knows_where_it_fails():
    collinear = sz.fit(**simulate("strong", 621).arguments, method="ep").diagnostics
    assert collinear.discrepancy > 0.15
    assert not collinear.trusted
    arguments = simulate("strong", 622).arguments
    assert "separate the classes" in str(sz.fit(**arguments, method="ep").diagnostics.problems)
    assert sz.fit(**arguments, method="gibbs").diagnostics.trusted


@pytest.mark.slow
def test_very_many_rows_are_weighed_by_their_sites_and_those_are_checked(monkeypatch):
    X, y = correlated(3000, 3, 0.5)
    expected = sz.fit(X, y > 0, method="ep")
    monkeypatch.setattr(passes, "_AFFORDABLE", 0)
    fit = sz.fit(X, y > 0, method="ep")
    assert fit.diagnostics.trusted
    assert_near(fit.summary(), expected.summary())
    rare = np.eye(3000)[:, np.flatnonzero(y < 0)[:12].reshape(4, 3)].sum(2)
    fit = sz.fit(np.hstack([X, rare]), y > 0, prior="normal(scale=1)", method="ep")
    assert "few events" in fit.diagnostics.problems[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "mlp"}, "only the linear model"),
        ({"prior": "flat"}, "proper prior"),
        ({"likelihood": "categorical"}, "one for each class"),
    ],
)
def test_what_it_cannot_serve_is_refused(options, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(correlated(30, 2, 0)[0], np.arange(30) % 3, method="ep", **options)


def test_auto_picks_it_where_a_sampler_is_slow_and_it_has_room(monkeypatch):
    X, y = correlated(20_000, 20, 0)
    problem = pose(X, y > 0)

    def chosen():
        return Job.check(problem, "auto", 0, None)

    assert chosen().method.name == "gibbs"
    monkeypatch.setattr(auto, "_PATIENCE", 0)
    assert chosen().method == Ep()
    assert "gibbs would take about" in chosen().problem.setup.notices[-1]
    monkeypatch.setattr(Ep, "memory", lambda *_: np.inf)
    assert chosen().method.name == "gibbs"


@pytest.mark.slow
def test_the_report_offers_it_beside_a_fit_that_disagrees(tmp_path):
    X, y = correlated(60, 3, 0.9)
    fits = {x: sz.fit(X, y, method=x, **CONJUGATE) for x in ("exact", "vadam", "ep")}

    def page(*labels):
        sz.compare({x: fits[x] for x in labels}).save_report(tmp_path / labels[-1])
        return (tmp_path / labels[-1] / "report.html").read_text(encoding="utf-8")

    assert "try the ep method" in page("exact", "vadam")
    assert "The approximation ep agrees with it" in page("exact", "vadam", "ep")


@pytest.mark.slow
def test_separated_classes_are_not_trusted_however_many_the_rows():
    X, _ = correlated(120, 5, 0.0)
    problems = sz.fit(X, X[:, 0] > 0, method="ep").diagnostics.problems
    assert any("separate the classes" in problem for problem in problems)


@pytest.mark.slow
def test_a_mode_that_tiny_units_hide_is_noticed():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(120, 1))
    options = {"prior": "regularized-horseshoe(scale=1)", "likelihood": "normal(noise=1)"}
    y = 0.95 * x[:, 0] + rng.normal(size=120)  # nearly all the posterior mass is far from zero
    with pytest.warns(sz.ConvergenceWarning, match="missed that mode"):
        fit = sz.fit(x / 1000, y, method="ep", standardize=False, **options)
    assert not fit.diagnostics.trusted
