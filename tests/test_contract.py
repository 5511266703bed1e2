"""What holds for every prior, method and likelihood."""

from itertools import product

import numpy as np
import pytest

import shrinkzoo as sz
from shrinkzoo.models.priors import PRIORS
from tests.marks import slow
from tests.problems import easy_problem

PROPER = [name for name, prior in PRIORS.items() if prior.proper]
SHORT = {
    "gibbs": "gibbs(chains=1, warmup=150, draws=200)",
    "nuts": "nuts(chains=1, warmup=150, draws=200)",
    "svi": "svi(steps=600, mc_samples=1)",
    "vadam": "vadam(steps=600, mc_samples=1)",
}
EFFECT = {"normal": 1.5, "bernoulli": 1.5, "categorical": 2.4}

pytestmark = [pytest.mark.brief, pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")]


def check_fit(prior, method, likelihood, **options):
    X, y = easy_problem(likelihood)
    fit = sz.fit(X, y, prior=prior, method=SHORT[method], likelihood=likelihood, **options)
    summary = fit.summary()
    assert np.isfinite(summary[["mean", "sd", "lower", "upper"]]).all(axis=None)
    assert (summary["lower"] <= summary["upper"]).all()

    effects = summary["mean"].filter(regex=r"^x\d").to_numpy().reshape(3, -1)
    effects = effects[:, -1] - effects[:, 0] if likelihood == "categorical" else effects[:, 0]
    np.testing.assert_allclose(effects, [EFFECT[likelihood], 0, 0], atol=0.7)

    new_X, new_y = easy_problem(likelihood, seed=1)
    guessing = {"normal": -2.0, "bernoulli": -np.log(2), "categorical": -np.log(3)}[likelihood]
    assert fit.log_density(new_X, new_y).mean() > guessing + 0.05
    return fit


def combinations():
    """The quick ones hold every prior, method and likelihood. Most of gibbs compiles only once."""
    quick = {
        ("horseshoe", "nuts", "bernoulli"),
        ("laplace", "svi", "normal"),
        ("r2d2", "vadam", "categorical"),
        *((prior, "gibbs", "normal") for prior in PROPER if prior != "r2d2"),
    }
    return [names if names in quick else slow(*names) for names in product(PROPER, SHORT, EFFECT)]


@pytest.mark.parametrize(("prior", "method", "likelihood"), combinations())
def test_every_combination_finds_the_signal(prior, method, likelihood):
    check_fit(prior, method, likelihood)


@pytest.mark.parametrize("method", SHORT)
@pytest.mark.slow
def test_a_unit_is_included_for_all_classes_or_none(method):
    fit = check_fit("spike-and-slab(per='unit')", method, "categorical", unshrunk=["x2"])
    included = fit.to_arviz(pointwise=False).posterior["weight"] != 0
    assert (included.all("class") == included.any("class")).all()
    assert included.sel(feature="x2").all()
    assert not included.sel(feature="x1").all()


@pytest.mark.parametrize("method", ["nuts", slow("svi"), slow("vadam")])
def test_a_flat_prior_gives_least_squares(method):
    X, y = easy_problem("normal")
    summary = check_fit("flat", method, "normal").summary().iloc[:4]
    exact = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y)[0]
    assert (abs(summary["mean"] - exact) < 0.25 * summary["sd"]).all()
