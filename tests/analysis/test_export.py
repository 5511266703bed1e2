import json

import numpy as np
import onnx
import onnxruntime
import pytest

import shrinkzoo as sz
from tests.problems import bag_problem, curved_problem

pytestmark = [pytest.mark.brief, pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")]
POINT = {"prior": "laplace(scale=2)", "method": "map(steps=400)"}  # its mean network is itself


def exported(fit, folder):
    assert fit.num_parameters <= 1 or not any("signal" in x for x in fit.diagnostics.problems)
    fit.to_onnx(path := folder / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return lambda X: session.run(["prediction"], {"X": np.asarray(X, np.float32)})[0]


def test_a_pruned_network_is_exported_as_smaller_matrices(mlp_fit, tmp_path):
    X, pruned = curved_problem("normal", seed=1)[0], mlp_fit.prune()
    found = exported(pruned, tmp_path)(X)[:, 0]
    np.testing.assert_allclose(found, pruned.predict(X)["mean"], atol=0.5)  # the noise is 2
    first, *rest = (
        x.dims for x in onnx.load(tmp_path / "model.onnx").graph.initializer if len(x.dims) == 2
    )
    assert first[1] < 12
    assert np.prod(first) + sum(map(np.prod, rest)) < 50
    assert np.ptp(exported(mlp_fit.prune(keep=1), tmp_path)(X)) == 0


@pytest.mark.parametrize("model", ["linear", "mlp(hidden=[6], activation=sigmoid)"])
def test_probabilities_match_in_the_users_columns(model, tmp_path):
    X, y = curved_problem("categorical")
    X.insert(0, "constant", 7.0)
    X["x1"] += 10 * (y == "a")
    fit = sz.fit(X, y, model=model, **POINT).prune(tolerance=0.01)
    np.testing.assert_allclose(exported(fit, tmp_path)(X), fit.predict(X), atol=1e-5)
    notes = {x.key: json.loads(x.value) for x in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert notes == {"columns": list(X.columns), "labels": ["a", "b", "c"]}


@pytest.mark.parametrize("pooling", ["mean-max", "attention"])
def test_a_bag_is_one_call(pooling, tmp_path):
    X, y, bags = bag_problem(30)
    fit = sz.fit(X, y, bags=bags, model=f"mil(pooling={pooling})", **POINT)
    run = exported(fit, tmp_path)
    found = [run(bag)[0] for _, bag in X.groupby(bags, sort=False)]
    np.testing.assert_allclose(found, fit.predict(X, bags), atol=1e-5)


def test_what_float32_cannot_hold_is_refused(tmp_path):
    X, y = curved_problem("categorical")
    fit = sz.fit(X + 1e9, y, model="mlp(hidden=[6], activation=sigmoid)", **POINT)
    with pytest.raises(sz.InputError, match="float32"):
        fit.to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_many_columns_are_not_gathered(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 60))
    fit = sz.fit(X, X[:, :50].sum(1) + np.sin(np.arange(200)), **POINT).prune(tolerance=0.05)
    np.testing.assert_allclose(exported(fit, tmp_path)(X)[:, 0], fit.predict(X)["mean"], atol=1e-4)
    assert [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node] == ["Gemm"]
