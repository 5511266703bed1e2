"""Survival models, against maximum likelihood and SciPy."""

import base64
import re
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad

import shrinkzoo as sz
from shrinkzoo.analysis.plots.survival import kaplan_meier
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.likelihoods.concordance import concordance
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import computing_on
from tests.marks import slow
from tests.problems import pose
from tests.studies import WIDE, assert_near, draws_of, maximize, study

STUDY = study()
X = STUDY[["dose", "marker"]]
TIMES, EVENTS = STUDY["time"].to_numpy(), STUDY["died"].to_numpy()
LAWS = {
    "weibull": lambda predictor, noise: stats.weibull_min(1 / noise, scale=np.exp(predictor)),
    "lognormal": lambda predictor, noise: stats.lognorm(noise, scale=np.exp(predictor)),
}
RECORDS = st.lists(st.tuples(st.integers(1, 6), st.booleans(), st.integers(1, 4)), min_size=1)


@pytest.fixture(scope="module")
def cox():
    return sz.fit(X, TIMES, events=EVENTS, prior=WIDE)


def partial_likelihood(coefficients):
    risks = X.to_numpy() @ coefficients
    return EVENTS * (risks - np.log((TIMES[:, None] <= TIMES) @ np.exp(risks)))


def test_cox_agrees_with_the_partial_likelihood(cox):
    assert cox.likelihood.startswith("cox")
    assert cox.diagnostics.trusted
    assert_near(cox.summary(), *maximize(partial_likelihood, np.zeros(2)))


@pytest.mark.slow
def test_so_does_nuts():
    fit = sz.fit(X, TIMES, events=EVENTS, prior=WIDE, method="nuts")
    assert_near(fit.summary(), *maximize(partial_likelihood, np.zeros(2)))


def test_curves_quantiles_and_densities_are_of_one_law(cox):
    row = X[:1]
    lower, median, upper = cox.predict(row)[["lower", "median", "upper"]].iloc[0]
    curve = cox.survival(row, [lower, median, upper])
    np.testing.assert_allclose(curve.iloc[0], [0.95, 0.5, 0.05], atol=0.005)
    censored = np.exp(cox.log_density(row, [median], events=[0]))
    np.testing.assert_allclose(censored, curve[median])
    grid = np.linspace(lower, median, 1000)
    densities = np.exp(cox.log_density(X.iloc[[0] * 1000], grid, events=1))
    assert np.trapezoid(densities, grid) == pytest.approx(curve.iloc[0, 0] - censored[0], abs=1e-3)


def test_the_mean_curve_follows_kaplan_meier(cox):
    times = [20, 50, 100, 150]
    observed = stats.ecdf(stats.CensoredData.right_censored(TIMES, EVENTS == 0)).sf.evaluate(times)
    np.testing.assert_allclose(cox.survival(X, times).mean(), observed, atol=0.03)
    expected = concordance(TIMES, EVENTS, cox.predict(X)["risk"].to_numpy())
    assert cox.concordance(X, TIMES, events=EVENTS) == expected > 0.7


@pytest.mark.parametrize("method", [slow("gibbs"), slow("nuts")])
def test_heavy_ties_give_the_grouped_estimate(method):
    """Breslow's rule would shrink it toward zero. Those who are censored outlived their period."""
    periods = np.minimum(np.ceil(TIMES / 50), 4).astype(int)
    events = EVENTS * (TIMES <= 200)
    design = X.to_numpy() - [5, 0]

    def grouped(point):
        hazards = np.exp(np.add.outer(design @ point[:2], point[2:]))
        last = hazards[np.arange(len(X)), periods - 1]
        before = (hazards * (np.arange(1, 5) < periods[:, None])).sum(1)
        return np.where(events, np.log(-np.expm1(-last)), -last) - before

    fit = sz.fit(X, periods, events=events, prior=WIDE, method=method)
    assert fit.diagnostics.trusted
    assert any("grouped into 4 periods" in notice for notice in fit.notices)
    assert_near(fit.summary(), *(part[:2] for part in maximize(grouped, np.zeros(6))))


