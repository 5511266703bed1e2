import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import shrinkzoo as sz
from shrinkzoo.analysis.predict import long_tables
from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.models.likelihoods.low_rank import LowRank
from shrinkzoo.models.likelihoods.quantiles import sample_quantiles
from tests.marks import slow
from tests.problems import easy_problem, sparse_regression

X, y = sparse_regression(seed=1)


@pytest.fixture(scope="module")
def mixture(nuts_fit):
    """The predictive distribution, worked out from the draws in the user's units."""
    draws = (
        nuts_fit.to_arviz(pointwise=False).posterior.to_dataset().stack(sample=["chain", "draw"])
    )
    means = X.to_numpy() @ draws["weight"].to_numpy() + draws["intercept"].to_numpy()
    return stats.norm(means, draws["noise"].to_numpy())


def test_predict_describes_the_mixture(nuts_fit, mixture):
    table = nuts_fit.predict(X, prob=0.8)
    np.testing.assert_allclose(table["mean"], mixture.mean().mean(1))
    np.testing.assert_allclose(table["sd"] ** 2, mixture.mean().var(1) + mixture.var().mean(1))
    for end, level in (("lower", 0.1), ("upper", 0.9)):
        np.testing.assert_allclose(mixture.cdf(table[[end]].to_numpy()).mean(1), level, atol=1e-6)


def test_the_mean_leaves_out_the_noise(nuts_fit, mixture):
    table = nuts_fit.predict(X, kind="mean")
    np.testing.assert_allclose(table["upper"], np.quantile(mixture.mean(), 0.95, axis=1))
    np.testing.assert_allclose(table["sd"], mixture.mean().std(1))


def test_log_density_is_in_the_units_of_y(nuts_fit, mixture):
    exact = np.log(mixture.pdf(y.to_numpy()[:, None]).mean(1))
    np.testing.assert_allclose(nuts_fit.log_density(X, y), exact)


def test_draws_follow_the_mixture(nuts_fit):
    draws, table = nuts_fit.predict_draws(X, draws=5000), nuts_fit.predict(X)
    assert draws.shape == (5000, 120)
    np.testing.assert_allclose(draws.mean(0), table["mean"], atol=0.07)
    np.testing.assert_allclose(draws.std(0), table["sd"], rtol=0.05)


def test_predictions_follow_their_rows(nuts_fit, monkeypatch):
    table = nuts_fit.predict(X)
    monkeypatch.setattr(prediction, "_BLOCK_CELLS", 16 * 4000)
    shuffled = X.iloc[::-1, ::-1].assign(extra="text")
    pd.testing.assert_frame_equal(nuts_fit.predict(shuffled), table[::-1])
    pd.testing.assert_frame_equal(nuts_fit.predict(X[7:8]), table[7:8])
    noise = nuts_fit.predict_draws(X, draws=4000)
    assert abs(np.corrcoef(noise[:, 0], noise[:, 16])[0, 1]) < 0.1  # blocks share no random numbers


def assert_long_tables_agree(fit, monkeypatch, *given, **options):
    expected = fit.predict(*given, **options)
    monkeypatch.setattr(long_tables, "_LEAST_CELLS", 0)
    monkeypatch.setattr(long_tables, "_BLOCK", 64)
    found = fit.predict(*given, **options)
    assert not found.equals(expected)
    assert ((found - expected).abs().div(expected["sd"], axis=0) < 1e-6).all(axis=None)


@pytest.mark.parametrize("options", [{}, {"kind": "mean"}, slow({"prob": 0.9999})])
def test_long_tables_get_the_same_predictions(nuts_fit, monkeypatch, options):
    far_out = X.mul(np.geomspace(0.1, 1e6, len(X)), axis=0)
    assert_long_tables_agree(nuts_fit, monkeypatch, far_out, **options)


@pytest.mark.slow
def test_long_tables_take_an_offset_and_collinear_predictors(monkeypatch):
    collinear = X.assign(copy=X["dose"])
    choices = {"prior": "normal(scale=100)", "likelihood": "normal(noise=1)"}
    fit = sz.fit(collinear, y + 1e6, offset=X["age"], **choices)
    assert_long_tables_agree(fit, monkeypatch, collinear, offset=X["age"])


@pytest.mark.parametrize("noise_spread", [0.05, slow(0.5), slow(1.5)])
def test_an_interval_in_single_precision_is_accurate_or_withheld(noise_spread):
    rng = np.random.default_rng(0)
    factors = stats.zscore([rng.exponential(size=4000), rng.random(4000) < 0.1], axis=1)
    loadings = rng.normal(size=(64, 2)) * np.geomspace(0.01, 100, 64)[:, None]
    noise = rng.lognormal(0, noise_spread, 4000)
    ends = LowRank(loadings, factors).noisy_interval(noise, 0.9)
    assert np.isfinite(ends[:16]).all() or noise_spread > 1
    law = stats.norm(loadings @ factors, noise)
    margin = 1e-6 * np.sqrt(np.sum(loadings**2, axis=1) + np.mean(noise**2))
    for end, level in zip(ends.T, (0.05, 0.95), strict=True):
        below, above = (law.cdf((end + x)[:, None]).mean(1) for x in (-margin, margin))
        assert (np.isnan(end) | ((below < level) & (level < above))).all()


@pytest.mark.parametrize("draws", [1, 2, 21, 1000])
def test_sample_quantiles_are_numpys(draws):
    values = np.random.default_rng(0).normal(size=(3, draws))
    levels = [1e-9, 0.05, 0.95, 1.0]
    np.testing.assert_allclose(sample_quantiles(values, levels), np.quantile(values, levels, 1).T)


def test_a_softmax_answers_by_label(iris_fit):
    iris = sz.read_table("iris")
    draws = iris_fit.to_arviz(pointwise=False).posterior
    logits = iris.iloc[:, :4].to_numpy() @ draws["weight"].to_numpy()
    exact = special.softmax(logits + draws["intercept"].to_numpy()[:, :, None], axis=-1).mean(
        (0, 1)
    )
    table = iris_fit.predict(iris)
    assert list(table.columns) == ["setosa", "versicolor", "virginica"]
    np.testing.assert_allclose(table, exact)
    assert np.mean(table.idxmax(axis=1) == iris["y"]) > 0.93
    assert np.mean(iris_fit.predict_draws(iris, draws=20) == iris["y"].to_numpy()) > 0.8
    assert iris_fit.summary()["mean"]["petal_width[virginica]"] > 0
    with pytest.raises(sz.InputError, match="'rose', but the fit knows only"):
        iris_fit.log_density(iris[:1], ["rose"])


@pytest.mark.slow
def test_two_labels_speak_for_the_later_one():
    X, y = easy_problem("bernoulli")
    fit = sz.fit(X, y == "a", method="svi")
    assert fit.likelihood == "bernoulli"
    assert "Coefficients are log odds of True against False." in fit.notices
    assert fit.summary()["upper"]["x0"] < 0
    table = fit.predict(X)
    assert list(table.columns) == [False, True]
    chosen = np.where(y == "a", table.iloc[:, 1], table.iloc[:, 0])
    np.testing.assert_allclose(fit.log_density(X, y == "a"), np.log(chosen))


@pytest.mark.parametrize("option", [{"prob": 90}, {"kind": "median"}])
def test_bad_options_are_refused(nuts_fit, option):
    with pytest.raises(sz.InputError, match=next(iter(option))):
        nuts_fit.predict(X, **option)
