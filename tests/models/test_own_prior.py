import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import shrinkzoo as sz
from shrinkzoo.analysis.comparison.identity import same_model
from shrinkzoo.models import NormalGamma
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.workflow.fit import result_of
from tests.marks import slow
from tests.problems import CONJUGATE, bag_problem, curved_problem

pytestmark = pytest.mark.brief


@pytest.fixture
def _registered(monkeypatch):
    monkeypatch.setattr(PRIORS, "_members", dict(PRIORS))
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_prior.py"))


@pytest.mark.usefixtures("_registered")
@pytest.mark.parametrize("method", ["nuts", slow("svi"), slow("vadam"), "gibbs", "cavi"])
def test_a_registered_prior_matches_quadrature(method, tmp_path, monkeypatch):
    # With shape 1 the normal-gamma is a Laplace of scale τ/√2.
    grid = np.linspace(-2, 4, 6001)
    density = stats.laplace(scale=0.3 / np.sqrt(2)).pdf(grid) * stats.norm(4 * grid).pdf(6.0)
    mean = np.average(grid, weights=density)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=density))

    choices = CONJUGATE | {"prior": "normal_gamma(shape=1, scale=0.3)", "method": method}
    sz.fit([[4.0]], [6.0], **choices).save(tmp_path / "fit.nc")
    monkeypatch.undo()  # the saved fit opens where the prior is unknown
    summary = sz.load(tmp_path / "fit.nc").summary().loc["x0"]
    assert abs(summary["mean"] - mean) < 0.15 * sd
    assert summary["sd"] == pytest.approx(sd, rel=0.15)


@pytest.mark.usefixtures("_registered")
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.parametrize(
    "method",
    [
        "nuts(chains=1, warmup=100, draws=100, max_tree_depth=6)",
        "svi(steps=1500)",
        "vadam(steps=1500)",
    ],
)
@pytest.mark.parametrize("model", ["mlp(hidden=[6])", "mil(instance=[3], bag=[3])"])
@pytest.mark.slow
def test_a_registered_prior_serves_networks(model, method):
    (X, y, bags), (new_X, new_y, new_bags) = (
        bag_problem(seed=seed)
        if "mil" in model
        else (*curved_problem("bernoulli", seed=seed), None)
        for seed in (0, 1)
    )
    choices = {"model": model, "method": method, "likelihood_weight": 1}
    fit = sz.fit(X, y, bags=bags, prior="normal-gamma", **choices)
    assert -fit.log_density(new_X, new_y, new_bags).mean() < 0.4  # guessing gives 0.69
    assert fit.summary()["relevance"].idxmax() == "x0"


@pytest.mark.usefixtures("_registered")
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.slow
def test_a_built_in_prior_and_a_users_of_its_name_are_never_confused(tmp_path, monkeypatch):
    def saved(fit):
        fit.save(tmp_path / "fit.nc")
        return sz.load(tmp_path / "fit.nc")

    def as_the_first_release_saved_it(fit):
        result = result_of(fit)
        setup = replace(result.setup, prior=replace(result.setup.prior, code=None))
        return saved(sz.Fit(replace(result, setup=setup)))

    def posed(fit):
        return result_of(fit).setup, result_of(fit).rows

    choices = CONJUGATE | {"method": "cavi"}
    own = saved(sz.fit([[4.0]], [6.0], **choices | {"prior": "normal-gamma(scale=1.0)"}))
    built_in = saved(sz.fit([[4.0]], [6.0], **choices | {"prior": NormalGamma(scale=1)}))
    early = as_the_first_release_saved_it(own)
    assert own.prior == built_in.prior
    assert same_model(posed(own), posed(early))
    assert result_of(built_in.update([[1.0]], [2.0])).setup.prior.is_built_in
    assert not result_of(early.update([[1.0]], [2.0])).setup.prior.is_built_in

    monkeypatch.undo()
    for fit in (own, early):
        assert not same_model(posed(fit), posed(built_in))
        with pytest.raises(sz.InputError, match="your own, and not the built-in"):
            fit.update([[1.0]], [2.0])


def test_the_first_releases_names_are_reserved():
    with pytest.raises(sz.InputError, match="built-in"):
        sz.register_prior("Horseshoe")
    with pytest.raises(sz.InputError, match="not a subclass"):
        sz.register_prior("mine")(dict)
