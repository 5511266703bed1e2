"""Networks under every prior, method and likelihood: each pairing that has code of its own."""

import numpy as np
import pytest
from scipy.special import expit

import shrinkzoo as sz
from shrinkzoo.inference.tuning.tempering import Tempering
from shrinkzoo.models.joint import Draw
from tests.marks import slow
from tests.problems import bag_problem, curved_problem, pose

GUESSING = {"normal": -3.9, "bernoulli": -np.log(2), "categorical": -np.log(3)}

pytestmark = pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")


@pytest.mark.parametrize(
    ("prior", "method", "likelihood"),
    [
        slow("spike-and-slab(per=unit)", "nuts", "normal"),
        slow("spike-and-slab", "svi", "categorical"),
        slow("horseshoe(per=unit)", "svi(guide=low-rank)", "bernoulli"),
        slow("spike-and-slab(per=unit)", "ivon", "bernoulli"),
        slow("laplace", "vadam(batch_size=64)", "categorical"),
        slow("regularized-horseshoe", "vogn", "normal"),
        slow("r2d2", "von", "bernoulli"),
        slow("ridge", "von(hessian=full)", "categorical"),
        ("student-t(scale=1, per=unit)", "map", "categorical"),
    ],
)
def test_a_network_finds_what_no_linear_model_can(prior, method, likelihood):
    name, _, options = method.rstrip(")").partition("(")
    budget = "chains=1, warmup=150, draws=50, max_tree_depth=6" if name == "nuts" else "steps=1500"
    choices = {"prior": prior, "method": f"{name}({budget}, {options})", "unshrunk": "x2"}
    fit = sz.fit(*curved_problem(likelihood), model="mlp(hidden=[8])", **choices)
    held_out = curved_problem(likelihood, seed=1)
    assert fit.log_density(*held_out).mean() > GUESSING[likelihood] + 0.3


@pytest.mark.parametrize(
    "method",
    ["vadam", "vprop", "vogn", "von", "ivon", "svi"],
)
@pytest.mark.slow
def test_every_optimizer_comes_close_to_adam_on_an_easy_problem(method, adam_loss):
    fit = sz.fit(*curved_problem("bernoulli"), model="mlp(hidden=[8])", method=method)
    assert fit.diagnostics.converged
    assert -fit.log_density(*curved_problem("bernoulli", seed=1)).mean() < adam_loss + 0.05


@pytest.fixture(scope="module")
def adam_loss():
    choices = {"model": "mlp(hidden=[8])", "prior": "flat", "method": "map(steps=1000)"}
    fit = sz.fit(*curved_problem("bernoulli"), **choices)
    loss = -fit.log_density(*curved_problem("bernoulli", seed=1)).mean()
    assert loss < 0.25
    return loss


@pytest.mark.slow
def test_networks_are_judged_by_their_predictions():
    X, y = curved_problem("normal", rows=40)
    choices = {"model": "mlp(hidden=[6], activation=tanh)", "prior": "normal(scale=0.5)"}
    choices |= {"likelihood": "normal(noise=10)"}
    fits = {f"nuts {seed}": sz.fit(X, y, method="nuts", seed=seed, **choices) for seed in (0, 1)}
    fits |= {"vadam": sz.fit(X, y, method="vadam", **choices), "cut": fits["nuts 0"].prune(keep=9)}
    table = sz.compare(fits).table
    assert list(table["verdict"]) == ["reference", "agrees", "disagrees", "unchecked"]
    assert "of the predictions checked" in table.loc["vadam", "reason"]
    assert fits["cut"].diagnostics.r_hat == fits["nuts 0"].diagnostics.r_hat


@pytest.mark.slow
def test_few_labels_are_tempered_only_if_that_validates_and_it_is_said():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(440, 60))
    truth = X[:, :12].sum(1) > 0
    choices = {"model": "mlp(hidden=[10], activation=tanh)", "method": "vadam(steps=1500)"}
    fit = sz.fit(X[:60], truth[:60], **choices)
    assert any("tempered with weight" in problem for problem in fit.diagnostics.problems)
    assert fit.log_density(X[60:], truth[60:]).mean() > -0.55  # untempered, −0.67; chance, −0.69
    noise = rng.random(440) < 0.5
    assert sz.fit(X[:60], noise[:60], **choices).log_density(X[60:], noise[60:]).mean() > -0.75


def test_prior_draws_come_by_bag_in_order_of_appearance():
    X, _, bags = bag_problem(12)
    forward, backward = (
        sz.prior_predictive(X[::step], bags=bags[::step], prior="normal(scale=1)", draws=5)
        for step in (1, -1)
    )
    assert forward.shape == (5, 12)
    np.testing.assert_array_equal(forward, backward[:, ::-1])


def test_calibration_draws_back_the_network_and_not_the_offset():
    offset = np.linspace(1, 5, 400)
    y = np.random.default_rng(0).random(400) < expit(offset - 3)
    target = pose(np.arange(400) % 7, y, model="mlp", offset=offset).target
    draws = Draw({"output_weight": np.ones((50, 1)), "output_bias": np.ones(1)}, {}, {}, {})
    bias = Tempering(confidence=1e-9).calibrate(draws, target).weights["output_bias"]
    assert expit(bias + offset).mean() == pytest.approx(y.mean(), abs=0.002)
