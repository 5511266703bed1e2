"""The summary's options, and the draws behind it and behind predictions."""

from dataclasses import replace
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax

import shrinkzoo as sz
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.workflow.fit import Fit, result_of
from tests.marks import slow
from tests.problems import sparse_regression

pytestmark = pytest.mark.brief

DETAILS = ["median", "p_direction", "ess_tail", "mcse"]
ROWS = pd.DataFrame({"dose": [-1.0, 0.5, 2.0], "age": [40.0, 50.0, 60.0], "hour": [0.9, 1.0, 1.1]})


def saved(name):
    return sz.load(Path(__file__).parents[1] / f"release/saved/{name}.nc")


def with_draws(fit, **draws):
    result = result_of(fit)
    return Fit(replace(result, draws=result.draws | draws, mixing=None))


@pytest.mark.parametrize("name", ["v2-nuts-bernoulli", "v2-exact-offset"])
def test_details_are_arviz_figures_and_leave_the_rest_alone(name):
    fit = saved(name)
    plain = fit.summary()
    table = fit.summary(detail=True)
    assert list(table) == [*plain, *DETAILS]
    assert table[list(plain)].equals(plain)
    draws = fit.draws()
    by_chain = {name: values.unstack("draw").to_numpy() for name, values in draws.items()}
    tree = az.from_dict({"posterior": by_chain})
    tails = az.ess(tree, method="tail", prob=(0.05, 0.95)).to_dataset().to_dataarray()
    np.testing.assert_allclose(table["median"], draws.median())
    np.testing.assert_allclose(table["p_direction"], ((draws * draws.median()) > 0).mean())
    np.testing.assert_allclose(table["mcse"], az.mcse(tree).to_dataset().to_dataarray(), rtol=0.02)
    np.testing.assert_allclose(table["ess_tail"], tails, rtol=0.02)


def test_the_monte_carlo_error_follows_the_autocorrelation():
    series = np.random.default_rng(0).normal(size=(2, 20_000))
    for step in range(1, series.shape[1]):
        series[:, step] += 0.8 * series[:, step - 1]
    fit = with_draws(saved("v2-nuts-bernoulli"), weight=series[..., None], intercept=series)
    exact = 1 / (1 - 0.8) / np.sqrt(series.size)
    np.testing.assert_allclose(fit.summary(detail=True)["mcse"], exact, rtol=0.1)


def test_details_with_no_meaning_are_missing():
    assert saved("v2-map-lasso").summary(detail=True)[DETAILS].isna().all(axis=None)
    table = saved("v6-gibbs-terms").summary(detail=True)
    assert list(table["p_direction"].dropna().index) == ["dose", "age", "intercept"]


def test_a_ratio_has_the_lognormal_law():
    normal = 0.3 + 0.5 * stats.norm.ppf((np.arange(40_000) + 0.5) / 40_000)
    draws = np.random.default_rng(0).permutation(normal).reshape(2, -1)
    fit = with_draws(saved("v2-nuts-bernoulli"), weight=draws[..., None], intercept=draws)
    law = stats.lognorm(0.5, scale=np.exp(0.3))
    exact = [law.mean(), law.std(), *law.ppf([0.1, 0.9, 0.5]), law.sf(1)]
    table = fit.summary(0.8, detail=True, exponentiate=True)
    found = table[["mean", "sd", "lower", "upper", "median", "p_direction"]]
    np.testing.assert_allclose(found, [exact, exact], rtol=1e-3)
    np.testing.assert_allclose(table["mcse"], law.std() / 200, rtol=0.03)


@pytest.mark.parametrize("name", ["v5-gibbs-counts", "v6-gibbs-ordinal", "v6-gibbs-cox"])
def test_only_coefficients_become_ratios(name):
    fit = saved(name)
    draws = fit.draws()
    ratios = draws.columns.intersection(["dose", "age", "hour", "intercept"])
    table = fit.summary(exponentiate=True)
    np.testing.assert_allclose(table.loc[ratios, "mean"], np.exp(draws[ratios]).mean())
    assert len(ratios) < len(table)
    assert table.drop(ratios).equals(fit.summary().drop(ratios))


def test_an_intercept_beyond_any_float_is_infinite():
    fit = saved("v2-nuts-bernoulli")
    far = with_draws(fit, intercept=result_of(fit).draws["intercept"] + 2000)
    row = far.summary(detail=True, exponentiate=True).loc["intercept"]
    assert np.isposinf(row[["mean", "lower", "upper", "median"]]).all()


