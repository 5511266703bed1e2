"""Packed draws give the answers that the same draws give as arrays."""

from dataclasses import replace
from functools import partial

import h5netcdf
import jax
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xarray as xr

import shrinkzoo as sz
from shrinkzoo.analysis.selection.predictors import importances, select, shrinkage
from shrinkzoo.inference.mcmc import trace
from shrinkzoo.models.packed import PackedDraws, one_after_another, weighted_sums
from shrinkzoo.runtime import memory
from shrinkzoo.workflow import updating
from shrinkzoo.workflow.fit import Fit, result_of
from tests.marks import slow
from tests.problems import pose
from tests.scripted import Scripted

pytestmark = [pytest.mark.brief, pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")]

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(5, 1, (24, 30)) * rng.uniform(1, 9, 30)).add_prefix("x")
X = X.assign(site=np.resize(["a", "b", "c"], 24))
y = X["x0"] / X["x0"].std() - X["x1"] / X["x1"].std() + rng.normal(0, 0.5, 24)
NOISE = "normal(noise=0.5)"
CASES = {
    "sparse": (y, {"prior": "spike-and-slab", "likelihood": NOISE, "unshrunk": "x2"}),
    "single": (y, {"prior": "horseshoe(per=unit)", "likelihood": NOISE}),
    "sparse softmax": (pd.qcut(y, 3, labels=[*"pqr"]).astype(str), {"prior": "spike-and-slab"}),
    "single bernoulli": (y > y.median(), {"prior": "laplace", "unshrunk": "x2"}),
}


def mostly_zero(rng, shape):
    weights = rng.normal(0, 0.1, shape) * (rng.random(shape) < np.geomspace(1, 1e-4, 32)[:, None])
    weights[:, :, :2, -1] += [0.7, -0.7]
    return weights


def packed_fit(name, monkeypatch, method=None):
    monkeypatch.setattr(trace, "MAX_UNPACKED", 0)
    outcome, choices = CASES[name]
    return sz.fit(X, outcome, method=method or Scripted(script=mostly_zero, draws=100), **choices)


def unpacked(fit):
    result = result_of(fit)
    draws = {name: np.asarray(x) for name, x in result.draws.items()}
    return Fit(replace(result, draws=draws, mixing=None))


def assert_close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("is_sparse", [True, False])
def test_packed_draws_act_as_their_array(is_sparse, monkeypatch):
    monkeypatch.setattr(memory.blocks, "__defaults__", (20,))
    rng = np.random.default_rng(1)
    array = rng.integers(-2, 3, (3, 8, 5, 2)) * np.array([1, 0, 0.5, 2, 4])[:, None]
    factors = np.array([[2.0], [1], [0], [4], [0.25]])
    left = rng.normal(size=(7, 5))
    packed = PackedDraws.of(array, 2, is_sparse)
    for operation in (
        lambda x: x[1:, ::3],
        lambda x: x[2, 1],
        lambda x: one_after_another([x[:, 5:] * factors, x[:, :2]]),
        lambda x: (3 * x * factors / 2)[..., None][..., 0],
        lambda x: left @ (x * factors),
        lambda x: left[0] @ x,
        lambda x: x.reshape(24, 5, 2)[np.array([5, 5, 0])],
        lambda x: (x * factors).reshape(-1, 5, 2).mean(0, keepdims=True),
        lambda x: (x * factors).reshape(-1, 5, 2).std(0),
        lambda x: (x * factors).reshape(-1, 5, 2).any((0, 2)),
        lambda x: weighted_sums(np.resize(left, (2, 24)), x.reshape(24, 5, 2) * factors),
    ):
        assert_close(np.asarray(operation(packed)), operation(array), 1e-12)


@pytest.mark.parametrize("extreme", [1e-42, 1e-60, 1e60])
def test_no_draw_underflows_or_overflows_in_any_units(extreme, monkeypatch):
    monkeypatch.setattr(memory.blocks, "__defaults__", (4,))
    array = np.random.default_rng(1).normal(size=(1, 6, 4))
    factors = np.array([1, extreme, 1, 1])
    assert PackedDraws.of(array, 2, False).matrix.dtype == np.float32
    converted = (PackedDraws.of(array, 2, False) * factors).settled()
    np.testing.assert_allclose(converted, array * factors, rtol=2e-7)
    array[0, 4] *= factors
    pieces = [PackedDraws.of(part, 2, False) for part in np.split(array, 3, axis=1)]
    np.testing.assert_allclose((one_after_another(pieces) * 3).settled(), 3 * array, rtol=2e-7)


