import jax
import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo.workflow.job import Job
from tests.problems import sparse_regression

X, y = sparse_regression(rows=30)


def spoiled(values, value):
    values = values.astype(object if isinstance(value, str) else float)
    values.iloc[7] = value
    return values


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": X.assign(age=spoiled(X["age"], np.inf))}, "'age' has infinite values.*row 7"),
        (
            {"X": X.assign(age=spoiled(X["age"], np.nan)), "missing": "error"},
            "'age' has miss.*row 7",
        ),
        (
            {"X": X.assign(age=[np.nan, 1] * 15, dose=[1, np.nan] * 15), "missing": "drop"},
            "Every row",
        ),
        ({"missing": "ignore"}, "missing cannot be 'ignore'"),
        ({"X": X.assign(age=spoiled(X["age"], "old"))}, "'age' holds text, such as 'old' in row 7"),
        ({"X": X.assign(tags=[["a"]] * 30)}, "'tags' holds lists"),
        ({"X": X.assign(z=1j)}, "'z' holds complex"),
        ({"X": pd.concat([X, X["age"]], axis=1)}, "more than one column named 'age'"),
        ({"X": X[:0], "y": y[:0]}, "no rows"),
        ({"X": [], "y": []}, "no rows"),
        ({"X": [[1, 2], [3]], "y": [1, 2]}, "differ in length"),
        ({"X": np.zeros((30, 2, 2))}, r"shape \(30, 2, 2\)"),
        ({"y": y[:29]}, "X has 30 rows, but y has 29"),
        ({"y": y[::-1]}, "different orders"),
        ({"y": np.ones((30, 2))}, "y must be one column"),
        ({"y": "age"}, "is the text 'age'. Pass the column itself"),
        ({"y": spoiled(y, -np.inf)}, "y has infinite values"),
        ({"y": y * np.nan}, "y is missing in every row"),
        ({"y": spoiled(y, "n/a")}, "such as 'n/a'"),
        ({"y": np.full(30, 0.1)}, "y is constant"),
        ({"y": ["a"] * 30}, "y is constant"),
        ({"y": ["a", 1] * 15}, "all text or all numbers"),
        ({"y": list("abc") * 10, "likelihood": "bernoulli"}, "two distinct values"),
        ({"y": list("abc") * 10, "likelihood": "normal"}, "y holds text"),
        ({"y": list("abc") * 10, "prior": "flat"}, "softmax"),
        ({"X": X.assign(twin=X["age"]), "prior": "flat"}, "span only 4 dimensions"),
        ({"X": X * 0, "model": "linear(intercept=False)"}, "nothing to fit"),
        ({"weights": -np.ones(30)}, "weights has negative values"),
        ({"weights": np.zeros(30)}, "all zero"),
        ({"weights": [1, 2]}, "weights has 2"),
        ({"unshrunk": ["dosee"]}, "Did you mean 'dose'"),
        ({"prior": "horseshoe(expected_nonzero=4)"}, "less than the 4"),
        ({"prior": "spike-and-slab", "method": "svi(guide=full-rank)"}, "mean-field"),
        ({"model": "liner"}, "Did you mean 'linear'"),
        ({"method": "nuts(chains=0)"}, "chains of nuts"),
        ({"likelihood": "normal(noise=1, noise_scale=1)"}, "one of"),
        ({"standardize": "no"}, "True or False"),
        ({"likelihood_weight": 0}, "likelihood_weight"),
        ({"seed": 0.5}, "seed"),
        ({"device": "abacus"}, "device must be"),
        ({"device": "cpu:99"}, "no device 'cpu:99'"),
    ],
)
def test_bad_input_is_refused_before_any_computing(changes, message, monkeypatch):
    monkeypatch.delattr(Job, "run")
    with pytest.raises(sz.InputError, match=message):
        sz.fit(**{"X": X, "y": y} | changes)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a machine without a GPU")
def test_an_absent_gpu_is_a_clear_error():
    with pytest.raises(sz.InputError, match=r"no device 'gpu'.*'cuda' extra"):
        sz.fit(X, y, device="gpu")
