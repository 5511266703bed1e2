"""What a report says in words, on problems whose true answer is known."""

import re

import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from shrinkzoo.analysis.plots.effects import overview
from shrinkzoo.analysis.report.estimates import describe
from shrinkzoo.analysis.report.findings import write_findings
from shrinkzoo.analysis.report.methods import write_methods
from shrinkzoo.analysis.report.question import write_question
from shrinkzoo.analysis.report.sensitivity import write_sensitivity
from shrinkzoo.workflow.fit import result_of

pytestmark = pytest.mark.slow
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "arm": RNG.choice(["control", "drug"], 300),
        "age": RNG.normal(60, 10, 300),
        "x": RNG.normal(size=300),
        "site": np.arange(300) % 10,
    }
)
NOISE = RNG.normal(size=300)
IS_DRUG = X["arm"] == "drug"


def assessed(*fits):
    return sz.compare(dict(enumerate(fits)))._assessments


def rows(fit):
    """The direction and the median of each comparison."""
    return {
        (finding.names[0], x.comparison): (x.direction, float(x.size.split()[0].replace("−", "-")))
        for finding, _, estimates in describe(assessed(fit)[0])
        for x in estimates
    }


def test_a_crossover_is_given_at_each_level():
    fit = sz.fit(X, np.where(IS_DRUG, 1, -1) * X["x"] + NOISE, formula="arm * x")
    found = {words.split()[-1]: x[0] for (name, words), x in rows(fit).items() if name == "arm:x"}
    assert found == {"control": "lower", "drug": "higher"}


def test_a_treatment_in_a_set_with_its_interaction_has_its_own_size():
    fit = sz.fit(X, IS_DRUG + 0.05 * X["age"] + NOISE, formula="arm * age", unshrunk="arm")
    expected = fit.contrast("arm", "control", "drug")["mean"].item()
    assert rows(fit)["arm", "drug against control"] == ("higher", pytest.approx(expected, abs=0.02))


def test_each_rise_and_fall_of_a_curve_is_given():
    fit = sz.fit(X, 3 * np.sin(3 * X["x"]) + NOISE, formula="s(x, k=20)")
    assert [direction for direction, _ in rows(fit).values()] == ["lower", "higher", "lower"]


def test_missingness_and_a_varying_slope_are_not_called_no_effect():
    is_missing = X.index % 4 == 0
    slopes = np.where(X["site"] % 2, 2, -2)
    frame = X.assign(age=X["age"].mask(is_missing))
    fit = sz.fit(frame, 5 * is_missing + slopes * X["x"] + NOISE, formula="age + x + (x | site)")
    assert write_findings(assessed(fit)) == ["The outcome also differs where age is missing."]
    found = rows(fit)
    assert found["age[missing]", "missing against observed"][1] == pytest.approx(5, abs=0.4)
    assert found["x", "per 1 more"][0] == "unclear"


def test_pruning_is_no_statement_about_the_data():
    text = " ".join(write_findings(assessed(sz.fit(X, X["x"] + NOISE).prune(keep=2))))
    assert "Pruning kept x" in text
    assert not re.search("matter|no clear effect", text)


def test_a_reversed_sign_is_pointed_out():
    y = X["x"] + NOISE
    fits = assessed(sz.fit(X, y), sz.fit(X.assign(x=-X["x"]), y))
    assert "x (one sign in 0, and the other in 1)" in " ".join(write_sensitivity(fits))


def test_an_offset_earns_the_predictors_no_credit():
    exposure = np.exp(X["age"] / 10 - 4)
    counts = np.random.default_rng(1).poisson(exposure)
    items = assessed(sz.fit(X[["x"]], counts, likelihood="poisson", offset=np.log(exposure)))
    text = write_question(items[0], None)["Prediction"]
    ours, theirs = map(float, re.search(r"is (\S+), against (\S+) ", text).groups())
    assert ours == pytest.approx(theirs, rel=0.03)
    assert "an offset" in write_methods(items)


def test_a_frequency_table_counts_by_its_weights():
    table = pd.DataFrame({"exposed": [0, 0, 1, 1]})
    items = assessed(sz.fit(table, [0, 1, 0, 1], weights=[900, 100, 700, 300]))
    question = write_question(items[0], None)
    assert "0 (1,600) and 1 (400)" in question["Outcome"]
    assert "accuracy is 0.800" in question["Prediction"]
    assert "weights that sum to 2,000" in write_methods(items)


def test_survival_curves_stay_within_the_follow_up():
    times = 50 * np.random.default_rng(1).exponential(size=300) * np.exp(IS_DRUG)
    fit = sz.fit(X[["arm"]], times.clip(upper=8), events=times < 8, likelihood="weibull")
    (panel,) = overview(result_of(fit), {"arm": None}, 0.9)
    expected = fit.survival(pd.DataFrame({"arm": ["control", "drug"]}), 8)[8]
    np.testing.assert_allclose(panel.table["mean"], expected, atol=0.005)
