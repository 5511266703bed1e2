import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from tests.problems import CONJUGATE, bag_problem, conjugate_posterior, correlated, curved_problem


def test_two_conjugate_updates_give_the_exact_posterior():
    X, y = correlated(60, 4, 0.5)
    first = sz.fit(X[:20], y[:20], **CONJUGATE)
    before, summary = (
        first.summary(),
        first.update(X[20:59], y[20:59]).update(X[59:], y[59:]).summary(),
    )
    np.testing.assert_allclose(summary[["mean", "sd"]].T, conjugate_posterior(X, y)[:2], atol=1e-9)
    pd.testing.assert_frame_equal(first.summary(), before)


def test_updates_equal_one_fit_with_scaling_weights_and_offsets(regression, tmp_path):
    (X, y), choices = regression, {"likelihood": "normal(noise=1)", "prior": "normal(scale=0.1)"}
    extras = {"weights": 0.5 + np.arange(120) % 2, "offset": np.sin(np.arange(120))}

    def part(rows):
        return {"X": X[rows], "y": y[rows]} | {name: x[rows] for name, x in extras.items()}

    sz.fit(**part(slice(30)), **choices).update(**part(slice(30, 70))).save(tmp_path / "fit.nc")
    updated, whole = (
        sz.load(tmp_path / "fit.nc").update(**part(slice(70, None))),
        sz.fit(X, y, **extras, **choices),
    )
    columns = ["mean", "sd"]
    np.testing.assert_allclose(
        updated.summary()[columns][:4], whole.summary()[columns][:4], rtol=1e-8
    )
    assert updated.log_evidence == pytest.approx(whole.log_evidence)
    assert list(sz.compare({"whole": whole, "updated": updated}).table["verdict"]) == [
        "reference",
        "agrees",
    ]
    assert updated.notices[-1] == "Updated with 50 more rows, exactly."


def test_any_prior_is_updated_exactly_under_gaussian_noise(regression, gibbs_fit):
    X, y = regression
    updated = sz.fit(X[:80], y[:80], prior="horseshoe").update(X[80:], y[80:])
    assert (
        sz.compare({"whole": gibbs_fit, "updated": updated}).table["verdict"]["updated"] == "agrees"
    )


@pytest.mark.slow
def test_elsewhere_it_comes_close_and_says_that_it_is_approximate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2)) @ [[1, 0.9], [0, 0.4]] + 3
    y, choices = (
        rng.poisson(np.exp(X @ [0.5, -0.3])),
        {"likelihood": "poisson", "prior": "normal(scale=1)"},
    )
    first = sz.fit(X[:200], y[:200], **choices)
    updated, refitted = (first.update(X[200:], y[200:], refit=x) for x in (False, True))
    assert (updated.diagnostics.trusted, refitted.diagnostics.trusted) == (False, True)
    assert "approximate" in updated.diagnostics.problems[0]
    assert sz.compare({"all": refitted, "updated": updated}).table["verdict"]["updated"] == "agrees"


@pytest.mark.slow
def test_a_network_that_would_forget_is_refitted(mlp_fit):
    (X, y), (old_X, old_y) = curved_problem("normal", 300, seed=1), curved_problem("normal", seed=2)
    assert "approximate" in (similar := mlp_fit.update(X, y)).notices[-1]
    assert (
        similar.uncertainty(old_X)["epistemic"].mean()
        < mlp_fit.uncertainty(old_X)["epistemic"].mean()
    )
    X["x0"] += 9  # far beyond the first rows, where y levels off
    updated = mlp_fit.update(X, y := 190 + 2 * np.random.default_rng(0).normal(size=300))
    assert "forgot" in updated.notices[-1]
    assert np.median(abs(updated.predict(old_X)["mean"] - old_y)) < 0.5 * old_y.std()
    with pytest.raises(sz.InputError, match="pruned fit cannot learn"):
        mlp_fit.prune(keep=9).update(X, y)


@pytest.mark.slow
def test_bags_are_added(mil_fit):
    X, y, bags = bag_problem(7, seed=1, empty=1)
    updated = mil_fit.update(X, y, "new " + bags)
    assert len(updated.to_arviz(pointwise=False)["observed_data"]["y"]) == 86 + 8
    X, y, bags = bag_problem(seed=2)
    assert updated.log_density(X, y, bags).mean() > -0.15


@pytest.mark.filterwarnings("ignore:Column .* which no training row had")
@pytest.mark.parametrize(("before", "after"), [(0, 1), ("a", "b"), (["a", "b"] * 30, "c")])
def test_a_value_that_the_first_rows_lacked_ends_the_trust(regression, before, after):
    X, y = regression[0][:60], regression[1][:60]
    first = sz.fit(X.assign(t=before), y, likelihood="normal(noise=1)", prior="normal(scale=1)")
    assert first.update(X.assign(t=before), y).diagnostics.trusted
    updated = first.update(X.assign(t=after), y + 20).update(X.assign(t=before), y)
    assert not updated.diagnostics.trusted
    assert "In 't', later rows" in updated.diagnostics.problems[0]
    assert "exactly" not in updated.notices[-1]
