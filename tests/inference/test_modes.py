"""A signal in the difference of collinear predictors: found, weighed exactly, or not trusted."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import shrinkzoo as sz
from shrinkzoo.inference.base import Checks, Posterior, Run
from shrinkzoo.inference.engine.mixing import Mixing, measure_mixing
from shrinkzoo.inference.gaussian.linalg import unstack
from shrinkzoo.inference.mcmc.diagnostics import Tally, diagnose_chains
from shrinkzoo.inference.mcmc.modes.check import check_modes
from shrinkzoo.inference.mcmc.modes.survey import find_landmarks, search_for
from shrinkzoo.models.joint import Draw
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.runtime.devices import computing_on
from tests.marks import slow
from tests.problems import pose

UNCONVERGED = pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")


def hidden(rows=100, columns=10, apart=0.01, seed=0):
    """X, in which x₁ = x₀ + apart · z, and that z."""
    rng = np.random.default_rng(seed)
    X, z = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    X[:, 1] = X[:, 0] + apart * z
    return X, z


def outcome(z, likelihood="normal", noise=0.3):
    rng = np.random.default_rng(1)
    by_likelihood = {
        "bernoulli": lambda: 4 * z + rng.logistic(size=len(z)) > 0,
        "categorical": lambda: np.digitize(5 * z + rng.logistic(size=len(z)), [-2, 2]),
        "poisson": lambda: rng.poisson(np.exp(1 + z)),
        "negative-binomial": lambda: rng.poisson(np.exp(1 + z) * rng.gamma(10, 0.1, len(z))),
        "gamma": lambda: np.exp(z) * rng.gamma(10, 0.1, len(z)),
        "lognormal": lambda: np.exp(z + noise * rng.normal(size=len(z))),
    }
    return by_likelihood.get(likelihood, lambda: z + noise * rng.normal(size=len(z)))()


def assert_found(fit, X, y, columns=(0, 1)):
    """The answer is least squares on the true columns, less the prior's pull on a clear effect.

    By Tweedie's formula, tails that fall as 1/b² move an estimate b of variance v by −2v/b.
    """
    design = np.asarray(X)[:, columns] - np.asarray(X)[:, columns].mean(0)
    estimates, misfit = np.linalg.lstsq(design, y - y.mean())[:2]
    variances = misfit[0] / len(y) * np.sum(np.linalg.pinv(design) ** 2, axis=1)
    expected = estimates - 2 * variances / estimates
    summary = fit.summary()
    assert fit.diagnostics.trusted
    np.testing.assert_allclose(summary["mean"].iloc[list(columns)], expected, rtol=0.03)
    assert summary.loc["noise", "mean"] == pytest.approx(np.sqrt(misfit[0] / len(y)), rel=0.1)


def calls(rows=100):
    rng = np.random.default_rng(2)
    start = rng.uniform(1.70e9, 1.73e9, rows).round()
    X = pd.DataFrame({"start": start, "end": start + rng.uniform(10, 3600, rows).round()})
    X[["load", *"abcdefg"]] = rng.normal(size=(rows, 8))
    return X, 0.01 * (X["end"] - X["start"]) + 2 * X["load"] + 2 * rng.normal(size=rows)


@pytest.mark.parametrize("method", ["auto", slow("nuts")])
def test_a_cost_follows_the_time_between_start_and_end(method):
    X, y = calls()
    assert_found(sz.fit(X, y, method=method), X, y, columns=(0, 1, 2))


@pytest.mark.parametrize(("apart", "seed"), [(0.01, 0), (0.01, 1), (0.04, 2), (0.0014, 3)])
def test_the_default_fit_finds_a_pair(apart, seed):
    X, z = hidden(apart=apart, seed=seed)
    assert_found(sz.fit(X, outcome(z), seed=seed), X, outcome(z))


def test_it_finds_a_sum_whose_parts_are_not_alike():
    X, z = hidden()
    X[:, 1] += X[:, 2]
    assert_found(sz.fit(X, outcome(z)), X, outcome(z), columns=(0, 1, 2))


@pytest.mark.parametrize("prior", [None, "spike-and-slab"])
def test_it_finds_a_pair_among_more_columns_than_rows(prior):
    X, z = hidden(50, 60, apart=0.02)
    assert_found(sz.fit(X, outcome(z, noise=0.1), prior=prior), X, outcome(z, noise=0.1))


@pytest.mark.parametrize("columns", [12, 400])
@pytest.mark.parametrize("kind", ["two pairs", "triple", "nested", "sum", "copies", "cluster"])
def test_the_search_finds_any_collinear_set(kind, columns):
    X, z = hidden(columns=columns, apart=0.002)
    rng = np.random.default_rng(3)
    other = rng.normal(size=100)
    needed = {0, 1, 2}
    if kind == "two pairs":
        X[:, 3] = X[:, 2] + 0.002 * other
        z, needed = z + other, {0, 1, 2, 3}
    elif kind == "triple":
        X[:, 2] = X[:, 0] + 0.002 * other
        z = z - other / 2
    elif kind == "nested":
        X[:, 1] = X[:, 0] + 0.1 * other
        X[:, 2] = 2 * X[:, 1] - X[:, 0] + 0.01 * z
    elif kind == "copies":
        X[:, 2:4] = X[:, :2] * [1, -2]
        needed = set()  # either copy will do
    elif kind == "sum":
        X[:, 1] += X[:, 2]
    else:
        X[:, 2:9] = X[:, :1] + 0.002 * rng.normal(size=(100, 7))
        needed = {0, 1}
    target = pose(X, outcome(z), unshrunk="x2" if kind == "sum" else ()).target
    ladder = search_for(target).ladder()
    inputs = [*target.layout.shrunk, *target.layout.unshrunk]
    assert needed <= {inputs[column] for column in ladder[0].columns[:-1]}
    assert ladder[0].log_likelihood > ladder[-1].log_likelihood + 80


@pytest.mark.parametrize("method", ["gibbs(draws=4000)", slow("nuts(draws=4000)")])
@UNCONVERGED
def test_chains_share_their_time_between_two_modes_by_their_mass(method):
    """Under a normal prior the posterior of its scale and the noise is a sum over a grid."""
    X, z = hidden(40, 3)
    y = outcome(z, noise=0.86)
    log_scales, noises = np.linspace(-9, 9, 300), np.linspace(0.3, 2.5, 120)
    spreads, axes = np.linalg.eigh(X @ X.T)
    variances = np.exp(2 * log_scales)[:, None, None] * spreads.clip(0) + noises[:, None] ** 2
    evidence = stats.norm.logpdf(axes.T @ y, scale=np.sqrt(variances)).sum(2) - noises**2 / 2
    chances = special.softmax(special.logsumexp(evidence, 1) - np.log(np.cosh(log_scales)))
    share = chances[log_scales > np.log(10)].sum()
    assert 0.2 < share < 0.8
    assert chances[np.searchsorted(log_scales, np.log(5))] < chances.max() / 100

    choices = {"model": "linear(intercept=False)", "likelihood": "normal(noise_scale=1)"}
    fit = sz.fit(X, y, prior="normal", method=method, standardize=False, **choices)
    scales = fit.to_arviz(pointwise=False).posterior["scale"].to_numpy()
    matches = np.allclose((scales > 10).mean(1), share, atol=0.06)
    # NUTS tunes its steps to one of two such unlike modes, diverges in the other, and says so.
    assert matches or (method.startswith("nuts") and not fit.diagnostics.trusted)


@pytest.mark.parametrize("method", ["gibbs(draws=4000)", slow("nuts(draws=4000)")])
@UNCONVERGED
def test_a_logistic_pair_is_included_as_often_as_quadrature_says(method):
    X, z = hidden(150, 2, apart=0.02)
    y = 0.85 * z + np.random.default_rng(1).logistic(size=150) > 0
    signs = 2 * y - 1
    first, second = np.meshgrid(np.linspace(-2, 2, 161), np.linspace(-30, 130, 321))

    def evidence(weights, step):
        fit = -np.logaddexp(0, -signs * (weights @ X.T)).sum(-1)
        return special.logsumexp(
            fit + stats.norm.logpdf(weights, scale=50).sum(-1, where=weights != 0)
        ) + np.log(step)

    line = np.linspace(-2, 2, 160)[:, None]
    log_masses = [
        -150 * np.log(2),
        evidence(line * [1, 0], 4 / 159) + special.logit(0.2),
        evidence(line * [0, 1], 4 / 159) + special.logit(0.2),
        evidence(np.stack([first - second, second], -1) + 1e-9, 0.0125) + 2 * special.logit(0.2),
    ]
    both = special.softmax(log_masses)[3]
    assert 0.1 < both < 0.9
    prior = "spike-and-slab(scale=50, inclusion=0.2)"
    fit = sz.fit(
        X, y, model="linear(intercept=False)", prior=prior, method=method, standardize=False
    )
    weights = fit.to_arviz(pointwise=False).posterior["weight"].to_numpy()
    assert (weights != 0).all(-1).mean() == pytest.approx(both, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("likelihood", "method"),
    [
        *(
            (name, "gibbs")
            for name in ("student-t", "bernoulli", "categorical", "negative-binomial")
        ),
        *((name, "nuts") for name in ("bernoulli", "poisson", "gamma", "lognormal")),
    ],
)
@UNCONVERGED
def test_every_likelihood_finds_a_pair(likelihood, method):
    """A softmax's pair has a mode for each class that can be the shrunk one, and may not mix."""
    X, z = hidden(300, 5)
    method += "(draws=1000)" * (likelihood == "categorical")
    fit = sz.fit(X, outcome(z, likelihood), likelihood=likelihood, method=method)
    weights = fit.to_arviz(pointwise=False).posterior["weight"].mean(("chain", "draw")).to_numpy()
    slopes = weights if weights.ndim == 1 else weights[:, -1] - weights[:, 0]
    assert fit.diagnostics.trusted or likelihood == "categorical"
    assert np.corrcoef(X @ slopes, z)[0, 1] > 0.99


