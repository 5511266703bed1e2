"""Mixtures of variational networks."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit

import shrinkzoo as sz
from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.pruning.survivors import survivors
from shrinkzoo.inference import Vadam
from shrinkzoo.inference.auto import choose_method
from shrinkzoo.inference.engine.loop import Loop
from shrinkzoo.workflow import checkpoint
from shrinkzoo.workflow.fit import Fit, result_of
from tests.marks import slow
from tests.problems import bag_problem, curved_problem, easy_problem, pose

pytestmark = pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
MODEL = "mlp(hidden=[8])"
CHOICES = {"model": MODEL, "prior": "ard(per=unit)", "method": "vadam(members=3, steps=3000)"}
NEW_X, NEW_Y = curved_problem("normal", rows=60, seed=1)


@pytest.fixture(scope="module")
def mixture():
    return sz.fit(*curved_problem("normal"), **CHOICES)


def members_of(fit):
    return [Fit(member) for member in structure.networks(result_of(fit))]


def exported(fit, path):
    fit.to_onnx(path)
    return onnxruntime.InferenceSession(path).run(None, {"X": NEW_X.to_numpy(np.float32)})[0]


def test_its_density_is_the_mean_of_its_members_which_differ(mixture):
    each = [np.exp(member.log_density(NEW_X, NEW_Y)) for member in members_of(mixture)]
    np.testing.assert_allclose(np.exp(mixture.log_density(NEW_X, NEW_Y)), np.mean(each, axis=0))
    means = result_of(mixture).draws["hidden1_weight"].mean(1)
    assert min(np.abs(means[a] - means[b]).max() for a, b in [(0, 1), (0, 2), (1, 2)]) > 0.3


def test_all_members_are_counted_and_pruned(mixture):
    assert (mixture.num_parameters, mixture.multiply_adds) == (3 * 41, 3 * 32)
    small, each = mixture.prune(), [member.prune() for member in members_of(mixture)]
    assert small.num_parameters == sum(member.num_parameters for member in each) < 3 * 41
    assert small.multiply_adds == sum(member.multiply_adds for member in each)
    expected = np.mean([member.predict(NEW_X)["mean"] for member in each], axis=0)
    np.testing.assert_allclose(small.predict(NEW_X)["mean"], expected)
    assert [layer.all_weights for layer in survivors(result_of(small))] == [3 * 24, 3 * 8]


@pytest.mark.parametrize("keep", [0, 2, 20, 200])
def test_keep_bounds_the_whole_mixture(mixture, keep):
    small = mixture.prune(keep=keep)
    arrays = [x for name, x in result_of(small).draws.items() if name != "noise"]
    assert small.num_parameters == sum(array.any(1).sum() for array in arrays)
    assert min(keep, 3 * 41) - 3 <= small.num_parameters <= keep


def test_a_small_keep_drops_members_and_starves_none(mixture, caplog):
    first = members_of(mixture)[0]
    keep = first.prune().num_parameters
    small = mixture.prune(keep=keep)
    assert "Kept 1 of 3 members" in caplog.text
    pd.testing.assert_frame_equal(small.predict(NEW_X), first.prune(keep=keep).predict(NEW_X))


def test_the_export_averages_the_members(mixture, tmp_path):
    small, path = mixture.prune(), tmp_path / "model.onnx"
    each = [exported(member, path) for member in members_of(small)]
    np.testing.assert_allclose(exported(small, path), np.mean(each, axis=0), rtol=1e-5)
    np.testing.assert_allclose(exported(small, path)[:, 0], small.predict(NEW_X)["mean"], atol=0.5)


def test_a_saved_mixture_is_still_pruned_whole(mixture, tmp_path):
    mixture.save(tmp_path / "fit.nc")
    again = sz.load(tmp_path / "fit.nc")
    assert again.num_parameters == mixture.num_parameters
    pd.testing.assert_frame_equal(again.prune().predict(NEW_X), mixture.prune().predict(NEW_X))


def test_an_interrupted_mixture_resumes_to_the_same_fit(mixture, tmp_path, monkeypatch):
    compute, steps = Loop._compute, []

    def dying(loop, *arguments):
        if sum(steps) >= 1500 and not resumed:
            raise KeyboardInterrupt
        chunk = compute(loop, *arguments)
        steps.append(chunk[0])
        return chunk

    monkeypatch.setattr(Loop, "_compute", dying)
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    resumed = False
    with pytest.raises(KeyboardInterrupt):
        sz.fit(*curved_problem("normal"), **CHOICES, checkpoint=tmp_path)
    resumed = True
    again = sz.fit(*curved_problem("normal"), **CHOICES, checkpoint=tmp_path)
    pd.testing.assert_frame_equal(again.predict(NEW_X), mixture.predict(NEW_X), check_exact=True)
    assert sum(steps) == 3000


@pytest.mark.slow
def test_a_binomial_mixture_finds_the_true_probabilities(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-2, 2, size=(400, 3))).add_prefix("x")
    chances = expit(2 * X["x0"].abs() - 2)
    trials = np.full(400, 20)
    fit = sz.fit(X, rng.binomial(trials, chances), trials=trials, **CHOICES).prune()
    fit.to_onnx(path := tmp_path / "model.onnx")
    found = onnxruntime.InferenceSession(path).run(None, {"X": X.to_numpy(np.float32)})[0]
    np.testing.assert_allclose(found[:, -1], chances, atol=0.06)
    np.testing.assert_allclose(fit.predict(X, trials=trials)["mean"], 20 * chances, atol=1.2)


def test_selection_pools_the_members(mixture):
    with pytest.warns(UserWarning, match="not trusted"):
        assert list(mixture.selection().query("selected").index) == ["x0"]
    with pytest.warns(UserWarning, match="not trusted"):
        tables = [fit.selection(negligible=0.1) for fit in (mixture, *members_of(mixture))]
    pooled, *each = (table["probability"] for table in tables)
    np.testing.assert_allclose(pooled, np.mean(each, axis=0), atol=0.1)  # each takes 200 draws


def test_auto_takes_a_mixture_for_few_labels_if_there_is_room():
    X, y, bags = bag_problem()
    few = pose(X, y, bags=bags).target
    assert choose_method(few, lambda *_: True)[0] == Vadam(members=5, steps=4000)
    assert choose_method(few, lambda *_: False)[0] == Vadam()
    in_minibatches = pose(np.tile(X, (20, 1)), np.tile(y, 20), bags=np.tile(bags, 20)).target
    assert choose_method(in_minibatches, lambda *_: True)[0] == Vadam(members=5, steps=6500)
    for X, y in (curved_problem("bernoulli", 2000), curved_problem("normal", 50)):
        assert choose_method(pose(X, y, model="mlp").target, lambda *_: True)[0] == Vadam()


def test_members_are_refused_where_they_mean_nothing():
    with pytest.raises(sz.InputError, match="members=2 is for networks"):
        sz.fit(*easy_problem("normal"), method="vadam(members=2)")
    with pytest.raises(sz.InputError, match="members of vadam"):
        Vadam(members=0)
    with pytest.raises(sz.InputError, match="cannot honour members=2"):
        Vadam(members=2).optax(100)


@pytest.mark.parametrize("method", [slow(name) for name in ("vprop", "vogn", "von", "ivon")])
def test_each_natural_gradient_method_takes_members(method):
    X, y = curved_problem("bernoulli")
    small = sz.fit(X, y, model=MODEL, method=f"{method}(members=2)").prune()
    assert len(members_of(small)) == 2
    X, y = curved_problem("bernoulli", seed=1)
    assert np.mean(small.predict(X).idxmax(axis=1) == y) > 0.9
