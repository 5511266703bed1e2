"""Successes out of trials, against logistic regression on a row for each trial."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import shrinkzoo as sz
from tests.problems import pose
from tests.studies import draws_of, study

STUDY = study(rows=60)
X = STUDY[["dose", "age", "marker"]]
CURED, TRIED = STUDY["cured"].to_numpy(), STUDY["tried"].to_numpy()


def test_it_is_logistic_regression_on_a_row_for_each_trial():
    fit = sz.fit(X, CURED, trials=TRIED)
    outcomes = np.concatenate([np.arange(n) < k for k, n in zip(CURED, TRIED, strict=True)])
    expected = sz.fit(X.loc[X.index.repeat(TRIED)].reset_index(drop=True), outcomes).summary()
    assert (fit.likelihood, fit.method.partition("(")[0]) == ("binomial", "gibbs")
    assert fit.diagnostics.trusted
    assert (abs(fit.summary()["mean"] - expected["mean"]) < 0.1 * expected["sd"]).all()
    np.testing.assert_allclose(fit.summary()["sd"], expected["sd"], rtol=0.1)


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_predictions_are_those_of_the_mixture():
    fit = sz.fit(X, CURED, trials=TRIED, method="gibbs(draws=125)")  # quantiles use 500 at most
    draws = draws_of(fit)
    chances = expit(X.to_numpy() @ draws["weight"].data + draws["intercept"].data)
    np.testing.assert_allclose(fit.predict(X)["mean"], chances.mean(1))
    law = stats.binom(40, chances)
    table = fit.predict(X, trials=40)
    np.testing.assert_allclose(table["sd"] ** 2, law.var().mean(1) + law.mean().var(1))
    for end, level in (("lower", 0.05), ("upper", 0.95)):
        assert (law.cdf(table[[end]] - 1).mean(1) < level).all()
        assert (law.cdf(table[[end]]).mean(1) >= level).all()
    assert (fit.predict(X, trials=0) == 0).all(axis=None)
    masses = stats.binom.pmf(CURED[:, None], TRIED[:, None], chances).mean(1)
    np.testing.assert_allclose(fit.log_density(X, CURED, trials=TRIED), np.log(masses))


def test_the_trials_are_a_predictor_only_in_a_formula_that_names_them():
    given = {"X": STUDY[["dose", "tried"]], "y": CURED, "trials": STUDY["tried"]}
    assert pose(**given).setup.features.names == ["dose"]
    assert pose(**given, formula="dose + tried").setup.features.names == ["dose", "tried"]


def test_a_notice_leads_proportions_here():
    assert any("trials=" in x for x in pose(X, CURED / TRIED).setup.notices)
    assert not any("trials=" in x for x in pose(X, 3 * CURED / TRIED).setup.notices)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": CURED + 9 * (STUDY.index == 4)}, "more successes than trials.* row 4"),
        ({"y": CURED / TRIED}, "For a proportion, give the number of successes"),
        ({"trials": TRIED + 0.5}, "trials must hold whole numbers"),
        ({"y": TRIED}, "every trial is a success"),
        ({"trials": None, "likelihood": "binomial"}, "trials"),
        ({"likelihood": "normal"}, "normal.*trials"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(**{"X": X, "y": CURED, "trials": TRIED} | changes)
