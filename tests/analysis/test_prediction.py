import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import shrinkzoo as sz
from shrinkzoo.analysis.predict import predictive as prediction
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
