"""Short lists of columns, and K-fold refits."""

import numpy as np
import pytest
from scipy import stats

import shrinkzoo as sz
from shrinkzoo.analysis.report.verdicts import write_verdicts
from tests.problems import CONJUGATE, correlated


def weights_of(fit):
    return fit.to_arviz(pointwise=False).posterior["weight"].stack(all=("chain", "draw")).to_numpy()


def test_of_two_twins_one_stays_with_the_whole_effect(regression):
    X, y = regression
    twins = X.assign(site=X["dose"] + 0.01 * np.random.default_rng(1).normal(size=120))
    fit = sz.fit(twins, y, prior="horseshoe")
    means = fit.prune().summary()["mean"]
    assert sorted(means[["dose", "site"]]) == [0, pytest.approx(3, abs=0.25)]
    assert (means["age"], means["hour"]) == (pytest.approx(-0.2, abs=0.03), 0)
    assert [fit.prune(keep=keep).num_parameters for keep in (1, 2, 4, 99)] == [1, 2, 4, 5]


def test_each_draw_is_projected_by_least_squares_and_the_rest_becomes_noise(regression, gibbs_fit):
    (X, y), small = regression, gibbs_fit.prune(keep=2)
    centred = (X - X.mean()).to_numpy()
    exact = np.linalg.lstsq(centred[:, :1], centred @ weights_of(gibbs_fit))[0]
    np.testing.assert_allclose(weights_of(small), np.pad(exact, [(0, 3), (0, 0)]))
    residual = np.std(y - np.polyval(np.polyfit(X["dose"], y, 1), X["dose"]))
    assert small.summary()["mean"]["noise"] == pytest.approx(residual, rel=0.03)


@pytest.mark.slow
def test_a_projected_softmax_matches_the_moments_of_each_draw(iris_fit):
    small, X = iris_fit.prune(keep=6), sz.read_table("iris").drop(columns="y")
    (kept,) = np.flatnonzero(weights_of(small).any((1, 2)))
    gap = (iris_fit.predict(X) - small.predict(X)).to_numpy()
    standard = stats.zscore(X.iloc[:, kept].to_numpy())
    np.testing.assert_allclose([gap.mean(0), standard @ gap / 150], 0, atol=2e-3)


def test_noise_among_many_columns_gives_no_short_list():
    rng, sizes = np.random.default_rng(0), []
    for _ in range(5):
        X, choices = rng.normal(size=(30, 200)), CONJUGATE | {"prior": "normal(scale=0.03)"}
        sizes.append(sz.fit(X, rng.normal(size=30), **choices).prune().num_parameters)
    assert np.median(sizes) == 0


def test_refits_replace_an_unreliable_leave_one_out():
    X, y = correlated(12, 40, 0.3)
    fits = {"wide": sz.fit(X, y, **CONJUGATE)}
    fits["narrow"] = sz.fit(X, y, **CONJUGATE | {"prior": "normal(scale=0.01)"})
    by_reweighting = sz.compare(fits)
    assert np.isnan(by_reweighting.table.loc["wide", "elpd_rank"])
    assert "unreliable for wide" in write_verdicts(by_reweighting._assessments).trust[-2]

    by_refitting = sz.compare(fits | {"cut": fits["wide"].prune(keep=2)}, folds=12)
    table = by_refitting.table
    assert list(table["validation"][:2]) == ["12-fold"] * 2
    assert sorted(table["elpd_rank"][:2]) == [1, 2]
    assert np.isnan(table.loc["cut", "elpd"])
    assert "By 12-fold" in write_verdicts(by_refitting._assessments).trust[-2]
    precision = np.linalg.inv(X @ X.T + np.eye(12))
    sds = precision.diagonal() ** -0.5
    exact = stats.norm.logpdf(precision @ y * sds**2, scale=sds).sum()
    assert table.loc["wide", "elpd"] == pytest.approx(exact, abs=0.5)
