import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
import pytest
from flax import nnx
from numpyro import handlers
from numpyro.infer import Predictive

import shrinkzoo as sz
from shrinkzoo.inference import Ivon, Vadam, Von
from shrinkzoo.models import ARD, Normal
from shrinkzoo.models.priors import PRIORS
from tests.marks import slow
from tests.problems import conjugate_posterior, correlated

EXAMPLES = Path(__file__).parents[1] / "examples"
TRUTH = [2, -1, *[0] * 8]


@pytest.mark.slow
def test_a_prior_drops_into_a_numpyro_model():
    found = runpy.run_path(str(EXAMPLES / "own_model.py"))
    for draws in (found["sampled"], found["fitted"]):
        np.testing.assert_allclose(draws["beta"].mean(0), TRUTH, atol=0.12)
        assert draws["beta"][:, 0].std() == pytest.approx(0.5 / 200**0.5, rel=0.25)
        assert draws["noise"].mean() == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("name", [name for name, prior in PRIORS.items() if prior.proper])
def test_every_prior_declares_weights_of_any_shape(name):
    def model():
        return PRIORS[name]().sample("kernel", (3, 2, 4)), PRIORS[name]().sample("beta", 5)

    assert [x.shape for x in jax.eval_shape(handlers.seed(model, 0))] == [(3, 2, 4), (5,)]


@pytest.mark.parametrize("method", [Vadam, slow(Ivon)])
def test_svi_finds_the_exact_mean_field_posterior(method):
    X, y = correlated(200, 5, 0.5)

    def model():
        numpyro.sample("y", dist.Normal(X @ Normal(scale=1).sample("beta", 5)), obs=y)

    params = method(steps=4000).svi(model).run(jax.random.key(0), 4000, progress_bar=False).params
    means, _, sds = conjugate_posterior(X, y)
    assert (abs(params["weight_loc"]["beta.standard"] - means) < 0.25 * sds).all()
    np.testing.assert_allclose(params["weight_precision"]["beta.standard"] ** -0.5, sds, rtol=0.25)


@pytest.mark.slow
def test_svi_follows_moving_supports_distant_means_and_names_like_a_priors():
    X, y = correlated(100, 2, 0)

    def model():
        inner = numpyro.sample("inner", dist.Uniform(0, numpyro.sample("top", dist.Uniform(0, 10))))
        numpyro.sample("near 8", dist.Normal(inner, 0.1), obs=8.0)
        level = numpyro.sample("b.level", dist.Normal(170, 50))
        numpyro.sample("y", dist.Normal(level + X @ ARD().sample("b", 2)), obs=y + 172)

    svi = Vadam(steps=4000).svi(model)
    params = svi.run(jax.random.key(0), 4000, progress_bar=False).params
    draws = Predictive(svi.guide, params=params, num_samples=1000)(jax.random.key(1))
    assert draws["inner"].mean() == pytest.approx(8, abs=0.05)
    assert (draws["top"] > draws["inner"]).all()
    assert draws["b.level"].mean() == pytest.approx(172, abs=0.3)


def test_what_would_mislead_is_refused():
    params = {"weight": {"a": jnp.ones(2), "b": jnp.ones(2)}, "bias": jnp.ones(())}
    optimizer = Vadam().optax(9, mask={"weight": True, "bias": False})
    with pytest.raises(sz.InputError, match="batch_size"):
        optimizer.update(params, optimizer.init(params), params)
    with pytest.raises(sz.InputError, match="structure"):
        Vadam().optax(9, mask={"W": True, "b": False}).init(params)
    with pytest.raises(sz.InputError, match="cannot honour batch_size"):
        Vadam(batch_size=3).svi(print)
    with (
        pytest.raises(sz.InputError, match="plate"),
        handlers.seed(rng_seed=0),
        numpyro.plate("p", 2),
    ):
        ARD().sample("b", 5)


def test_a_training_loop_prunes():
    found = runpy.run_path(str(EXAMPLES / "own_loop.py"))
    np.testing.assert_allclose(found["params"]["weight"], TRUTH, atol=0.1)
    np.testing.assert_allclose(found["sds"]["weight"][:2], 1000**-0.5, rtol=0.25)
    assert found["sds"]["weight"][2:].min() < 0.3 * 1000**-0.5


@pytest.mark.parametrize("method", [Ivon, Von])
def test_a_training_loop_finds_the_exact_mean_field_posterior(method):
    X, y = correlated(200, 5, 0.3)
    optimizer = method(steps=10_000).optax(200, "normal(scale=1)")
    curvature = {"curvature": np.mean(X**2, 0)} if method is Von else {}

    def step(carry, key):
        sample = optimizer.sample(key, *carry)
        gradient = jax.grad(lambda weights: optax.l2_loss(X @ weights, y).mean())(sample)
        updates, state = optimizer.update(gradient, carry[1], carry[0], sample=sample, **curvature)
        return (carry[0] + updates, state), None

    start, keys = jnp.zeros(5), jax.random.split(jax.random.key(0), 10_000)
    (weights, state), _ = jax.lax.scan(step, (start, optimizer.init(start)), keys)
    means, _, sds = conjugate_posterior(X, y)
    assert (abs(weights - means) < 0.25 * sds).all()
    np.testing.assert_allclose(optimizer.sds(weights, state), sds, rtol=0.25)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_a_flax_module_is_pruned_and_saved(tmp_path, monkeypatch):
    found = runpy.run_path(str(EXAMPLES / "own_module.py"))
    small, X, y = found["small"], found["new_X"], found["new_y"]
    assert small.num_parameters < found["fit"].num_parameters / 4
    assert np.mean(small.predict(X).idxmax(axis=1) == y) > 0.9
    small.save(path := tmp_path / "fit.nc")
    assert sz.load(path, model=found["module"]).predict(X).equals(small.predict(X))
    with pytest.raises(sz.InputError, match=r"load\(path, model=module\)"):
        sz.load(path)
    with pytest.raises(sz.InputError, match="not this fit's"):
        sz.load(path, model=nnx.Linear(64, 3, rngs=nnx.Rngs(0)))
    monkeypatch.setattr(nnx, "relu", nnx.tanh)
    with pytest.raises(sz.InputError, match="computes something else"):
        sz.load(path, model=found["module"])
    with pytest.raises(sz.InputError, match=r"must map \(rows, 64\) to \(rows, 1\)"):
        sz.fit(X, y > 0, model=found["module"])
