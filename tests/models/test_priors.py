"""Each hierarchy's draws against the known law of its weights."""

import jax
import numpy as np
import pytest
from numpyro import handlers
from scipy import integrate, special, stats

import shrinkzoo as sz
from shrinkzoo.models.joint import joint
from shrinkzoo.runtime.devices import computing_on
from tests.problems import easy_problem, pose

pytestmark = pytest.mark.brief
DRAWS = 20_000
GRID = np.array([0.02, 0.1, 0.3, 1.0, 2.0, 5.0])


def simulate(prior, columns=1):
    X = np.random.default_rng(0).normal(size=(25, columns))
    choices = {"model": "linear(intercept=False)", "likelihood": "normal(noise=3)"}
    target = pose(X, X[:, 0], prior=prior, standardize=False, **choices).target
    with computing_on():
        keys = jax.random.split(jax.random.key(0), DRAWS)
        draw = jax.jit(jax.vmap(lambda key, target: handlers.seed(joint, key)(target), (0, None)))
        return jax.device_get(draw(keys, target))


def within(law):
    """P(|θ| < x) for a symmetric law."""
    return lambda x: 2 * law.cdf(x) - 1


def mixed(conditional, law):
    """P(|θ| < x) with a scale integrated out, over the quantiles of its law."""
    scales = law.ppf((np.arange(1500) + 0.5) / 1500)
    return lambda x: np.mean(conditional(x, scales))


def gaussian(x, sd):
    return special.erf(x / sd / np.sqrt(2))


def horseshoe(x):
    def density(theta):  # Carvalho, Polson & Scott (2010)
        return np.exp(theta**2 / 2) * special.exp1(theta**2 / 2) / np.sqrt(2 * np.pi**3)

    return 2 * integrate.quad(density, 0, x)[0]


def horseshoe_plus(x):
    def density(scale):  # Bhadra et al. (2017)
        return 4 * np.log(scale) / (np.pi**2 * (scale**2 - 1))

    parts = [(0, 1), (1, np.inf)]
    return sum(integrate.quad(lambda s: density(s) * gaussian(x, s), *part)[0] for part in parts)


def normal_gamma(x, shape):
    def density(theta):  # Griffin & Brown (2010), with variance 1
        width = np.sqrt(1 / (2 * shape))
        constant = np.sqrt(np.pi) * 2 ** (shape - 0.5) * width ** (shape + 0.5)
        bessel = special.kv(shape - 0.5, theta / width)
        return theta ** (shape - 0.5) * bessel / (constant * special.gamma(shape))

    return 2 * integrate.quad(density, 0, x)[0]


def dirichlet_laplace(x, a):
    def density(theta):  # Bhattacharya et al. (2015)
        bessel = special.kv(1 - a, np.sqrt(2 * theta))
        return theta ** ((a - 1) / 2) * bessel / (2 ** ((1 + a) / 2) * special.gamma(a))

    return 2 * integrate.quad(density, 0, x)[0]


def regularized(x, slab_variances):
    squares = stats.halfcauchy.ppf((np.arange(1500) + 0.5) / 1500)[:, None] ** 2 * 0.5**2
    return gaussian(x, np.sqrt(slab_variances * squares / (slab_variances + squares)))


def r2d2(x, odds):  # one weight is Laplace with variance σ² R²/(1 − R²)
    return 1 - np.exp(-x / (3 * np.sqrt(odds / 2)))


@pytest.mark.parametrize(
    ("prior", "probability"),
    [
        ("normal(scale=2)", within(stats.norm(scale=2))),
        ("normal(global_scale=0.5)", lambda x: horseshoe(x / 0.5)),
        ("laplace(scale=0.7)", within(stats.laplace(scale=0.7))),
        ("student-t(df=4, scale=1.5)", within(stats.t(4, scale=1.5))),
        ("horseshoe(scale=1)", horseshoe),
        ("horseshoe-plus(scale=0.5)", lambda x: horseshoe_plus(x / 0.5)),
        ("normal-gamma(shape=0.3, scale=2)", lambda x: normal_gamma(x / 2, 0.3)),
        ("dirichlet-laplace(concentration=0.3, scale=2)", lambda x: dirichlet_laplace(x / 2, 0.3)),
        ("ard(shape=2, rate=3)", within(stats.t(4, scale=np.sqrt(1.5)))),
        ("ridge(shape=2, rate=3)", within(stats.t(4, scale=np.sqrt(1.5)))),
        ("spike-and-slab(inclusion=0.3, scale=2)", lambda x: 0.7 + 0.3 * gaussian(x, 2)),
        ("spike-and-slab(scale=2)", lambda x: 0.5 + 0.5 * gaussian(x, 2)),
        ("regularized-horseshoe(scale=0.5)", mixed(regularized, stats.invgamma(2, scale=8))),
        ("r2d2(r2_mean=0.25, r2_precision=4)", mixed(r2d2, stats.betaprime(1, 3))),
    ],
)
def test_the_marginal_is_the_known_one(prior, probability):
    weights = simulate(prior).weights["weight"].ravel()
    exact = np.array([probability(x) for x in GRID])
    error = (np.abs(weights)[:, None] < GRID).mean(0) - exact
    assert (np.abs(error) < 4 * np.sqrt(exact * (1 - exact) / DRAWS)).all()
    if "spike" in prior:
        assert np.mean(weights == 0) == pytest.approx(probability(0), abs=0.015)


def test_the_horseshoes_global_scale_follows_the_expected_sparsity():
    scale = simulate("horseshoe(expected_nonzero=2)", columns=10).shared["scale"]
    assert stats.kstest(scale, stats.halfcauchy(scale=2 / 8 * 3 / np.sqrt(25)).cdf).pvalue > 0.001


def test_r2d2_shares_out_the_explained_variance():
    squares = simulate("r2d2", columns=4).local_scales["weight"][:, :, 0] ** 2
    # α² is Beta(1/2, 3/2) times a unit exponential.
    np.testing.assert_allclose(squares.mean(0), 1 / 4, rtol=0.05)
    assert np.mean(squares**2) == pytest.approx(2 * stats.beta(0.5, 1.5).moment(2), rel=0.1)


def test_prior_predictive_has_the_exact_variance():
    X = np.array([[1.0, 2.0], [0.0, 0.5]])
    choices = {"model": "linear(intercept=False)", "likelihood": "normal(noise=0.5)"}
    draws = sz.prior_predictive(
        X, prior="normal(scale=2)", standardize=False, draws=DRAWS, **choices
    )
    np.testing.assert_allclose(np.cov(draws.T), 4 * X @ X.T + 0.25 * np.eye(2), rtol=0.05)


def test_prior_predictive_gives_labels_and_finite_numbers(caplog):
    X, y = easy_problem("categorical")
    assert set(sz.prior_predictive(X, y, prior="normal", draws=50).ravel()) == {"a", "b", "c"}
    assert np.isfinite(sz.prior_predictive(X, prior="ard", draws=50)).all()
    assert "so vague" in caplog.text
    with pytest.raises(sz.InputError, match="improper"):
        sz.prior_predictive(X, prior="flat")