@pytest.mark.parametrize(
    "name", ["sparse", slow("single"), slow("sparse softmax"), slow("single bernoulli")]
)
def test_a_packed_fit_gives_the_answers_of_its_arrays(name, monkeypatch):
    outcome, choices = CASES[name]
    plain = sz.fit(X, outcome, method=Scripted(script=mostly_zero, draws=100), **choices)
    fit = packed_fit(name, monkeypatch)
    for variable in ("weight", "local_scale"):
        stored = result_of(fit).draws[variable]
        expected = result_of(plain).draws[variable]
        assert stored.is_sparse == name.startswith("sparse")
        assert stored.matrix.dtype == (np.float64 if stored.is_sparse else np.float32)
        assert_close(fit.to_arviz(pointwise=False).posterior[variable], expected, 1e-6)
        np.testing.assert_array_equal(np.asarray(stored) != 0, expected != 0)
    dense = unpacked(fit)
    for answer in (Fit.summary, lambda x: x.predict(X), lambda x: x.log_density(X, outcome)):
        assert_close(answer(fit), answer(dense))
    assert_close(importances(result_of(fit)), importances(result_of(dense)))
    assert select(result_of(fit)) == select(result_of(dense))
    for rule in ({}, {"keep": 12}, {"sigmas": 1}):
        pruned, expected = fit.prune(**rule), dense.prune(**rule)
        assert pruned.num_parameters == expected.num_parameters
        assert_close(pruned.summary()[["mean", "sd"]], expected.summary()[["mean", "sd"]], 1e-5)


@pytest.mark.parametrize("name", ["sparse", "single"])
def test_a_packed_fit_is_saved_packed(name, tmp_path, monkeypatch):
    monkeypatch.setattr("shrinkzoo.analysis.io.storage._MAX_POINTWISE", 0)
    fit = packed_fit(name, monkeypatch)
    fit.save(path := tmp_path / "fit.nc")
    loaded = sz.load(path)
    assert result_of(loaded).draws["weight"].is_sparse == (name == "sparse")
    assert loaded.summary().equals(fit.summary())
    assert loaded.to_arviz(pointwise=False).identical(fit.to_arviz(pointwise=False))
    tree = xr.load_datatree(path, engine="h5netcdf")
    assert ("weight" in tree["posterior"]) == (name == "single")
    with h5netcdf.File(path, "r+") as file:
        file["sparse_posterior/weight_indices" if name == "sparse" else "posterior/weight"][0] = 9
    with pytest.raises(sz.InputError, match="damaged"):
        sz.load(path)


def test_a_dense_tree_is_refused_without_room(monkeypatch):
    fit = packed_fit("sparse", monkeypatch)
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "0.0001")
    with pytest.raises(sz.InputError, match=r"ArviZ's tree.*would need about"):
        fit.to_arviz(pointwise=False)
    assert len(fit.summary()) == 33


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_packed_fit_can_be_compared_reported_exported_and_updated(name, tmp_path, monkeypatch):
    outcome, choices = CASES[name]
    fit = packed_fit(name, monkeypatch, "gibbs(chains=2, warmup=100, draws=100)")
    dense = unpacked(fit)
    assert_close(shrinkage(result_of(fit)), shrinkage(result_of(dense)))
    comparison = sz.compare({"packed": fit, "dense": dense})
    assert_close(*comparison.table["elpd"])
    comparison.save_report(tmp_path)
    outputs = []
    for each in (fit, dense):
        each.to_onnx(tmp_path / "model.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        (given,) = session.get_inputs()
        values = fit.encode(X).to_numpy(np.float32 if "float" in given.type else float)
        outputs.append(session.run(None, {given.name: values})[0])
    assert_close(*outputs, 1e-5)
    problem = pose(pd.concat([X, X[:6]]), pd.concat([outcome, outcome[:6]]), **choices)
    carried = [updating._gaussian_target(result_of(x), problem).change for x in (fit, dense)]
    jax.tree.map(partial(assert_close, tolerance=1e-6), *carried)
    assert fit.update(X[:6], outcome[:6]).notices[-1].startswith("Updated with 6 more rows")


@pytest.mark.slow
def test_an_estimator_reads_packed_draws(monkeypatch):
    choices = {"prior": "spike-and-slab", "method": "gibbs(draws=50)", "random_state": 0}
    numbers = X.drop(columns="site")
    expected = sz.ShrinkageRegressor(**choices).fit(numbers, y)
    monkeypatch.setattr(trace, "MAX_UNPACKED", 0)
    found = sz.ShrinkageRegressor(**choices).fit(numbers, y)
    assert result_of(found.fit_).draws["weight"].is_sparse
    for name in ("coef_", "intercept_", "feature_importances_"):
        assert_close(getattr(found, name), getattr(expected, name))
    assert_close(found.predict(numbers), expected.predict(numbers))


def test_a_posterior_too_narrow_for_float32_is_kept_whole():
    draws = np.random.default_rng(0).normal([2, 0], [1e-8, 1], size=(4, 50, 2))
    np.testing.assert_array_equal(PackedDraws.of(draws, 2, is_sparse=False), draws)
