import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import shrinkzoo as sz
from shrinkzoo.models.priors import PRIORS
from tests.problems import CONJUGATE


@pytest.fixture
def _registered(monkeypatch):
    monkeypatch.setattr(PRIORS, "_members", dict(PRIORS))
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_prior.py"))


@pytest.mark.usefixtures("_registered")
@pytest.mark.parametrize("method", ["nuts", "gibbs", "cavi", "vadam"])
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


def test_built_in_names_are_protected():
    with pytest.raises(sz.InputError, match="built-in"):
        sz.register_prior("Horseshoe")
    with pytest.raises(sz.InputError, match="not a subclass"):
        sz.register_prior("mine")(dict)
