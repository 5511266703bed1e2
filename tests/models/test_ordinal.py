"""The cumulative logit, against maximum likelihood."""

import numpy as np
import pytest
from scipy.special import expit

import shrinkzoo as sz
from tests.marks import slow
from tests.problems import pose
from tests.studies import GRADES, WIDE, assert_near, maximize, study

STUDY = study()
X = STUDY[["dose", "marker"]]
CODES = STUDY["grade"].cat.codes.to_numpy()


def chances(point):
    below = expit(point[2:] - (X.to_numpy() @ point[:2])[:, None])
    return np.diff(below, prepend=0, append=1)


@pytest.mark.parametrize("method", ["gibbs", slow("nuts")])
def test_it_agrees_with_maximum_likelihood(method):
    fit = sz.fit(X, STUDY["grade"], likelihood="ordinal", prior=WIDE, method=method)
    assert fit.diagnostics.trusted
    best, errors = maximize(lambda x: np.log(chances(x)[X.index, CODES]), [0.5, 0, 1.5, 3])
    assert list(fit.summary().index) == ["dose", "marker", "cut[low|medium]", "cut[medium|high]"]
    assert_near(fit.summary(), best, errors)

    table = fit.predict(X)
    assert list(table.columns) == GRADES
    np.testing.assert_allclose(table, chances(best), atol=0.02)
    densities = fit.log_density(X, STUDY["grade"])
    np.testing.assert_allclose(np.exp(densities), table.to_numpy()[X.index, CODES])


@pytest.mark.parametrize(
    ("y", "likelihood"),
    [
        (STUDY["grade"], "ordinal"),
        (10 * CODES - 5, "ordinal"),
        (STUDY["grade"].astype(str), f"ordinal(levels={GRADES})"),
        (-CODES, "ordinal(levels=[0, -1, -2])"),
    ],
)
def test_each_way_to_give_an_order_gives_the_same_one(y, likelihood):
    posed = pose(X, y, likelihood=likelihood)
    np.testing.assert_array_equal(posed.rows.response["y"], CODES)


@pytest.mark.parametrize("y", [STUDY["grade"], STUDY["grade"].astype(str), CODES + 1])
def test_a_notice_leads_an_ordered_outcome_here(y):
    notices = pose(X, y).setup.notices
    assert "ordinal" in notices[0]
    assert not notices[0].startswith("Chose the ordinal")


@pytest.mark.parametrize(
    ("y", "likelihood", "message"),
    [
        (STUDY["grade"].astype(str), "ordinal", r"text with no order.*ordinal\(levels="),
        (STUDY["grade"].cat.as_unordered(), "ordinal", "no order"),
        (STUDY["grade"], "ordinal(levels=[low, high])", "y holds 'medium'"),
        (CODES, "ordinal(levels=[0, 1, 1, 2])", "distinct labels"),
    ],
)
def test_bad_input_is_refused(y, likelihood, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(X, y, likelihood=likelihood)