def yearly(rows, follow_up, seed):
    """A hazard of 0.1. A death is recorded at the end of its year, and a dropout exactly."""
    rng = np.random.default_rng(seed)
    death, end = rng.exponential(10, rows), np.minimum(rng.exponential(8, rows), follow_up)
    times = np.where(death <= end, np.ceil(death), end)
    return {"X": rng.normal(size=(rows, 1)), "y": times, "events": death <= end}


@pytest.mark.slow
def test_grouped_times_give_the_true_curve_within_a_period_and_after_a_longer_follow_up():
    fit = sz.fit(**yearly(1000, 3, seed=0)).update(**yearly(2000, 12, seed=1))
    times = np.array([0.25, 0.5, 3, 5, 10])
    np.testing.assert_allclose(fit.survival([[0.0]], times).iloc[0], np.exp(-times / 10), atol=0.03)


@pytest.mark.slow
def test_a_grouped_fit_is_not_ranked_against_one_of_exact_times(tmp_path):
    data = yearly(300, 5, seed=0)
    names = ("weibull", "cox", "cox(grouped=False)")
    comparison = sz.compare({name: sz.fit(**data, likelihood=name) for name in names})
    assert set(comparison.table["elpd_rank"].dropna().index) == {"weibull", "cox(grouped=False)"}
    page = comparison.save_report(tmp_path).read_text(encoding="utf-8")
    assert "The ranking leaves out cox, whose type of outcome" in page
    plots = (base64.b64decode(x).decode() for x in re.findall(r'svg\+xml;base64,([^"]+)', page))
    assert any("own linear predictor" in plot for plot in plots)  # log hazards beside log times
    with pytest.raises(sz.InputError, match="to grouped survival times cannot be compared"):
        comparison.save_report(tmp_path, **yearly(100, 5, seed=1))


@pytest.mark.slow
def test_every_grouped_event_is_at_a_knot():
    short = pose(**yearly(300, 3, seed=0))
    longer = pose(**yearly(300, 5, seed=0), likelihood=short.setup.likelihood)
    assert longer.setup.likelihood.knots == (1, 2, 3, 4, 5)
    with pytest.raises(sz.InputError, match="none of those ends at 4"):
        short.setup.likelihood.require_learned_for(longer.rows)


def test_a_parametric_law_gives_notice_of_heavy_ties():
    for times, count in ((np.ceil(TIMES / 50), 1), (TIMES, 0)):
        posed = pose(X, times, events=EVENTS, likelihood="weibull")
        assert len(posed.setup.likelihood.misfit_notices(None, posed.rows)) == count


@pytest.mark.parametrize("status", [EVENTS, EVENTS + 1, np.where(EVENTS, "dead", "alive")])
def test_the_events_are_no_predictor_however_they_are_coded(status):
    setup = pose(X.assign(status=status), TIMES, events=EVENTS == 1).setup
    assert setup.features.names == ["dose", "marker"]
    assert "Set aside 'status', which holds the events." in setup.notices


@pytest.mark.parametrize(
    ("likelihood", "method"),
    [("weibull", "gibbs"), slow("lognormal", "gibbs"), *(slow(x, "nuts") for x in LAWS)],
)
def test_accelerated_failure_times_agree_with_scipy(likelihood, method):
    def by_row(predictor, noise, rows=slice(None)):
        law = LAWS[likelihood](predictor, noise)
        return np.where(EVENTS[rows], law.logpdf(TIMES[rows]), law.logsf(TIMES[rows]))

    fit = sz.fit(X, TIMES, events=EVENTS, likelihood=likelihood, prior=WIDE, method=method)
    assert fit.diagnostics.trusted
    best, errors = maximize(lambda x: by_row(X @ x[:2] + x[2], x[3]), [-0.3, 0, 6, 0.8])
    assert_near(fit.summary()[:3], best[:3], errors[:3])
    assert fit.summary().loc["noise", "mean"] == pytest.approx(best[3], abs=0.5 * errors[3])

    draws = draws_of(fit)
    predictor = (X[:9].to_numpy() @ draws["weight"].data + draws["intercept"].data).T
    noise = draws["noise"].data[:, None]
    densities = fit.log_density(X[:9], TIMES[:9], events=EVENTS[:9])
    np.testing.assert_allclose(
        np.exp(densities), np.exp(by_row(predictor, noise, slice(9))).mean(0)
    )
    curves = fit.survival(X[:9], 80)[80]
    np.testing.assert_allclose(curves, LAWS[likelihood](predictor, noise).sf(80).mean(0))


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", LAWS)
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_two_events_that_one_predictor_matches_exactly_are_fitted(likelihood):
    x = np.linspace(0, 3, 30)[:, None]
    times = np.where(x[:, 0] < 0.15, np.exp(x[:, 0]), 0.9)
    fit = sz.fit(x, times, events=times != 0.9, likelihood=likelihood)
    assert fit.summary().loc["noise", "lower"] > 1e-4


