import jax
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shrinkzoo as sz
from shrinkzoo.inference import Vadam
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.engine.weight_factor import standard_noise
from shrinkzoo.runtime.devices import computing_on
from tests.marks import slow
from tests.problems import CONJUGATE, conjugate_posterior, correlated, pose

pytestmark = pytest.mark.brief
X, y = correlated(200, 6, 0.5)


@pytest.mark.parametrize("method", [slow("svi"), "vadam", "map"])
def test_a_huge_learning_rate_gives_the_step_and_a_remedy(method):
    with pytest.raises(sz.InputError, match=r"diverged at step \d+.*Lower learning_rate"):
        sz.fit(X, y, method=f"{method}(learning_rate=1e6)", **CONJUGATE)


@pytest.mark.parametrize(
    "method", [slow("svi(steps=20)"), "map(steps=20)", "vadam(steps=400, learning_rate=1e-7)"]
)
def test_an_optimizer_that_got_nowhere_says_so(method):
    with pytest.warns(sz.ConvergenceWarning, match="had not settled"):
        fit = sz.fit(X, y, method=method, **CONJUGATE)
    assert not fit.diagnostics.converged
    assert not fit.diagnostics.trusted


@pytest.mark.slow
def test_an_optax_schedule_sets_the_rate(tmp_path):
    method = Vadam(steps=4000, learning_rate=optax.cosine_decay_schedule(0.2, 4000))
    sz.fit(X, y, method=method, **CONJUGATE).save(tmp_path / "fit.nc")
    fit, (mean, sd, _) = sz.load(tmp_path / "fit.nc"), conjugate_posterior(X, y)
    assert fit.diagnostics.steps == 4000
    assert (abs(fit.summary()["mean"] - mean) < 0.25 * sd).all()


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_the_published_update_widens_sds_by_the_root_of_the_batch_size():
    X, y = correlated(200, 6, 0.0)
    method = "vadam(corrected=False, batch_size=8, steps=8000)"
    ratio = sz.fit(X, y, method=method, **CONJUGATE).summary()["sd"] / conjugate_posterior(X, y)[2]
    assert ratio.median() == pytest.approx(np.sqrt(8), rel=0.25)


@settings(max_examples=3)
@given(st.integers(2, 30), st.integers(1, 12))
def test_an_epoch_counts_every_row_once(rows, batch_size):
    target = pose(np.arange(rows), np.arange(rows), standardize=False, likelihood="normal").target
    batches, counts = Batches.of(target, batch_size), np.zeros(rows)
    with computing_on():
        take, order = jax.jit(batches.take), batches.unshuffled(target)
        for step in range(batches.count):
            batch, order = take(target, order, step, jax.random.key(0))
            assert len(batch.rows.response["y"]) <= batch_size
            positions = np.searchsorted(target.rows.response["y"], batch.rows.response["y"])
            np.add.at(counts, positions, np.asarray(batch.rows.weights))
    np.testing.assert_array_equal(counts, batches.count)


@settings(max_examples=4)
@given(st.lists(st.integers(1, 40), min_size=3, max_size=12), st.integers(1, 5))
def test_an_epoch_of_bags_has_every_instance_once_with_little_padding(sizes, batch_size):
    bags = np.repeat(np.arange(len(sizes)), sizes)
    target = pose(-1 - np.arange(len(bags)), bags, bags=bags, likelihood="normal").target
    batches, seen = Batches.of(target, batch_size), []
    assert batches.capacity <= sum(sizes) / batches.count + max(sizes)
    with computing_on():
        take, order = jax.jit(batches.take), batches.unshuffled(target)
        for step in range(batches.count):
            batch, order = jax.device_get(take(target, order, step, jax.random.key(0)))
            for bag in np.flatnonzero(batch.rows.weights):
                seen += [
                    (batch.rows.response["y"][bag], x)
                    for x in batch.rows.inputs.instances[batch.rows.inputs.bag == bag, 0]
                ]
    assert sorted(seen) == sorted(
        zip(
            target.rows.response["y"][target.rows.inputs.bag],
            target.rows.inputs.instances[:, 0],
            strict=True,
        )
    )


def test_cheap_noise_is_standard_and_uncorrelated():
    noise = standard_noise(jax.random.key(0), {"large": np.zeros((8, 10_000), np.float32)})["large"]
    np.testing.assert_allclose(noise @ noise.T / 10_000, np.eye(8), atol=0.04)
