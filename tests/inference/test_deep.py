import numpy as np
import pytest
from scipy.stats import norm
from sklearn.datasets import make_moons

import shrinkzoo as sz
from shrinkzoo.models import NormalJeffreys
from tests.marks import slow
from tests.problems import CONJUGATE, conjugate_posterior, correlated, easy_problem

ANGLES = np.linspace(0, 2 * np.pi, 100)
FAR = 4 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) + [0.5, 0.25]


@pytest.mark.parametrize("method", ["sgld(steps=20000)", "constant-sgd(chains=1)"])
def test_a_walk_matches_the_conjugate_posterior(method):
    X, y = correlated(500, 6, 0.7)
    (means, sds, _), fit = conjugate_posterior(X, y), sz.fit(X, y, method=method, **CONJUGATE)
    assert (abs(fit.summary()["mean"] - means) < 0.25 * sds).all()
    np.testing.assert_allclose(fit.summary()["sd"], sds, rtol=0.25)
    assert (fit.diagnostics.converged, fit.diagnostics.trusted) == (True, False)


@pytest.mark.slow
def test_the_scalar_step_gives_every_weight_the_same_variance():
    """Mandt et al.: where the gradient's covariance is the Hessian A, Σ = dim / tr A · I."""
    X, y = correlated(1000, 2, 0)
    X = X * [1, 2]
    fit = sz.fit(X, y, method="constant-sgd(preconditioner=scalar, chains=1)", **CONJUGATE)
    np.testing.assert_allclose(fit.summary()["sd"], np.sqrt(2 / np.sum(X**2)), rtol=0.15)


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.parametrize(
    "method",
    [
        "ensemble(members=3, steps=2000)",
        slow("sgld(chains=2, steps=10000)"),
        "mc-dropout(steps=2000)",
        "variational-dropout(steps=3000)",
    ],
)
def test_two_moons(method, tmp_path):
    """benchmarks/moons.py runs each at its defaults."""
    (X, y), (new_X, new_y) = (make_moons(x, noise=0.2, random_state=x) for x in (200, 400))
    sz.fit(X, y, model="mlp(hidden=[20])", method=method).save(tmp_path / "fit.nc")
    fit = sz.load(tmp_path / "fit.nc")
    assert -fit.log_density(new_X, new_y).mean() < 0.25
    assert fit.uncertainty(FAR)["epistemic"].mean() > fit.uncertainty(new_X)["epistemic"].mean()
    assert sz.compare({"fit": fit}).table["verdict"].item() == "unchecked"
    assert not fit.diagnostics.trusted


def test_the_divergence_from_the_log_uniform_prior_is_that_of_molchanov():
    locs, standard = np.array([1e-4, 0.3, 1, 3, 30]), norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    exact = np.log(abs(locs[:, None] + standard)).mean(1)
    found = NormalJeffreys().divergence(locs, np.ones(5))
    np.testing.assert_allclose(found, exact - exact[0], atol=0.02)


@pytest.mark.parametrize("method", [slow("variational-dropout"), slow("auto"), "cavi"])
def test_normal_jeffreys_keeps_only_the_signal_and_is_never_trusted(method):
    fit = sz.fit(*easy_problem("normal"), prior="normal-jeffreys", method=method)
    np.testing.assert_allclose(fit.summary()["mean"][:3], [1.5, 0, 0], atol=0.15)
    assert "improper" in fit.diagnostics.problems[0]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"method": "ensemble"}, "hidden units"),
        ({"method": "mc-dropout(rate=1)", "model": "mlp"}, "rate"),
        ({"method": "sgld", "prior": "spike-and-slab"}, "point mass"),
        ({"method": "nuts", "prior": "normal-jeffreys"}, "improper"),
        ({"method": "constant-sgd(batch_size=150)"}, "under the 150 rows"),
        ({"method": "variational-dropout", "prior": "ard"}, "normal-jeffreys"),
    ],
)
def test_what_cannot_work_is_refused(choices, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(*easy_problem("normal"), **choices)