@pytest.mark.brief
@pytest.mark.parametrize("slopes", [(1.0, 1.0, 1.0), (0.3, 4.0, 0.7)])
def test_the_density_under_any_baseline_integrates_to_its_survival_function(slopes):
    law = sz.models.CoxLikelihood(knots=(2, 5), grouped=False)

    def density(time, event=1.0):
        response = {"y": np.array([time]), "events": np.array([event])}
        parameters = {"hazard_slope": np.array(slopes)}
        return np.exp(law.log_prob(np.array([[-0.8]]), parameters, response)).item()

    with computing_on():
        between = quad(density, 1, 9, points=[2, 5])[0]
        assert between == pytest.approx(density(1.0, 0.0) - density(9.0, 0.0))


@given(RECORDS)
def test_concordance_counts_every_comparable_pair(records):
    scores = [
        (1 + np.sign(risk - other_risk)) / 2
        for (time, event, risk), (later, other_event, other_risk) in product(records, repeat=2)
        if event and (time < later or (time == later and not other_event))
    ]
    expected = np.mean(scores) if scores else np.nan
    assert concordance(*np.array(records, float).T) == pytest.approx(expected, nan_ok=True)


@given(RECORDS)
def test_a_weight_in_kaplan_meier_is_so_many_rows(records):
    times, events, weights = np.array(records, float).T
    rows = Rows(DenseDesign(times[:, None]), {"y": times, "events": events}, weights)
    repeated = (np.repeat(x, weights.astype(int)) for x in (times, events == 0))
    ends, found = kaplan_meier(rows)
    expected = stats.ecdf(stats.CensoredData.right_censored(*repeated)).sf.evaluate(ends)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": TIMES * (STUDY.index != 4)}, "must be positive.* row 4"),
        ({"y": -TIMES, "likelihood": "lognormal"}, "must be positive"),
        ({"events": 0 * EVENTS}, "no events"),
        ({"events": 0 * EVENTS, "likelihood": "weibull"}, "no events"),
        ({"events": EVENTS + 1}, "holds 2.*R's.*subtract 1"),
        ({"events": 3 * EVENTS}, "holds 3.*Recode"),
        ({"events": np.where(EVENTS, "dead", "alive")}, "1 for an observed event"),
        ({"events": "died"}, r"events=frame\['died'\]"),
        ({"events": None, "likelihood": "cox"}, "events"),
        ({"likelihood": "poisson"}, "poisson.*events"),
        ({"likelihood": "cox(knots=[3, 2])"}, "rising times"),
        ({"formula": "dose - 1"}, "intercept is a part of the likelihood"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(**{"X": X, "y": TIMES, "events": EVENTS} | changes)


def test_bad_questions_are_refused(cox, gibbs_fit, regression):
    with pytest.raises(sz.InputError, match="events"):
        cox.log_density(X, TIMES)
    with pytest.raises(sz.InputError, match="times"):
        cox.survival(X, [10, -1])
    with pytest.raises(sz.InputError, match="survival"):
        gibbs_fit.survival(regression[0], 10)
