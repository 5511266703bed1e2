"""Tables of very many columns: what is copied, and what the bounded searches still find."""

import jax
import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo.data.io.parquet import member
from shrinkzoo.inference.glm import collinear, influence
from shrinkzoo.inference.glm.fitting import Glm
from shrinkzoo.runtime.devices import computing_on
from tests.problems import pose

pytestmark = pytest.mark.brief


@pytest.mark.parametrize("shape", [(20, 300), (300, 20)])
@pytest.mark.parametrize("weight", [1.0, 2.0])
def test_least_squares_keeps_the_products_in_column_major_order(shape, weight):
    rng = np.random.default_rng(0)
    weights = np.resize([1.0, weight], shape[0])
    target = pose(rng.normal(size=shape), rng.normal(size=shape[0]), weights=weights).target
    glm = Glm.of(target)
    assert glm.matrix.T.flags.c_contiguous
    assert (glm.matrix is glm.design) == (weight == 1 and shape[0] < shape[1])
    table = np.column_stack([target.rows.inputs.values, weights**0, target.rows.response["y"]])
    reduced = np.hstack([glm.matrix, glm.response])
    np.testing.assert_allclose(reduced.T @ reduced, table.T * weights @ table, atol=1e-10)


@pytest.mark.parametrize("constant", [False, True])
def test_the_encoded_table_reaches_jax_without_a_copy_and_the_users_is_left_alone(constant):
    X = np.random.default_rng(0).normal(3, 2, (20, 300))
    if constant:
        X[:, 5] = 1
    before = X.copy()
    values = pose(X, X[:, 0] + X[:, 1]).target.rows.inputs.values
    np.testing.assert_array_equal(X, before)
    varying = X[:, X.std(0) > 0]
    np.testing.assert_allclose(values, (varying - varying.mean(0)) / varying.std(0), atol=1e-13)
    with computing_on("cpu"):
        assert np.shares_memory(jax.device_get(jax.device_put(values)), values)


def test_a_bounded_search_finds_collinear_neighbours_and_keeps_the_closest(monkeypatch):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(100, 400))
    for first, second, gap in ((3, 390, 0.1), (47, 52, 0.01), (398, 399, 1e-7)):
        matrix[:, second] = matrix[:, first] + gap * matrix[:, second]

    def found():
        members, _ = collinear.find_remainders(matrix, np.ones((100, 1)))
        return {tuple(sorted(places.tolist())) for places in members}

    assert found() == {(3, 390), (47, 52), (398, 399)}
    with monkeypatch.context() as patch:
        patch.setattr(collinear, "_MAX_WORK", 1)
        assert found() == {(47, 52), (398, 399)}
    monkeypatch.setattr(collinear, "_MAX_CELLS", 200)
    assert found() == {(398, 399)}


def test_screening_the_predictors_names_the_same_influential_row(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 400))
    y = 2 * X[:, 350] - X[:, 7] + 0.5 * rng.normal(size=120)
    X[11, 350] = 99
    expected = pose(X, y, unshrunk="x200").warnings
    assert "Row 11 decides" in expected[0]
    assert "'x350'" in expected[0]
    monkeypatch.setattr(influence, "_MAX_CELLS", 1)
    monkeypatch.setattr(influence, "_FEWEST_SCREENED", 110)
    assert pose(X, y, unshrunk="x200").warnings == expected


def test_parquet_columns_read_in_turns_are_the_same_table(tmp_path, monkeypatch):
    frame = pd.DataFrame(np.arange(60.0).reshape(10, 6)).add_prefix("x").assign(site=[*"ab"] * 5)
    frame.to_parquet(path := tmp_path / "wide.parquet", row_group_size=4)
    expected = sz.read_table(path)
    monkeypatch.setattr(member, "_COLUMNS_AT_ONCE", 2)
    pd.testing.assert_frame_equal(sz.read_table(path), expected)
