from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

import shrinkzoo as sz
from shrinkzoo.analysis.comparison import loo
from shrinkzoo.analysis.report.findings import write_findings
from shrinkzoo.analysis.report.sensitivity import write_sensitivity
from shrinkzoo.analysis.report.verdicts import write_verdicts
from shrinkzoo.analysis.selection.predictors import select, shrinkage
from shrinkzoo.workflow.fit import result_of
from tests.marks import slow
from tests.problems import CONJUGATE, sparse_regression

X, y = sparse_regression()
COLLINEAR = X.assign(site=X["dose"] + 0.02 * np.random.default_rng(1).normal(size=120))


def fit(X, method, y=y, **options):
    return sz.fit(X, y, method=method, **{"prior": "normal(scale=1)"} | options)


def compare_methods(X, *methods):
    return sz.compare({method: fit(X, method) for method in ("nuts", *methods)})


@pytest.mark.slow
def test_mean_field_agrees_on_independent_columns():
    comparison = compare_methods(X, "svi", "vadam")
    assert list(comparison.table["verdict"]) == ["reference", "agrees", "agrees"]
    assert comparison.table["trusted"].all()
    assert comparison.details.loc[("svi", "dose"), "sd_ratio"] == pytest.approx(1, abs=0.1)
    assert list(comparison.details.loc["nuts", "matters"][:2]) == [True, True]


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")  # the ridge is nearly flat
def test_mean_field_disagrees_on_nearly_equal_columns():
    methods = {"nuts": "nuts", "svi": "svi(steps=8000)", "vadam": "vadam(steps=8000)"}
    methods["full-rank"] = "svi(guide=full-rank)"
    comparison = sz.compare({label: fit(COLLINEAR, method) for label, method in methods.items()})
    table = comparison.table
    assert list(table["verdict"]) == ["reference", "disagrees", "disagrees", "agrees"]
    for method in ("svi", "vadam"):
        assert not table.loc[method, "trusted"]
        assert table.loc[method, "sd_ratio_min"] < 0.1
        assert table.loc[method, "reason"].startswith("same predictions; also selects")
        assert "by credible interval; intervals too narrow" in table.loc[method, "reason"]
    advice = write_verdicts(comparison._assessments).advice
    assert "point predictions" in next(text for labels, text in advice if "vadam" in labels)


def test_collinear_predictors_that_share_an_effect_are_named_together():
    comparison = sz.compare({"nuts": fit(X.assign(site=-X["dose"]), "nuts")})
    sentences = write_findings(comparison._assessments)
    assert sentences[0].startswith("age matters")
    assert all(word in sentences[1] for word in ("dose", "site", "correlated"))


def test_another_seed_of_the_reference_agrees():
    table = sz.compare({seed: fit(COLLINEAR, "nuts", seed=seed) for seed in range(4)}).table
    assert list(table["verdict"]) == ["reference", "agrees", "agrees", "agrees"]


@pytest.mark.parametrize(
    "change",
    [
        {"X": COLLINEAR},
        slow({"prior": "normal(scale=2)"}),
        slow({"likelihood": "normal(noise_scale=9)"}),
        {"standardize": False},
        {"likelihood_weight": 1.01},
        {"weights": np.linspace(0.9, 1.1, 120)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_only_the_very_same_posterior_is_a_reference(change):
    other = fit(**{"X": X, "method": "vadam"} | change)
    table = sz.compare({"nuts": fit(X, "nuts"), "other": other}).table
    assert list(table["verdict"]) == ["reference", "unchecked"]
    assert np.isnan(table.loc["other", "mean_error"])


def test_an_unconverged_sampler_vouches_for_nothing():
    with pytest.warns(sz.ConvergenceWarning):
        short = fit(X, "nuts(draws=20)")
    comparison = sz.compare({"short": short, "svi": fit(X, "svi")})
    assert list(comparison.table["verdict"]) == ["unchecked", "unchecked"]
    assert np.isnan(comparison.table.loc["short", "elpd_rank"])
    assert "provisional" in write_findings(comparison._assessments)[0]


def test_loo_prefers_the_columns_that_carry_the_signal():
    blind = X.assign(dose=np.random.default_rng(2).normal(size=120))
    comparison = sz.compare({"blind": fit(blind, "nuts"), "all": fit(X, "nuts")})
    assert list(comparison.table["elpd_rank"]) == [2, 1]
    verdicts = write_verdicts(comparison._assessments)
    assert "all predicts best, and clearly better than blind" in verdicts.trust[-2]
    assert "dose (matters only in all)" in write_sensitivity(comparison._assessments)[1]


@pytest.mark.slow
def test_shrinkage_is_exact_for_a_gaussian_prior():
    known = fit(X, "vadam", prior="normal(scale=0.1)", likelihood=f"normal(noise={y.std(ddof=0)})")
    np.testing.assert_allclose(shrinkage(result_of(known)), 1 / (1 + 120 * 0.1**2))


def test_different_rows_are_refused():
    with pytest.raises(sz.InputError, match="different rows of y"):
        sz.compare({"a": fit(X, "nuts"), "b": fit(X, "nuts", y=y + 1)})
    for fits in ({}, [1], {"a": 1}):
        with pytest.raises(sz.InputError, match="fit"):
            sz.compare(fits)


@pytest.mark.slow
def test_counts_score_like_repeated_rows():
    counts = np.tile([0, 2, 1], 40)
    rows = np.repeat(np.arange(120), counts)
    junk = X.assign(dose=X["dose"].where(counts > 0, -1e5))
    weighted = sz.compare({m: fit(junk, m, weights=counts) for m in ("nuts", "vadam")}).table
    repeated = sz.compare({"nuts": fit(X.iloc[rows], "nuts", y=y.iloc[rows])}).table
    for name in ("elpd", "elpd_se"):
        assert weighted.loc["nuts", name] == pytest.approx(repeated.loc["nuts", name], abs=0.3)
    assert weighted.loc["vadam", "prediction_error"] < 0.05


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.slow
def test_many_classes_do_not_make_noise_matter():
    rng, found = np.random.default_rng(0), []
    for _ in range(10):
        labels = rng.choice(list("abcdef"), size=200)
        noise = fit(rng.normal(size=(200, 5)), "nuts(chains=1, warmup=150, draws=400)", y=labels)
        found += select(result_of(noise)).columns
    assert len(found) <= 10  # of 50 columns, each tested at the 10% level


def test_a_poor_approximation_s_score_is_unreliable_on_a_long_table():
    """Most rows go unsmoothed there, but their ratios have the approximation's heavy tail."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(300_000, 1))
    exact = sz.fit(inputs, inputs[:, 0] + rng.normal(size=300_000), **CONJUGATE)
    result = result_of(exact)
    few = replace(result, draws={name: x[:, :100] for name, x in result.draws.items()})
    with patch.object(loo, "_ALWAYS_SMOOTHED", 100):
        assert loo.leave_one_out(few).reliable
        poor = replace(few, statistics={"log_ratio": 8 * rng.normal(size=(1, 100))})
        assert loo.leave_one_out(poor).label == "leave-one-out (unreliable)"
