"""Missing predictors are predicted from the others, which keeps a confounder's work with it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import shrinkzoo as sz
from tests.problems import pose

pytestmark = pytest.mark.brief


def encoded(X, new=None, y=None, **options):
    y = np.arange(len(X)) % 7 if y is None else y
    features = pose(X, y, likelihood="normal", **options).setup.features
    values = features.expand(features.select(X if new is None else new))
    return pd.DataFrame(values, columns=features.names)


def confounded(rng, rows=500):
    z = rng.normal(size=rows)
    treat = 1.0 * (z + rng.normal(size=rows) > 0)
    return pd.DataFrame({"treat": treat, "z": np.where(rng.random(rows) < 0.3, np.nan, z)}), z


def covers_zero(design, y, binary):
    """By maximum likelihood, which the posterior under a wide prior follows."""
    weights = np.zeros(design.shape[1])
    for _ in range(6):
        means = expit(design @ weights) if binary else design @ weights
        information = design.T * (means * (1 - means) if binary else 1) @ design
        weights += np.linalg.solve(information, design.T @ (y - means))
    variance = np.linalg.inv(information)[0, 0] * (1 if binary else np.var(y - means))
    return abs(weights[0]) < 1.645 * np.sqrt(variance)


def test_intervals_cover_a_null_effect_whose_confounder_is_incomplete():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(200):
        X, z = confounded(rng)
        design = encoded(X, unshrunk=["treat", "z"]).assign(one=1).to_numpy()
        continuous = 2 * z + rng.normal(size=500)
        binary = z + rng.logistic(size=500) > 0
        covered.append([covers_zero(design, continuous, False), covers_zero(design, binary, True)])
    assert np.all((np.mean(covered, axis=0) >= 0.83) & (np.mean(covered, axis=0) <= 0.96))


def test_a_fit_says_what_it_assumes_and_imputes_alike_once_saved(tmp_path):
    X, z = confounded(np.random.default_rng(1))
    y = 2 * z + np.random.default_rng(2).normal(size=500)
    fit = sz.fit(X, y, prior="flat", likelihood="normal(noise=1.4)")
    assert fit.summary().loc["treat", "lower"] < 0 < fit.summary().loc["treat", "upper"]
    (notice,) = [text for text in fit.notices if "Filled" in text]
    assert "missing at random" in notice
    assert "approximate under a nonlinear link or term" in notice
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(sz.load(tmp_path / "fit.nc").encode(X), fit.encode(X))
    by_group = X.groupby("treat")["z"].transform("mean")
    np.testing.assert_allclose(fit.encode(X)["z"], X["z"].fillna(by_group))


def test_the_outcome_plays_no_part():
    X, z = confounded(np.random.default_rng(1))
    pd.testing.assert_frame_equal(encoded(X, y=z), encoded(X, y=z[::-1].copy()))


@pytest.mark.parametrize(("share_missing", "error"), [(0.0, 0.002), (0.2, 0.06)])
def test_any_pattern_gets_its_conditional_mean(share_missing, error):
    """With values missing in training, the error is three of its standard errors."""
    rng = np.random.default_rng(0)
    covariance = 0.7 ** np.abs(np.subtract.outer(range(4), range(4)))
    X = rng.multivariate_normal(np.zeros(4), covariance, 20_000 if share_missing else 1000)
    covariance = covariance if share_missing else np.cov(X.T)
    new = np.array([[1, np.nan, np.nan, -1], [np.nan, 1, 0, np.nan], [np.nan, 0.5, 1, 1]])
    filled = encoded(np.where(rng.random(X.shape) < share_missing, np.nan, X), new).to_numpy()
    for row, found in zip(new, filled[:, :4], strict=True):
        seen = ~np.isnan(row)
        pull = np.linalg.solve(covariance[np.ix_(seen, seen)], (row - X.mean(0))[seen])
        np.testing.assert_allclose(found, X.mean(0) + covariance[:, seen] @ pull, atol=error)


def test_categories_predict_and_are_predicted():
    site = np.resize(["east", "north", "west"], 300)
    dose = pd.Series(site).map({"east": 1.0, "north": 5.0, "west": 9.0})
    X = pd.DataFrame({"site": site, "dose": dose, "smokes": np.where(dose > 6, "yes", "no")})
    X.loc[:8, "dose"] = np.nan
    X.loc[9:14, "smokes"] = None
    filled = encoded(X)
    np.testing.assert_allclose(filled["dose"], dose, atol=1e-3)
    np.testing.assert_allclose(filled["smokes[yes]"], dose > 6, atol=1e-3)


def test_the_terms_of_a_formula_predict_too():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": np.arange(400) % 2, "b": np.arange(400) // 200})
    X["z"] = np.where(rng.random(400) < 0.3, np.nan, 2 * X["a"] * X["b"] + rng.normal(size=400))
    by_cell = X.groupby(["a", "b"])["z"].transform("mean")
    for formula in ("a * b + z", "C(a) * center(b) + z"):
        np.testing.assert_allclose(encoded(X, formula=formula)["z"], X["z"].fillna(by_cell))
    assert encoded(X, X[:2].assign(a=np.nan), formula="a * b + z").notna().all(axis=None)


def test_on_wide_data_a_column_finds_its_few_partners():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(100, 1000))
    whole[:, 7] = whole[:, 900] - whole[:, 500] + 0.1 * rng.normal(size=100)
    X = whole.copy()
    X[:30, 7] = np.nan
    X[50, 20:400] = np.nan
    assert np.std(encoded(X)["x7"][:30] - whole[:30, 7]) < 0.15


def test_an_imputed_value_stays_in_the_domain_of_a_logarithm():
    x = np.linspace(1, 10, 200)
    X = pd.DataFrame({"x": x, "dose": x + np.sin(7 * x) / 2})
    new = pd.DataFrame({"x": [-50.0], "dose": [np.nan]})
    assert encoded(X, new, formula="x + log(dose)").iloc[0, 1] == np.log(X["dose"].min())


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.floats(0.05, 0.7))
def test_weights_count_as_repeated_rows(seed, share_missing):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 3)) + rng.normal(size=(60, 1))
    X[rng.random(X.shape) < share_missing * np.array([0.3, 0.6, 1])] = np.nan
    counts = rng.integers(0, 4, 60)
    weighted = encoded(X, weights=counts).iloc[:, :3]
    np.testing.assert_allclose(weighted, encoded(X.repeat(counts, 0), X).iloc[:, :3], atol=1e-8)
