"""Two inputs whose indexes differ give a refusal or a warning, wherever they meet."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import shrinkzoo as sz
from shrinkzoo.data.checks import as_column
from shrinkzoo.data.io.mapped import Mapped
from tests.marks import slow
from tests.problems import bag_problem, pose, sparse_regression

EXACT = {"likelihood": "normal(noise=1)", "prior": "normal(scale=1)"}
X, y = sparse_regression()
ONES = pd.Series(1.0, X.index)
PAIRS = pd.MultiIndex.from_product([[1, 2], ["a", "b"]])


def shifted(column):
    return column.set_axis(column.index + 7)


def line_up(labels, others):
    return as_column(pd.Series(range(4), others), "y", pd.DataFrame({"x": 0}, labels), 4)


@pytest.mark.parametrize(
    ("labels", "others"),
    [
        ([0, 1, 2, 3], [2, 3, 4, 5]),
        ([0, 1, 2, 3], [0, 1, 2, 9]),
        ([8, 3, 5, 6], range(4)),
        (list("abcd"), range(4)),
        ([0, 1, 2, 3], [0, 1, 0, 1]),
        (PAIRS, range(4)),
        (range(4), PAIRS),
        (PAIRS, pd.MultiIndex.from_product([[1, 3], ["a", "b"]])),
        (pd.date_range("2024", periods=4), pd.date_range("2024", periods=4, tz="UTC")),
    ],
)
def test_other_labels_are_matched_by_position_with_a_warning(labels, others):
    with pytest.warns(UserWarning, match="X and y have different indexes") as caught:
        assert list(line_up(labels, others)) == [0, 1, 2, 3]
    assert caught[0].filename == __file__
    assert ".loc" not in str(caught[0].message)


@pytest.mark.parametrize(
    ("labels", "others", "by_label"),
    [
        ([3, 1, 2, 0], range(4), True),
        (PAIRS, PAIRS[::-1], True),
        ([0, 0, 1, 1], [0, 1, 0, 1], False),
    ],
)
def test_the_same_labels_in_another_order_are_refused(labels, others, by_label):
    with pytest.raises(sz.InputError, match="different orders") as raised:
        line_up(labels, others)
    assert ("y.loc[X.index]" in str(raised.value)) == by_label


@pytest.mark.parametrize(
    ("labels", "others"),
    [
        (range(4), pd.Index(range(4), "int64[pyarrow]")),
        (range(4), [0.0, 1.0, 2.0, 3.0]),
        (list("abab"), pd.CategoricalIndex(list("abab"), name="key")),
        ([1, np.nan, 2, 2], pd.Index([1, None, 2, 2], "Int64")),
        (PAIRS, PAIRS.to_flat_index()),
    ],
)
@pytest.mark.filterwarnings("error")
def test_equal_labels_are_quiet_whatever_their_dtype(labels, others):
    assert list(line_up(labels, others)) == [0, 1, 2, 3]


@pytest.fixture(scope="module")
def fit():
    return sz.fit(X, y, offset=ONES, **EXACT)


CALLS = {
    "fit": lambda fit: sz.fit(X, shifted(y), offset=ONES, **EXACT),
    "fit_each": lambda fit: sz.fit_each(X, y, {"a": {"offset": shifted(ONES)}}, **EXACT),
    "weights": lambda fit: pose(X, y, weights=shifted(ONES)),
    "X without an index": lambda fit: pose(X.to_numpy(), y, weights=shifted(ONES)),
    "bags": lambda fit: pose(X, y, bags=shifted(pd.Series(range(len(X))))),
    "one-column frame": lambda fit: pose(X, shifted(y).to_frame()),
    "xarray": lambda fit: pose(X, xr.DataArray(shifted(y))),
    "mapped": lambda fit: Mapped(X.to_numpy(), y, shifted(ONES), None),
    "predict": lambda fit: fit.predict(X, offset=shifted(ONES)),
    "log_density": lambda fit: fit.log_density(X, shifted(y), offset=1),
    "update": lambda fit: fit.update(X, y, weights=shifted(ONES), offset=1),
}
FURTHER = {
    "path": lambda fit: sz.path(X, shifted(y), scales=[1]),
    "predict_draws": lambda fit: fit.predict_draws(X, offset=shifted(ONES)),
    "uncertainty": lambda fit: fit.uncertainty(X, offset=shifted(ONES)),
    "frontier": lambda fit: sz.frontier({"a": [fit]}, X, shifted(y), offset=1),
    "average": lambda fit: sz.compare({"a": fit}).average(X, shifted(y), offset=1),
    "averaged": lambda fit: sz.compare({"a": fit}).average().log_density(X, shifted(y), offset=1),
    "save_report": lambda fit: sz.compare({"a": fit}).save_report("r", X, shifted(y), offset=1),
    "prior_predictive": lambda fit: sz.prior_predictive(X, shifted(y), draws=2),
}


@pytest.mark.parametrize("name", [*CALLS, *map(slow, FURTHER)])
@pytest.mark.filterwarnings("error")
def test_every_function_warns_before_it_computes(fit, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserWarning, match="different indexes"):
        (CALLS | FURTHER)[name](fit)


@pytest.mark.slow
def test_instance_effects_warn(mil_fit):
    frame = pd.DataFrame(0.5, range(4), bag_problem(empty=6)[0].columns)
    with pytest.warns(UserWarning, match="X and bags"):
        mil_fit.instance_effects(frame, shifted(pd.Series([0, 0, 1, 1])))


def test_an_estimator_still_runs_on_rows_out_of_step_and_its_remedy_works():
    ordered = X.sort_values("dose")
    regressor = sz.ShrinkageRegressor(**EXACT)
    with pytest.warns(UserWarning, match=r"pass y\.loc\[X\.index\]"):
        wrong = regressor.fit(ordered, y).coef_
    np.testing.assert_array_equal(regressor.fit(ordered, y.to_numpy()).coef_, wrong)
    assert regressor.fit(ordered, y.loc[ordered.index]).coef_[0] == pytest.approx(3, abs=0.3)
    with pytest.warns(UserWarning, match="X and y"):
        assert regressor.score(ordered, y) < 0
    with pytest.warns(UserWarning, match="X and sample_weight"):
        assert regressor.score(X, y, shifted(ONES)) > 0.8
    with pytest.warns(UserWarning, match="y and sample_weight"):
        regressor.fit(X.to_numpy(), y, shifted(ONES))
    with pytest.raises(sz.InputError, match="different orders"):
        regressor.fit(X, y, ONES[::-1])


@pytest.mark.filterwarnings("error")
def test_the_classifier_warns_too():
    classifier = sz.ShrinkageClassifier()
    for call in (classifier.fit, classifier.score):
        with pytest.raises(UserWarning, match="X and y"):
            call(X, shifted(y > 10))
