"""`selection` and `credible_sets`: by hand from the draws, and against exact posteriors."""

import logging
import re
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import shrinkzoo as sz
from shrinkzoo.analysis.selection.tables import Discoveries, discoveries
from shrinkzoo.workflow.fit import Fit, result_of
from tests.problems import genes
from tests.release.cases import SAVED

pytestmark = pytest.mark.brief


@pytest.fixture(scope="module")
def spike():
    prior = "spike-and-slab(inclusion=0.05, scale=1)"
    return sz.fit(*genes(), prior=prior, likelihood="normal(noise=1)", method="gibbs(draws=4000)")


def test_probabilities_and_sets_match_enumeration(spike):
    X, y = genes()
    standard = ((X - X.mean()) / X.std(ddof=0)).to_numpy() * y.std(ddof=0)
    models = np.array(list(product([0, 1], repeat=4)))
    scores = [
        stats.multivariate_normal(cov=np.eye(120) + standard * kept @ standard.T).logpdf(
            y - y.mean()
        )
        + stats.bernoulli(0.05).logpmf(kept).sum()
        for kept in models
    ]
    chances = np.exp(scores - np.max(scores))
    chances /= chances.sum()
    table = spike.selection(negligible=0)
    np.testing.assert_allclose(table["probability"], chances @ models, atol=0.02)
    assert table["selected"].to_dict() == {"g1": False, "g2": False, "g3": False, "age": True}
    sets = spike.credible_sets(negligible=0)
    assert list(map(sorted, sets["columns"])) == [["age"], ["g1", "g2", "g3"]]
    assert sets.loc[2, "probability"] == pytest.approx(chances @ models[:, :3].any(1), abs=0.005)
    assert sets.loc[2, "purity"] == pytest.approx(X.corr().iloc[:3, :3].min(axis=None))
    assert list(table["set"]) == [2, 2, 2, 1]


def test_a_set_is_minimal_and_pure(spike):
    included = spike.draws() != 0
    for coverage in (0.5, 0.7, 0.95):
        for columns in spike.credible_sets(coverage, negligible=0)["columns"]:
            assert included[columns].any(axis=1).mean() >= coverage
            fewer = (included[columns].drop(columns=x).any(axis=1).mean() for x in columns)
            assert max(fewer) < coverage
    assert spike.credible_sets(purity=0.999)["columns"].tolist() == [["age"]]


def test_negligible_is_a_change_for_one_sd_and_among_few_predictors_one_standard_error(spike):
    X, _ = genes()
    sizes = spike.draws()[X.columns].abs() * X.std(ddof=0)
    np.testing.assert_allclose(spike.selection(negligible=0.8)["probability"], (sizes > 0.8).mean())
    table = spike.selection()
    assert table.attrs["negligible"] == pytest.approx(1 / np.sqrt(120))
    np.testing.assert_allclose(table["probability"], (sizes > 1 / np.sqrt(120)).mean())


def test_an_unshrunk_term_cannot_ride_on_certain_ones():
    chances = np.array([1, 1, 1, 1, 0.6, 0.6, 0.92])
    found = Discoveries([], chances, np.zeros(0), [], np.arange(7) > 4)
    assert list(found.selected(0.1)[4:]) == [True, False, True]


def test_without_an_intercept_a_mean_is_no_effect():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"group": np.resize(list("abc"), 120), "x": rng.normal(5, 1, 120)})
    y = 10 + 2 * X["x"] + rng.normal(size=120)
    choices = {"prior": "normal(scale=10)", "likelihood": "normal(noise=1)"}
    fit = sz.fit(X, y, model="linear(intercept=False)", **choices)
    assert list(fit.selection().query("selected").index) == ["x"]
    sizes = fit.draws()["x"].abs() * X["x"].std(ddof=0)
    assert fit.selection(negligible=2).loc["x", "probability"] == (sizes > 2).mean()


def test_a_collapsed_slab_includes_everything_and_selects_nothing(spike):
    result = result_of(spike)
    tiny = np.random.default_rng(0).normal(0, 1e-3, result.draws["weight"].shape)
    collapsed = Fit(replace(result, draws=result.draws | {"weight": tiny}))
    assert (collapsed.summary()["inclusion"][:4] == 1).all()
    assert not collapsed.selection()["selected"].any()
    assert collapsed.credible_sets().empty


def test_chains_that_wander_among_many_tiny_effects_get_a_remedy_that_finds_the_set():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 300))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    y = 0.4 * X[:, 0] + rng.normal(size=150)
    with pytest.warns(sz.ConvergenceWarning, match="many tiny ones") as caught:
        sz.fit(X, y, prior="spike-and-slab", method="gibbs(draws=1000)")
    remedy = re.search(r"spike-and-slab\(.*?\)", str(caught[0].message))[0]
    assert remedy == "spike-and-slab(inclusion=0.01)"
    fit = sz.fit(X, y, prior=remedy)
    assert fit.diagnostics.trusted
    assert list(map(sorted, fit.credible_sets()["columns"])) == [["x0", "x1"]]


def test_large_effects_that_cancel_are_no_finding():
    X, y = genes()
    noise = y - 0.7 * X["g2"]
    fit = sz.fit(X, noise, prior="normal(scale=5)", likelihood="normal(noise=1)")
    assert (fit.draws()[["g1", "g2", "g3"]].abs() > 0.2).any(axis=1).mean() > 0.95
    assert list(fit.selection().query("selected").index) == ["age"]
    assert fit.credible_sets(negligible=0.2)["columns"].tolist() == [["age"]]


