"""A GPU's results against the CPU's. These import neither ArviZ nor scikit-learn."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import shrinkzoo as sz
from shrinkzoo.inference import METHODS
from tests.devices import CASES
from tests.problems import CONJUGATE, easy_problem

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU"),
    pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_gpu_agrees_with_the_cpu(case):
    if case.model == "flax":
        pytest.importorskip("flax")
    # Without many rows an ensemble memorizes the noise, to a degree that any rounding changes.
    arguments = case.arguments(3000) if case.method == "ensemble" else case.arguments()
    cpu, gpu = (sz.fit(**arguments, device=device) for device in ("cpu", "gpu"))
    assert (cpu.diagnostics.device, gpu.diagnostics.device) == ("cpu", "gpu")
    assert gpu.diagnostics.chain_method in (None, "vectorized")
    if case.model == "linear":
        expected, found = cpu.summary(), gpu.summary()
        sd = expected["sd"].clip(lower=0.05)  # a weight that is rarely included has a noisy sd
        assert (abs(found["mean"] - expected["mean"]) < 0.3 * sd).all()
        assert (abs(found["sd"] - expected["sd"]) < 0.3 * sd).all()
    else:  # rounding may lead to another mode, but not to a worse one
        rows = arguments["X"], arguments["y"], arguments.get("bags")
        assert abs(cpu.log_density(*rows).mean() - gpu.log_density(*rows).mean()) < 0.05


@pytest.mark.parametrize(
    "case", [x for x in CASES if x.method in ("ensemble", "vadam(members=5)")], ids=str
)
def test_vectorized_members_take_the_steps_that_threads_take(case):
    """So few that rounding has not yet grown."""
    arguments = case.arguments()
    arguments["method"] = replace(METHODS.resolve(case.method), steps=20)
    rows = arguments["X"], arguments["y"], arguments.get("bags")
    cpu, gpu = (sz.fit(**arguments, device=x).log_density(*rows) for x in ("cpu", "gpu"))
    np.testing.assert_allclose(gpu, cpu, atol=1e-3)


@pytest.mark.parametrize("method", ["exact", "cavi"])
def test_closed_forms_are_the_same_on_the_gpu(method):
    cpu, gpu = (
        sz.fit(*easy_problem("normal"), method=method, device=d, **CONJUGATE).summary()
        for d in ("cpu", "gpu")
    )
    np.testing.assert_allclose(gpu, cpu, atol=1e-8)


def test_predictions_keep_their_precision():
    X, y = easy_problem("normal")
    fit = sz.fit(X, y, method="vadam", device="cpu")
    with jax.default_device(jax.devices("cpu")[0]):
        expected = fit.predict(X)
    np.testing.assert_allclose(fit.predict(X), expected, atol=1e-9)