@pytest.mark.brief
@pytest.mark.parametrize(
    "likelihood",
    [
        *("normal", "bernoulli", "categorical"),
        *map(slow, ("negative-binomial", "student-t", "poisson", "gamma", "lognormal")),
    ],
)
def test_chains_that_agree_on_a_poor_mode_are_not_trusted(likelihood):
    X, z = hidden(300, 5)
    problem = pose(X, outcome(z, likelihood), likelihood=likelihood)
    target = problem.target

    def checked(estimate):
        weights = np.zeros((6, target.layout.num_outputs))
        weights[estimate.columns] = estimate.weights
        draw = Draw(
            unstack(target, jax.numpy.asarray(weights)), {}, {}, estimate.expansion.parameters
        )
        draws = jax.tree.map(lambda x: np.broadcast_to(x, (4, 10, *np.shape(x))), draw)
        agreed = Posterior(draws, {}, Run(Checks(True, (), 10, 40), sampled=True))
        return check_modes(agreed, target, search, problem.setup.features.names).run.checks

    with computing_on():
        search = search_for(target)
        found, missed = map(checked, search.ladder())
    assert (found.converged, found.problems) == (True, ())
    assert not missed.converged
    assert all(text in missed.problems[0] for text in ("'x0'", "'x1'", "their difference"))


