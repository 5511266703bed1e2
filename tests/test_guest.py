"""What shrinkzoo leaves behind in its caller's process."""

import gc
import subprocess
import sys

import jax
import pytest

import shrinkzoo as sz
from tests.marks import slow
from tests.problems import curved_problem, sparse_regression

pytestmark = pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")


def test_importing_and_fitting_change_no_global_setting():
    program = """
import os, jax, numpy as np
before = dict(jax.config.values), os.environ.get("XLA_FLAGS"), np.random.get_state()[1].sum()
import shrinkzoo as sz
from tests.marks import slow
[getattr(sz, name) for name in sz.__all__]
X = np.arange(9.0)
sz.fit(X, X % 4, likelihood="normal(noise=1)", prior="normal(scale=1)").predict(X)
changed = {name for name, value in before[0].items() if jax.config.values[name] != value}
assert not changed, changed
assert before[1:] == (os.environ.get("XLA_FLAGS"), np.random.get_state()[1].sum())
assert jax.numpy.ones(1).dtype == "float32"
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("method", ["gibbs", slow("nuts"), slow("vadam"), slow("network")])
def test_other_rows_of_the_same_shape_compile_nothing_and_leave_no_arrays(method):
    def fit(seed):
        if method == "network":
            X, y = curved_problem("normal", seed=seed)
            sz.fit(X, y, model="mlp(hidden=[12, 6])", method="vadam(steps=200)", seed=seed)
        else:
            X, y = sparse_regression(seed=seed)
            sz.fit(X, y, prior="horseshoe", method=method, seed=seed)
        gc.collect()
        return len(jax.live_arrays())

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            compiled.append(details)

    arrays, compiled = fit(0), []
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        assert fit(1) <= arrays
        assert compiled == []
        jax.jit(lambda x: -x)(1.0)
        assert len(compiled) == 1
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.slow
def test_the_command_line_keeps_compiled_code(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")

    def run():
        choices = ["--likelihood", "normal(noise=50)", "--prior", "normal(scale=1)"]
        line = ["fit", "diabetes", "--target", "y", "--out", tmp_path / "fit.nc", *choices]
        command = [sys.executable, "-m", "shrinkzoo", *line]
        table = subprocess.run(command, capture_output=True, check=True)
        return table.stdout, {x: x.stat().st_mtime for x in tmp_path.glob("shrinkzoo/*-cache")}

    first = run()
    assert first[1]
    assert run() == first
