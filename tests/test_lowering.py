"""What a machine without a GPU can check: that each method's code lowers for CUDA."""

import os
import sys
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

import shrinkzoo as sz
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.approx import ep
from shrinkzoo.inference.approx.ep import gaussian
from shrinkzoo.inference.engine import loop
from shrinkzoo.inference.gaussian import exact
from shrinkzoo.inference.gaussian.linalg import num_normals, summarize
from shrinkzoo.models import Mlp, NormalLikelihood
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.registry import MODELS
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import ABREAST, computing_on
from shrinkzoo.runtime.gpu_settings import prepare_own_process, seed_notices
from shrinkzoo.runtime.parallel import run_all
from tests.devices import CASES, Case
from tests.marks import slow
from tests.problems import pose, random_weights

pytestmark = pytest.mark.brief


def for_cuda(function):
    exported = jax.export.export(jax.jit(function), platforms=["cuda"])()
    text = exported.mlir_module()
    assert exported.platforms == ("cuda",)
    assert "callback" not in text
    assert "precision = [DEFAULT" not in text
    return text


def test_the_cases_leave_out_no_choice():
    for kind, known in {"model": MODELS, "method": METHODS, "likelihood": LIKELIHOODS}.items():
        assert {getattr(case, kind).partition("(")[0] for case in CASES} >= set(known)


def quick_once_per_method():
    firsts = {case.method.partition("(")[0]: case for case in reversed(CASES)}
    looping = [case for case in CASES if case.method != "ep"]
    return [case if case in firsts.values() else slow(case) for case in looping]


@pytest.mark.parametrize("case", quick_once_per_method(), ids=str)
def test_a_method_lowers_for_cuda_without_host_calls(case):
    wide = case.method == "gibbs" and case.prior != "r2d2"  # which has a form of its own
    assert_lowers(case.arguments(50, 60) if wide else case.arguments())


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_so_do_jumps_between_modes(method):
    X = np.random.default_rng(0).normal(size=(50, 2)) @ [[1, 1], [0, 0.01]]
    assert_lowers({"X": X, "y": X[:, 1] - X[:, 0] + np.sin(range(50)) / 1000, "method": method})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_all_that_ep_compiles_lowers_for_cuda(monkeypatch):
    """It has no loop of its own, so each function is lowered at a fit's first call of it."""
    modules = [x for name, x in sys.modules.items() if name.startswith(ep.__name__)]
    owners = [*modules, gaussian.Tall, gaussian.Wide]
    waiting = set()
    for owner, name in ((x, name) for x in owners for name in vars(x)):
        function = getattr(owner, name)
        if not (hasattr(function, "lower") and hasattr(function, "trace")):
            continue

        def lowering(*arguments, function=function):
            if function in waiting:
                waiting.remove(function)
                text = jax.export.export(function, platforms=["cuda"])(*arguments).mlir_module()
                assert "callback" not in text
                assert "precision = [DEFAULT" not in text
            return function(*arguments)

        waiting.add(function)
        monkeypatch.setattr(owner, name, lowering)
    assert len(waiting) > 15
    for case in CASES:
        if case.method == "ep":
            sz.fit(**case.arguments())
    assert not waiting


@pytest.mark.parametrize(
    "case",
    [
        Case("linear", "gibbs", "horseshoe", "normal", storage="wide"),
        slow(Case("mlp", "sgld(batch_size=32)", "normal", "normal")),
        Case("mlp", "ensemble(batch_size=32)", "normal(scale=1)", "normal"),
        slow(Case("mlp", "ensemble(batch_size=32)", "ard", "normal")),
    ],
    ids=str,
)
def test_vectorized_replicas_keep_their_conditionals(case):
    """One on a value of each replica's own would run every branch, such as a sort of all rows."""
    arguments = case.arguments()
    method, target = METHODS.resolve(arguments.pop("method")), pose(**arguments).target
    with computing_on(double=method.in_double(target)):
        algorithm, inputs = method.prepare(jax.device_put(target), jax.random.key(0))
        keys = jax.random.split(jax.random.key(0), 2)
        state = jax.eval_shape(algorithm.init, keys[0], inputs)
        states = jax.eval_shape(jax.vmap(algorithm.init, (0, None)), keys, inputs)
        one = str(jax.make_jaxpr(algorithm.step)(state, inputs))
        several = str(jax.make_jaxpr(jax.vmap(algorithm.step, (0, None)))(states, inputs))
    assert several.count("cond[") == one.count("cond[") > 0


def test_the_command_line_and_workers_share_a_gpu_and_repeat_their_sums(monkeypatch):
    monkeypatch.setattr(os, "environ", {"XLA_FLAGS": "--xla_cpu_enable_fast_math=false"})
    assert "XLA_FLAGS=--xla_gpu_exclude" in seed_notices("gpu")[0]
    assert seed_notices("cpu") == []
    prepare_own_process()
    assert seed_notices("gpu") == []
    assert os.environ["XLA_FLAGS"].startswith("--xla_cpu_enable_fast_math=false --")
    monkeypatch.undo()
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    tasks = [partial(os.getenv, "XLA_PYTHON_CLIENT_PREALLOCATE")] * 2
    assert list(run_all(tasks, 2, False)) == ["false"] * 2
    assert "XLA_PYTHON_CLIENT_PREALLOCATE" not in os.environ


def assert_lowers(arguments):
    method, target = METHODS.resolve(arguments.pop("method")), pose(**arguments).target
    vectorized = "chains" in method.options() or bool(method.options().get("members"))
    if method.name == "constant-sgd":  # which first runs vadam
        method = replace(method, steps=8)

    def whole_loop():
        key, placed = jax.random.key(0), jax.device_put(inputs)
        if vectorized:
            state = jax.vmap(algorithm.init, (0, None))(jax.random.split(key, 4), placed)
        else:
            state = algorithm.init(key, placed)
        return jax.tree.leaves(loop.advance(algorithm, vectorized, state, placed, 10)[1])

    with computing_on(double=method.in_double(target)):
        if method.name == "exact":
            rows = summarize(target)
            noise = np.zeros((4, num_normals(rows)))
            assert "cholesky" in for_cuda(lambda: exact._draw(target, rows, noise).weights)
        else:
            algorithm, inputs = method.prepare(jax.device_put(target), jax.random.key(0))
            assert "stablehlo.while" in for_cuda(whole_loop)


def test_a_gpu_applies_several_draws_of_a_network_at_once():
    model = Mlp(hidden=(7,))
    weights = jax.tree.map(lambda x: np.stack([x] * 64), random_weights(model, Layout(3, 1)))
    predictive = Predictive(model, NormalLikelihood(noise=1), weights, {})
    rows = Rows(DenseDesign(np.ones((5, 3))))
    with computing_on():
        assert f"<{ABREAST}x3x7xf64>" in for_cuda(lambda: predictive.at(rows).predictor)