def test_a_mode_that_the_prior_rules_out_is_named_and_its_remedy_works():
    X, z = hidden(apart=0.0001)
    y = outcome(z, noise=1.0)
    with pytest.warns(sz.ConvergenceWarning, match="barely shrunk fit.*by their difference"):
        assert not sz.fit(X, y).diagnostics.trusted
    X[:, 1] -= X[:, 0]
    fit = sz.fit(X, y)
    assert fit.diagnostics.trusted
    assert fit.summary().loc["x1", "lower"] < 10_000 < fit.summary().loc["x1", "upper"]


@pytest.mark.brief
def test_chains_start_both_barely_and_heavily_shrunk():
    X, z = hidden()
    target = pose(X, outcome(z)).target
    with computing_on():
        search = search_for(target)
        landmarks = find_landmarks(target, search)
        starts = [np.asarray(landmarks.start(chain)[1].weights)[:, 0] for chain in range(4)]
    design = np.column_stack([target.rows.inputs.to_dense(), np.ones(100)])
    least_squares = np.linalg.lstsq(design, target.rows.response["y"])[0]
    np.testing.assert_allclose(starts[2], least_squares, atol=1e-8)
    assert np.abs(starts[0]).max() > 50
    assert np.abs(starts[1]).max() < 1


@pytest.mark.brief
def test_the_barely_shrunk_fit_is_the_maximum_likelihood():
    X, z = hidden(300, 5)
    y = outcome(z, "bernoulli")
    with computing_on():
        search = search_for(pose(X, y).target)
        null, full = search.ladder()[-1], search.full
    signed = (2 * y - 1)[:, None] * np.linalg.qr(np.column_stack([X, np.ones(300)]))[0]
    best = optimize.minimize(lambda x: np.logaddexp(0, -signed @ x).sum(), np.zeros(6))
    assert full.log_likelihood == pytest.approx(-best.fun, abs=0.01)
    assert null.weights.item() == pytest.approx(special.logit(y.mean()), abs=1e-3)


def test_trust_needs_the_tails_to_have_mixed():
    from arviz_stats.base import array_stats

    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 2000, 1))
    for chain in draws:  # the highest twentieth comes in one run, in each half
        for half in np.split(chain, 2):
            highest = np.argsort(half[:, 0])[-50:]
            half[:] = np.concatenate([np.delete(half, highest, 0), half[highest]])
    mixing = measure_mixing(draws)
    assert mixing.ess_tail[0] == pytest.approx(
        array_stats.ess(draws[..., 0], method="tail", prob=0.05), rel=0.05
    )
    assert mixing.ess_tail[0] < 400
    good_bulk = Mixing(np.ones(1), np.array([4000.0]), mixing.ess_tail)
    remedies = sz.inference.Gibbs().remedies(None)
    checks = diagnose_chains(remedies, Tally(4, 2000, 2000, 0, "threads"), ["dose"], good_bulk)
    assert not good_bulk.good
    assert not checks.converged
    assert "tail effective sample size of dose" in checks.problems[0]


@pytest.mark.parametrize("sampler", [sz.inference.Gibbs(), sz.inference.Nuts(target_accept=0.999)])
def test_a_remedy_never_names_what_is_in_use(sampler):
    bad = Mixing(np.array([1.5]), np.array([10.0]), np.array([10.0]))

    def advice(prior):
        remedies = sampler.remedies(PRIORS.resolve(prior))
        tally = Tally(4, 1000, 1000, 500, "threads")
        return " ".join(diagnose_chains(remedies, tally, ["dose"], bad).problems)

    assert "regularized-horseshoe" in advice("horseshoe")
    assert "lighter tails" not in advice("regularized-horseshoe") + advice("normal")
    assert "0.999)" not in advice("normal")
