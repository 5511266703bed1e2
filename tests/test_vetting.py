import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shrinkzoo as sz
from shrinkzoo.workflow.separation import is_separable
from tests.problems import easy_problem, pose

pytestmark = pytest.mark.brief


@given(st.lists(st.booleans(), min_size=3, max_size=12).filter(lambda y: len(set(y)) == 2))
def test_points_on_a_line_are_separable_if_the_label_changes_once(labels):
    inputs = np.column_stack([np.arange(len(labels)), np.ones(len(labels))])
    changes = np.count_nonzero(np.diff(labels))
    assert is_separable(inputs, np.array(labels, int), 2) == (changes == 1)


@pytest.mark.parametrize("likelihood", ["bernoulli", "categorical"])
def test_a_rare_dummy_is_found_among_many_rows(likelihood):
    X, y = easy_problem(likelihood, rows=20_000)
    dummy = np.isin(np.arange(len(y)), np.flatnonzero(y == "a")[1:4])
    assert pose(X, y, prior="ard").setup.caveats == []
    assert "separate" in pose(np.column_stack([X, dummy]), y, prior="ard").setup.caveats[0]


@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_separation_under_a_vague_prior_is_never_trusted():
    X, y = easy_problem("bernoulli")
    X[:, 2] = (y == "b") & (np.arange(150) < 20)
    with pytest.raises(sz.InputError, match="separate some classes"):
        sz.fit(X, y, prior="flat")
    assert pose(X, y, prior="ard(shape=2, rate=2)").setup.caveats == []
    fit = sz.fit(X, y, prior="ard", method="nuts(warmup=300, draws=500)")
    assert not fit.diagnostics.trusted
    assert "regularized-horseshoe" in fit.diagnostics.problems[0]
    assert sz.compare({"fit": fit}).table.loc["fit", "verdict"] == "unchecked"


def test_surprising_weights_and_units_get_a_notice():
    X, y = easy_problem("normal")
    assert len(pose(X, y, standardize=False).setup.notices) == 1
    assert "count as 75,000" in pose(X, y, weights=np.full(150, 500)).setup.notices[-1]
    assert "Standardize" in pose(X, 1e4 * y, standardize=False).setup.notices[-1]
