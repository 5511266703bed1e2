"""A GPU's results against the CPU's. These import neither ArviZ nor scikit-learn."""

import jax
import numpy as np
import pytest

import shrinkzoo as sz
from tests.problems import CONJUGATE, bag_problem, easy_problem

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU"),
    pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning"),
]
METHODS = [
    "gibbs(draws=2000)",
    "nuts(warmup=500, draws=500)",
    "svi",
    "vadam(batch_size=50)",
    "ivon",
]
CASES = [("horseshoe", "normal"), ("ard", "bernoulli"), ("spike-and-slab", "categorical")]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("prior", "likelihood"), CASES)
def test_the_gpu_agrees_with_the_cpu(prior, likelihood, method):
    X, y = easy_problem(likelihood)
    cpu, gpu = (sz.fit(X, y, prior=prior, method=method, device=d) for d in ("cpu", "gpu"))
    assert (cpu.diagnostics.device, gpu.diagnostics.device) == ("cpu", "gpu")
    assert gpu.diagnostics.chain_method in (None, "vectorized")
    expected, found = cpu.summary(), gpu.summary()
    sd = expected["sd"].clip(lower=0.05)  # a weight that is rarely included has a noisy sd
    assert (abs(found["mean"] - expected["mean"]) < 0.3 * sd).all()
    assert (abs(found["sd"] - expected["sd"]) < 0.3 * sd).all()


@pytest.mark.parametrize(("method", "prior"), [("vadam", "ard"), ("map", "laplace(scale=1)")])
def test_a_network_learns_the_same_on_the_gpu(method, prior):
    X, y, bags = bag_problem()
    options = {"bags": bags, "method": method, "prior": prior, "likelihood_weight": 4}
    cpu, gpu = (sz.fit(X, y, device=d, **options).predict(X, bags) for d in ("cpu", "gpu"))
    assert abs(cpu - gpu).mean(axis=None) < 0.05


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
