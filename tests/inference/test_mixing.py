"""The quick estimators of mixing against their definitions, and when a sampler calls them."""

import numpy as np
import pytest
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy import signal, stats

import shrinkzoo as sz
from shrinkzoo.inference.engine.mixing import measure_mixing
from shrinkzoo.inference.mcmc import sampler, trace, watch
from shrinkzoo.models.packed import PackedDraws
from tests.marks import slow
from tests.scripted import Scripted

pytestmark = pytest.mark.brief


def by_definition(chains):
    half = chains.shape[1] // 2
    split = np.concatenate([chains[:, :half], chains[:, -half:]])
    if not np.ptp(split):
        return [np.nan] * 3

    def scores(values):
        ranks = stats.rankdata(values).reshape(values.shape)
        return stats.norm.ppf((ranks - 3 / 8) / (values.size + 1 / 4))

    def ess(values):
        most = values.size * np.log10(values.size)
        size = effective_sample_size(values) if np.ptp(values) else np.nan
        return most if size <= 0 or size > most else size

    folded = np.abs(split - np.median(split))
    r_hat = np.fmax(gelman_rubin(scores(split)), gelman_rubin(scores(folded)))
    tails = [ess(1.0 * (split <= end)) for end in np.quantile(split, [0.05, 0.95])]
    return r_hat, ess(scores(split)), np.fmin(*tails)


@pytest.mark.parametrize("shape", [(4, 401), (1, 4), (3, 30)])
def test_mixing_is_as_defined_for_fast_slow_rare_tied_and_stuck_quantities(shape):
    rng = np.random.default_rng(0)

    def series(correlation):
        return signal.lfilter([1], [1, -correlation], rng.normal(size=shape))

    columns = [series(correlation) for correlation in (-0.9, 0, 0.5, 0.95, 0.999)]
    for gate in map(series, (0, 0.9, 0.999, 0.999)):
        columns += [series(0.5) * (gate > np.quantile(gate, x)) for x in (0.5, 0.955, 0.999)]
    columns += [*np.round(columns), np.zeros(shape), np.ones(shape), 1.0 * np.indices(shape)[0]]
    with np.errstate(divide="ignore", invalid="ignore"):
        expected = np.transpose([by_definition(column) for column in columns])
    draws = np.stack(columns, axis=2)
    for stored in (draws, PackedDraws.of(draws, 2, is_sparse=True)):
        np.testing.assert_allclose(measure_mixing(stored), expected, rtol=1e-9)


def one_slow_coefficient(rng, shape):
    weights = rng.normal(size=shape)
    weights[:, :, 3] = signal.lfilter([1], [1, -0.92], weights[:, :, 3], axis=1)
    return weights


def fit(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 60))
    choices = {"likelihood": "normal(noise=10)", "prior": "normal(scale=1)"}
    return sz.fit(X, rng.normal(size=30), method=method, **choices)


@pytest.mark.parametrize("most_unpacked", [10**7, slow(0)])
def test_a_run_stops_once_all_have_mixed_but_seldom_measures_all(most_unpacked, monkeypatch):
    widths = []

    def counting(*parts):
        widths.append(sum(part.shape[2] for part in parts))
        return measure_mixing(*parts)

    monkeypatch.setattr(watch, "measure_mixing", counting)
    monkeypatch.setattr(trace, "MAX_UNPACKED", most_unpacked)
    checks = fit(Scripted(script=one_slow_coefficient)).diagnostics
    assert checks.converged
    assert len(widths) > 6
    assert widths.count(61) == 2
    with pytest.warns(sz.ConvergenceWarning, match="x3"):
        fit(Scripted(script=one_slow_coefficient, draws=round(checks.draws / 4 / 1.25)))


def test_thinning_leaves_enough_draws_of_the_same_chains(monkeypatch):
    monkeypatch.setattr(sampler, "_MAX_KEPT", 1)
    monkeypatch.setattr(trace, "_MAX_LOOSE", 20_000)
    thinned = fit(Scripted(script=one_slow_coefficient))
    kept = thinned.to_arviz(pointwise=False).posterior["weight"]
    assert thinned.diagnostics.converged
    assert 1000 <= kept.shape[1] < 2000
    thin = thinned.diagnostics.draws // 4 // kept.shape[1]
    whole = fit(Scripted(script=one_slow_coefficient, draws=thinned.diagnostics.steps))
    assert thin > 1
    every = whole.to_arviz(pointwise=False).posterior["weight"]
    np.testing.assert_array_equal(kept, every[:, ::thin])