@pytest.mark.parametrize("is_sparse", [True, False])
def test_packed_draws_give_the_same_and_keep_their_inclusion(is_sparse, monkeypatch):
    result = result_of(saved("v5-gibbs-counts"))
    setup = replace(result.setup, prior=replace(result.setup.prior, point_mass=True))
    rng = np.random.default_rng(0)
    weight = rng.integers(-8, 8, (2, 20, 3)) / 64 * (rng.random((2, 20, 3)) < [1, 0.5, 0])
    dense = with_draws(Fit(replace(result, setup=setup)), weight=weight)
    packed = with_draws(dense, weight=PackedDraws.of(weight, 2, is_sparse))
    assert packed.draws().equals(dense.draws())

    monkeypatch.setattr(PackedDraws, "__array__", None)
    options = {"detail": True, "exponentiate": True, "per_sd": True}
    table = packed.summary(**options)
    pd.testing.assert_frame_equal(table, dense.summary(**options))
    np.testing.assert_array_equal(table["inclusion"][:3], (weight != 0).mean((0, 1)))
    never = table.iloc[2][["mean", "sd", "lower", "upper", "median", "p_direction"]]
    assert list(never) == [1, 0, 1, 1, 1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("model", ["linear", "linear(intercept=False)"])
def test_a_coefficient_per_sd_takes_the_weighted_sd(model, standardize):
    X, y = sparse_regression()
    weights = np.resize([0.0, 1.0, 3.0], len(y))
    choices = {"prior": "normal(scale=1)", "likelihood": "normal(noise=1)"}
    fit = sz.fit(X, y, weights=weights, model=model, standardize=standardize, **choices)
    sds = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    plain = fit.summary()
    table = fit.summary(per_sd=True)
    pd.testing.assert_frame_equal(table[:4], plain[:4].mul(sds, axis=0))
    assert table[4:].equals(plain[4:])


def test_per_sd_comes_before_the_exponential_and_leaves_sds_alone():
    fit = saved("v2-nuts-bernoulli")  # which is not standardized
    sd = result_of(fit).rows.inputs.to_dense().std()
    found = fit.summary(exponentiate=True, per_sd=True)["mean"]
    np.testing.assert_allclose(found, np.exp(fit.draws() * [sd, 1]).mean())
    terms = saved("v6-gibbs-terms")
    slopes = ["dose", "age"]
    assert terms.summary(per_sd=True).drop(slopes).equals(terms.summary().drop(slopes))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("v2-exact-offset", {"exponentiate": True}, "Under normal they are differences"),
        ("v5-gibbs-softmax", {"exponentiate": True}, "cannot serve a softmax"),
        ("v2-mlp-nuts", {"detail": True, "per_sd": True}, "leave out detail and per_sd"),
        ("v2-exact-offset", {"detail": "no"}, "detail must be True or False"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(name, options, message):
    with pytest.raises(sz.InputError, match=message):
        saved(name).summary(**options)


@pytest.mark.parametrize(
    "name", ["v6-gibbs-terms", "v5-gibbs-softmax", "v6-gibbs-ordinal", "v2-map-lasso"]
)
def test_the_draws_are_a_copy_of_those_behind_the_summary(name):
    fit = saved(name)
    draws = fit.draws()
    summary = fit.summary()
    assert draws.index.names == ["chain", "draw"]
    assert draws.index.levshape == result_of(fit).shape
    pd.testing.assert_series_equal(draws.mean(), summary["mean"], check_names=False)
    draws.iloc[:] = 0.0
    assert fit.summary().equals(summary)


def test_draws_are_refused_for_a_network_or_without_room(monkeypatch):
    with pytest.raises(sz.InputError, match=r"predict_draws.*to_arviz"):
        saved("v2-mlp-nuts").draws()
    fit = saved("v2-exact-offset")
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "0.0001")
    with pytest.raises(sz.InputError, match="4,000 draws of 3 coefficients would need"):
        fit.draws()


def predictors(fit, rows):
    """On axes (draw, row, class)."""
    result = result_of(fit)
    inputs = rows[result.setup.features.names].to_numpy()
    count = np.prod(result.shape)
    weight = result.draws["weight"].reshape(count, inputs.shape[1], -1)
    return inputs @ weight + result.draws["intercept"].reshape(count, 1, -1)


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("v2-nuts-bernoulli", lambda x: expit(x[..., 0])),
        ("v5-gibbs-softmax", lambda x: softmax(x, axis=-1)),
        slow("v5-nuts-sparse", lambda x: x[..., 0]),
        slow("v6-gibbs-censored", lambda x: np.exp(x[..., 0])),
    ],
)
def test_draws_of_the_regression_function_use_each_posterior_draw_once(name, link):
    fit = saved(name)
    exact = link(predictors(fit, ROWS))
    found = fit.predict_draws(ROWS, draws=len(exact), kind="mean")
    assert found.shape == exact.shape
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(exact, axis=0), rtol=1e-9)


@pytest.mark.slow
def test_a_seed_gives_both_kinds_the_same_draws_and_new_levels():
    fit = saved("v6-gibbs-terms")
    quiet = with_draws(fit, noise=np.full(result_of(fit).shape, 1e-9))
    rows = ROWS.assign(ward=["new", "new", "newer"], site="new")
    means = quiet.predict_draws(rows, draws=70, seed=3, kind="mean")
    np.testing.assert_allclose(means, quiet.predict_draws(rows, draws=70, seed=3), atol=1e-7)
    with pytest.raises(sz.InputError, match="kind"):
        fit.predict_draws(rows, kind="median")