def test_the_findings_the_details_and_pruning_name_the_set(spike, caplog):
    details = sz.compare({"spike": spike}).details.loc["spike"]
    pd.testing.assert_frame_equal(
        details[["probability", "selected", "set"]][:4],
        spike.selection(),
        check_dtype=False,
        check_names=False,
    )
    assert details.loc["intercept", ["probability", "selected", "set"]].isna().all()
    with caplog.at_level(logging.INFO, "shrinkzoo"):
        spike.prune()
    assert "for credible set 2" in caplog.text
    assert all(repr(name) in caplog.text for name in ("g1", "g2", "g3"))


def test_an_untrusted_fit_warns_at_the_caller(spike):
    pruned = spike.prune(keep=2)
    for call in (pruned.selection, pruned.credible_sets, lambda: pruned.plot("selection")):
        with pytest.warns(UserWarning, match="not trusted, so its selection") as caught:
            call()
        assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore:This fit is not")
@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("v6-gibbs-terms", ["dose", "age"]),
        ("v5-gibbs-cells", ["site", "cured", "patchy", "hour", "site:cured"]),
        ("v5-gibbs-softmax", ["dose", "age", "hour"]),
        ("v5-nuts-sparse", ["dose", "age", "hour"]),
    ],
)
def test_a_term_goes_by_its_columns_and_its_size_is_the_sd_of_what_it_adds(name, terms):
    fit = sz.load(SAVED / f"{name}.nc")
    assert list(fit.selection().index) == terms
    result = result_of(fit)
    names = result.setup.features.names
    design = result.rows.inputs.to_dense() * result.setup.features.scale
    slopes = np.asarray(result.draws["weight"]).reshape(np.prod(result.shape), len(names), -1)
    if slopes.shape[2] > 1:
        slopes = slopes - slopes.mean(2, keepdims=True)
    for term in terms:
        own = [
            [part in name for part in terms] == [part in term for part in terms]
            or (":" in term and ":" in name)
            for name in names
        ]
        own = np.array(own) & ["missing" not in name for name in names]
        sizes = np.sqrt((design[:, own] @ slopes[:, own]).var(1).mean(1))
        cut = float(np.quantile(sizes, 0.7)) * 1.0001
        assert fit.selection(negligible=cut).loc[term, "probability"] == (sizes > cut).mean()


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["ard", "dirichlet-laplace", "normal(scale=1)"])
def test_a_prior_that_fits_the_noise_of_wide_data_finds_nothing_false(prior):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 200))
    X[:, 1::2] += X[:, ::2]
    table = sz.fit(X, 3 * X[:, 0] + rng.normal(size=60), prior=prior).selection()
    assert set(table.index[table["selected"] | table["set"].notna()]) <= {"x0", "x1"}


@pytest.mark.slow
def test_a_group_level_predictor_has_the_standard_error_of_the_groups():
    rng = np.random.default_rng(0)
    group = np.arange(400) % 20
    X = pd.DataFrame({"g": group, "arm": group % 2, "x": rng.normal(size=400)})
    y = 2 * rng.normal(size=20)[group] + rng.normal(size=400)
    fit = sz.fit(X, y, formula="arm + x + (1 | g)")
    sds = np.sqrt((fit.draws()[["sd(g)", "noise"]] ** 2).mean())
    between = np.sqrt((sds["sd(g)"] ** 2 + sds["noise"] ** 2 / 20) / 20)
    expected = [between, sds["noise"] / np.sqrt(380)]
    np.testing.assert_allclose(discoveries(result_of(fit)).thresholds, expected, rtol=0.03)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This fit is not")
def test_a_network_selects_the_input_that_it_needs(mlp_fit):
    assert list(mlp_fit.selection().query("selected").index) == ["x0"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This fit is not", "ignore::shrinkzoo.ConvergenceWarning")
@pytest.mark.parametrize("prior", ["ard", "ard(per=unit)"])
def test_a_wide_network_selects_no_input_for_fitting_noise(prior):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 30))
    fit = sz.fit(X, 2 * np.abs(X[:, 0]) + rng.normal(size=400), model="mlp", prior=prior)
    assert list(np.flatnonzero(fit.selection()["selected"])) == [0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This fit is not", "ignore::shrinkzoo.ConvergenceWarning")
def test_many_hidden_units_do_not_hide_a_clear_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 10))
    y = 2 * np.abs(X[:, 0]) + 0.8 * X[:, 1] + rng.normal(size=300)
    fit = sz.fit(X, y, model="mlp(hidden=[300])")
    assert list(np.flatnonzero(fit.selection()["selected"])) == [0, 1]


@given(
    st.lists(st.sampled_from(np.linspace(0, 1, 21).tolist()), max_size=12), st.floats(0.01, 0.45)
)
def test_the_selection_is_the_longest_within_the_false_discovery_rate(chances, fdr):
    chances = np.array(chances)
    selected = Discoveries([], chances, np.zeros(0), [], chances > 1).selected(fdr)
    lists = [chances >= cut for cut in chances if cut > 0.5]
    allowed = [x for x in lists if np.mean(1 - chances[x]) <= fdr + 1e-12]
    np.testing.assert_array_equal(selected, max(allowed, key=sum, default=chances > 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.selection(fdr=10), "fdr must be a number between 0 and 1"),
        (lambda fit: fit.selection(negligible=-1), "negligible must be zero or a positive"),
        (lambda fit: fit.credible_sets(coverage=95), "coverage must be"),
        (lambda fit: fit.credible_sets(purity=1.5), "purity is a correlation"),
    ],
)
def test_bad_arguments_name_the_cause(spike, call, message):
    with pytest.raises(sz.InputError, match=message):
        call(spike)
