"""The Numba kernel: its tables, its linear algebra, and what it promises of compiling and seeds."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import shrinkzoo as sz
from shrinkzoo.inference.mcmc.gibbs.numba_kernel import loading, runner, structures, tuning
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.block import (
    FIRST,
    project,
    release,
    reset,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.block import integrate as integrate_out
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import tabulate
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.tables import is_in_range
from shrinkzoo.inference.mcmc.modes.survey import search_for
from shrinkzoo.models import GlobalLocalPrior, Prior, SpikeAndSlab
from tests.marks import slow
from tests.problems import CONJUGATE, correlated, exact_inclusion, pose, twin_columns

pytestmark = pytest.mark.brief


@dataclass(frozen=True, kw_only=True)
class UniformScales(GlobalLocalPrior):
    def local_scale(self, shared):
        return numpyro.sample("local_scale", dist.Uniform(0, 2))


@dataclass(frozen=True, kw_only=True)
class Nested(GlobalLocalPrior):
    """The horseshoe+, as its paper writes it."""

    def local_scale(self, shared):
        return numpyro.sample("local", dist.HalfCauchy(numpyro.sample("eta", dist.HalfCauchy(1))))


@dataclass(frozen=True, kw_only=True)
class LearnedShape(GlobalLocalPrior):
    def shared(self, context):
        return super().shared(context) | {"shape": numpyro.sample("shape", dist.Exponential(1))}

    def local_scale(self, shared):
        return numpyro.sample("local_variance", dist.Gamma(shared["shape"], 1)) ** 0.5


@dataclass(frozen=True, kw_only=True)
class RarelyIncluded(SpikeAndSlab):
    """Most of its log odds lie below any table."""

    def shared(self, context):
        return {"scale": 0.5, "inclusion": numpyro.sample("inclusion", dist.Beta(0.01, 1))}


@dataclass(frozen=True, kw_only=True)
class VagueSlab(SpikeAndSlab):
    """Most of its scales lie above any table, and count in the odds of inclusion."""

    def local_scale(self, shared):
        return numpyro.sample("precision", dist.Gamma(0.001, 0.001)) ** -0.5


@dataclass(frozen=True, kw_only=True)
class VagueVariance(Prior):
    def shared(self, context):
        return {"scale": numpyro.sample("variance", dist.Gamma(0.001, 0.001)) ** 0.5}


def tables_of(prior):
    return tabulate(pose(*correlated(20, 4, 0.5), prior=prior).target, None)


def product_cdf(first, second):
    """Of two independent positive variables."""

    def cdf(value):
        def part(log):
            return first.cdf(value / np.exp(log)) * second.pdf(np.exp(log)) * np.exp(log)

        return integrate.quad(part, -40, 40, points=[0, np.log(value)], limit=200)[0]

    return np.vectorize(cdf)


@pytest.mark.parametrize(
    ("prior", "cdf"),
    [
        ("horseshoe", stats.halfcauchy.cdf),
        ("student-t(df=500)", lambda x: stats.invgamma(250, scale=250).cdf(x**2)),
        (UniformScales(), stats.uniform(0, 2).cdf),
        ("normal-gamma(shape=0.01)", lambda x: stats.gamma(0.01, scale=100).cdf(x**2)),
        ("horseshoe-plus", product_cdf(stats.halfcauchy, stats.halfcauchy)),
    ],
    ids=lambda x: str(x)[:24] if not callable(x) else "",
)
def test_a_table_has_the_law_of_the_local_scale(prior, cdf):
    table = tables_of(prior).prior
    scales = np.array([1e-12, 1e-4, 0.1, 0.95, 1.02, 1.9, 30, 1e4])
    found = np.interp(scales**2, table["squares"], table["cumulative"])
    np.testing.assert_allclose(found, cdf(scales), rtol=2e-3, atol=1e-5)
    np.testing.assert_allclose(1 - found, 1 - cdf(scales), rtol=2e-3, atol=1e-7)


@pytest.mark.parametrize("prior", [Nested, LearnedShape, RarelyIncluded, VagueSlab, VagueVariance])
def test_a_prior_of_another_form_or_with_mass_out_of_range_has_no_tables(prior):
    assert tables_of(prior()) is None


@pytest.mark.parametrize(
    "prior",
    [
        "ard",
        "ridge",
        "spike-and-slab",
        "dirichlet-laplace",
        slow("dirichlet-laplace(concentration=0.01)"),
    ],
)
def test_built_in_priors_with_far_tails_have_tables(prior):
    assert tables_of(prior) is not None


@pytest.mark.parametrize(
    ("size", "standardize", "expected"),
    [(1e25, True, True), (1e25, False, False), (1e6, False, True)],
)
def test_data_of_extreme_size_are_out_of_the_tables_range(size, standardize, expected):
    X, y = correlated(20, 4, 0.5)
    assert is_in_range(search_for(pose(size * X, y, standardize=standardize).target)) == expected


@pytest.mark.slow
def test_the_two_kernels_agree_on_one_prior_written_in_two_ways():
    X, y = correlated(30, 5, 0.7)
    priors = Nested(scale=0.3), "horseshoe-plus(scale=0.3)"
    theirs, ours = (sz.fit(X, y, prior=x, method="gibbs(draws=5000)").summary() for x in priors)
    assert (abs(ours["mean"] - theirs["mean"]) < 0.06 * theirs["sd"]).all()
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.06)


@numba.njit
def _integrate_and_release(block, variances, released):
    reset(block)
    for member in range(block.count):
        integrate_out(block, member, FIRST, project(block, member, FIRST), variances[member])
    for member in released:
        release(block, member)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(0, 5), st.sampled_from([0.5, 0.999999]))
def test_a_block_has_the_gaussian_posterior(seed, num_released, correlation):
    rng = np.random.default_rng(seed)
    X, y = correlated(12, 7, correlation, seed)
    variances = rng.lognormal(sigma=4, size=7)
    block = structures.new_record(structures.BLOCK, count=7)
    block["gram"][:7, :7] = X.T @ X
    block["origin"][:7] = rng.normal(size=7)
    block["slope"][:7] = X.T @ (y - X @ block["origin"][:7])
    _integrate_and_release(block, variances, rng.permutation(7)[:num_released])

    precision = X.T @ X + np.diag(1 / variances)
    sds = np.sqrt(np.linalg.inv(precision).diagonal())
    np.testing.assert_allclose(
        block["values"][:7] / sds, np.linalg.solve(precision, X.T @ y) / sds, atol=1e-6
    )
    kept = block["order"][: 7 - num_released]
    root = block["root"][: len(kept), : len(kept)]
    np.testing.assert_allclose(
        root @ precision[np.ix_(kept, kept)] @ root.T, np.eye(len(kept)), atol=1e-6
    )


def test_rare_visits_and_small_blocks_still_give_the_sum_over_all_models(monkeypatch):
    monkeypatch.setattr(tuning, "_VISITS", 1)
    monkeypatch.setattr(tuning, "_SPARE", 1)
    X, y = twin_columns()
    choices = CONJUGATE | {"prior": "spike-and-slab(inclusion=0.3, scale=1)"}
    found = sz.fit(X, y, method="gibbs(draws=20000)", **choices).summary()["inclusion"]
    np.testing.assert_allclose(found, exact_inclusion(X, y, 0.3), atol=0.015)


def test_a_local_scale_under_spike_and_slab_is_its_indicator():
    X, y = twin_columns()
    choices = CONJUGATE | {"prior": "spike-and-slab(inclusion=0.3, scale=1)"}
    posterior = sz.fit(X, y, method="gibbs", **choices).to_arviz(pointwise=False).posterior
    np.testing.assert_array_equal(posterior["local_scale"], posterior["weight"] != 0)


@pytest.mark.slow
def test_a_dense_signal_on_wide_data_has_the_posterior_that_quadrature_gives():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 90))
    y = X @ rng.normal(size=90) / 9 + 0.3 * rng.normal(size=20)
    log_scales, noises = np.linspace(-8, 1, 300), np.linspace(0.002, 4, 1000)
    spreads, axes = np.linalg.eigh(X @ X.T)
    signal = np.exp(2 * log_scales)[:, None, None] * spreads
    variances = signal + noises[:, None] ** 2
    evidence = stats.norm.logpdf(axes.T @ y, scale=np.sqrt(variances)).sum(2) - noises**2 / 2
    chances = special.softmax(evidence - np.log(np.cosh(log_scales))[:, None])
    mean = (
        X.T @ axes @ (np.einsum("sn,snr->r", chances, signal / spreads / variances) * (axes.T @ y))
    )

    choices = {"model": "linear(intercept=False)", "likelihood": "normal(noise_scale=1)"}
    fit = sz.fit(X, y, prior="normal", method="gibbs", standardize=False, **choices)
    summary = fit.summary()
    assert fit.diagnostics.trusted
    assert (abs(summary["mean"][:90] - mean) < 0.12 * summary["sd"][:90]).all()
    assert summary.loc["noise", "mean"] == pytest.approx(chances.sum(0) @ noises, rel=0.1)


def test_a_continuous_prior_never_draws_a_zero():
    X, y = correlated(30, 60, 0.5)
    fit = sz.fit(X, y, prior="normal-gamma(shape=0.01)", method="gibbs")
    weights = fit.to_arviz(pointwise=False).posterior["weight"].to_numpy()
    assert np.abs(weights).min() < 1e-15
    assert weights.all()


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.parametrize("prior", ["horseshoe", "ridge"])  # the second makes joint updates
def test_the_clock_that_sizes_chunks_has_no_effect_on_the_draws(prior, monkeypatch):
    X, y = correlated(20, 70, 0.5)
    usual = sz.fit(X, y, prior=prior, method="gibbs(warmup=50, draws=30)").summary()
    monkeypatch.setattr(runner, "CHUNK_SECONDS", 0)
    by_step = sz.fit(X, y, prior=prior, method="gibbs(warmup=50, draws=30)").summary()
    pd.testing.assert_frame_equal(by_step, usual, check_exact=True)


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_other_shapes_priors_and_likelihoods_share_one_compiled_sweep():
    for rows, columns, prior in (30, 1, "ridge"), (9, 14, "spike-and-slab"):
        X, y = correlated(rows, columns, 0.5)
        for outcome in (y, y > np.median(y)):
            sz.fit(X, outcome, prior=prior, method="gibbs(warmup=5, draws=5)")
    assert len(loading._dispatcher()[0].signatures) == 1


@pytest.mark.slow
def test_a_read_only_installation_compiles_says_why_and_offers_a_remedy_that_works(tmp_path):
    # A file in place of a folder stops even the superuser from writing there.
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(sz.__file__).parent, tmp_path / "shrinkzoo", ignore=ignored)
    next(tmp_path.rglob("sweep.py")).with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    program = "import shrinkzoo as sz; X = sz.read_table('diabetes'); y = X.pop('y')\n"
    program += "fit = sz.fit(X, y, progress=False); assert fit.diagnostics.trusted\n"
    program += "print(fit.summary().to_numpy().tolist())"

    def run(**settings):
        no_home = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
        environment = os.environ | no_home | {"NUMBA_CACHE_DIR": ""} | settings
        command = [sys.executable, "-c", program]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True
        )

    uncached = run()
    compiling, cached = (run(NUMBA_CACHE_DIR=str(tmp_path / "cache")) for _ in range(2))
    assert "Compiling the Gibbs sampler" in uncached.stderr
    assert "set NUMBA_CACHE_DIR" in uncached.stderr
    assert "once after installing" in compiling.stderr
    assert "Compiling" not in cached.stderr
    assert uncached.stdout == compiling.stdout == cached.stdout
