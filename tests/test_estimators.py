import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import shrinkzoo as sz
from tests.problems import sparse_regression

pytestmark = pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
QUICK = {"likelihood": "normal(noise=1)", "prior": "normal(scale=1)"}
X, y = sparse_regression()


# Each shape compiles anew, so `benchmarks.estimators` runs these at the defaults.
@pytest.mark.slow
@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    "estimator",
    [
        sz.ShrinkageRegressor(**QUICK),
        sz.ShrinkageClassifier(prior="normal(scale=1)", method="map(steps=100)"),
    ],
    ids=["regressor", "classifier"],
)
@pytest.mark.brief
def test_the_checks_of_scikit_learn_pass(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert {x["check_name"]: x["exception"] for x in results if x["status"] == "failed"} == {}
    assert sum(x["status"] == "passed" for x in results) > 50


def test_the_coefficients_are_those_of_ridge():
    ours, theirs = sz.ShrinkageRegressor(standardize=False, **QUICK).fit(X, y), Ridge().fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_)
    assert ours.intercept_ == pytest.approx(theirs.intercept_)
    mean, sd = pickle.loads(pickle.dumps(ours)).predict(X, return_std=True)
    np.testing.assert_allclose(mean, theirs.predict(X))
    np.testing.assert_allclose(sd, 1, atol=0.1)


def test_a_search_over_a_pipeline_with_sparse_output():
    encode = make_column_transformer((OneHotEncoder(), ["sign"]), sparse_threshold=1)
    pipeline = make_pipeline(encode, sz.ShrinkageRegressor(**QUICK))
    grid = {"shrinkageregressor__prior": ["normal(scale=0.001)", "normal(scale=1)"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X.assign(sign=X["dose"] > 0), y)
    assert list(search.best_params_.values()) == ["normal(scale=1)"]


@pytest.mark.parametrize("frame", [lambda x: x, pl.from_pandas], ids=["pandas", "polars"])
def test_selection_keeps_whole_columns_whatever_their_kind_and_units(frame):
    table = frame(X.assign(dose=np.where(X["dose"] > 0, "high", "low")))
    selector = SelectFromModel(sz.ShrinkageRegressor(**QUICK)).fit(table, y)
    assert list(selector.get_feature_names_out()) == ["dose", "age"]


def test_the_classifier_gives_the_labels_of_y():
    labels = np.where(y > 10, "high", "low")
    classifier = sz.ShrinkageClassifier(prior="normal(scale=1)", method="map").fit(X, labels)
    assert list(classifier.classes_) == ["high", "low"]
    np.testing.assert_allclose(classifier.predict_proba(X).sum(1), 1)
    assert classifier.score(X, labels) > 0.85


def test_a_likelihood_of_the_other_kind_is_refused():
    with pytest.raises(sz.InputError, match="cannot take the likelihood poisson"):
        sz.ShrinkageClassifier(likelihood="poisson").fit(X, y > 10)
