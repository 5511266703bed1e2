import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shrinkzoo import InputError
from shrinkzoo.data.checks import as_table, has_names
from shrinkzoo.data.design.column_types import survey
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.terms import Recipe
from shrinkzoo.models import CategoricalLikelihood
from shrinkzoo.models.likelihoods.base import Encoding

tables = arrays(float, st.tuples(st.integers(2, 8), st.integers(1, 4)), elements=st.integers(-9, 9))


def learn(X, weights, centred=True, standardize=True):
    table = as_table(X)
    recipe, predictors, _ = Recipe.learn(table, weights, survey(table), centred, False, ())
    return Features.learn(table, has_names(X), recipe, predictors, weights, centred, standardize)[0]


@given(tables, st.data())
def test_weights_standardize_like_repeated_rows(X, data):
    counts = data.draw(arrays(int, len(X), elements=st.integers(1, 3)))
    features = learn(X, counts.astype(float))
    encoded = features.encode(features.select(np.repeat(X, counts, axis=0)))
    assert len(features.names) == np.count_nonzero(np.ptp(X, axis=0))
    np.testing.assert_allclose(encoded.mean(0), 0, atol=1e-12)
    np.testing.assert_allclose(encoded.std(0), 1)


@given(
    st.sets(st.text(), min_size=2, max_size=9)
    | st.sets(st.integers(-99, 99), min_size=2, max_size=9)
)
def test_labels_are_sorted_and_come_back(labels):
    columns = {"y": pd.Series(list(labels))}
    likelihood = CategoricalLikelihood()
    found = likelihood.find_labels(columns)
    assert found == sorted(labels)
    codes = likelihood.read(columns, found)["y"]
    assert likelihood.decode(codes, Encoding(found)).tolist() == list(labels)


def test_without_an_intercept_a_constant_column_stays():
    X = pd.DataFrame({"ones": [1, 1], "zeros": [0, 0]})
    assert learn(X, np.ones(2), centred=False).names == ["ones"]


def test_columns_are_matched_by_name_or_else_by_position():
    X = pd.DataFrame({"a": [1.0, 2.0], "same": [5, 5], "b": [True, False]})
    features = learn(X, np.ones(2))
    for given_as in (X[["b", "a"]].assign(note="text"), X.to_numpy()):
        np.testing.assert_array_equal(
            features.encode(features.select(given_as)), [[-1, 1], [1, -1]]
        )
    for one_row in ([2, 5, 0], X.iloc[1][["b", "a"]]):
        np.testing.assert_array_equal(features.encode(features.select(one_row)), [[1, -1]])
    with pytest.raises(InputError, match="lacks 'b'"):
        features.select(X.rename(columns={"b": "c"}))
    with pytest.raises(InputError, match="has 2 columns, but the fit had 3"):
        features.select(np.ones((4, 2)))


def test_names_that_were_made_up_do_not_shift_columns():
    X = np.array([[1.0, 2.0, 5.0], [1.0, 4.0, 1.0]])
    features = learn(X, np.ones(2), standardize=False)
    selected = features.select(pd.DataFrame(X, columns=["x1", "x2", "x3"]))
    np.testing.assert_array_equal(selected, X[:, 1:])
