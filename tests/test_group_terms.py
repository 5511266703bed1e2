"""Group-level terms, against quadrature and known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import shrinkzoo as sz
from shrinkzoo.inference.mcmc.gibbs.outer import chains
from tests.marks import slow
from tests.problems import pose
from tests.studies import WIDE, draws_of, study

STUDY = study()
FORMULA = "dose + marker + (1 | centre)"
KNOWN = {"likelihood": "normal(noise=1)", "prior": "normal(scale=1)", "standardize": False}


@pytest.fixture(scope="module")
def fit():
    return sz.fit(STUDY, STUDY["level"], formula=FORMULA)


def assert_exact(fit, design, y, size, sd_name):
    """For a marker and six groups, with a noise of one. Given their sd all is Gaussian."""
    sds = np.linspace(0.005, 15, 1500)
    moments, log_density = [], stats.t(3, scale=size).logpdf(sds)
    for place, sd in enumerate(sds):
        prior = np.array([1, *[sd**2] * 6])
        log_density[place] += stats.multivariate_normal.logpdf(
            y, cov=design * prior @ design.T + np.eye(30)
        )
        covariance = np.linalg.inv(design.T @ design + np.diag(1 / prior))
        mean = np.append(covariance @ design.T @ y, sd)
        moments.append([mean, mean**2 + np.append(np.diag(covariance), 0)])
    mean, square = np.tensordot(softmax(log_density), moments, 1)
    sd = np.sqrt(square - mean**2)

    summary = fit.summary()
    found = pd.concat([summary.loc[["marker"]], fit.group_effects(), summary.loc[[sd_name]]])
    assert fit.diagnostics.trusted
    np.testing.assert_array_less(abs(found["mean"] - mean), 0.06 * sd)
    np.testing.assert_allclose(found["sd"], sd, rtol=0.07)


@pytest.mark.parametrize("method", ["gibbs(draws=3000)", slow("nuts(draws=3000)")])
def test_it_gives_the_exact_posterior(method):
    frame = study(rows=30, centres=6)
    x, y = frame["marker"].to_numpy(), (frame["level"].to_numpy() - 20) / 3
    options = KNOWN | {"formula": "0 + marker + (1 | centre)"}
    fit = sz.fit(frame, y, method=method, **options)
    size = float(pose(frame, y, **options).target.wide_scales["group1"])
    assert any(f"3 degrees of freedom and scale {size:.4g}" in text for text in fit.notices)
    assert_exact(fit, np.column_stack([x, pd.get_dummies(frame["centre"])]), y, size, "sd(centre)")


@pytest.mark.parametrize("is_general", [False, slow(True)])
def test_either_outer_step_is_exact_for_a_slope_with_weights_and_an_offset(is_general, monkeypatch):
    if is_general:
        monkeypatch.setattr(chains, "has_one_variance", lambda target: False)
    rng = np.random.default_rng(0)
    frame = study(rows=30, centres=6).assign(z=rng.normal(1, 1, 30))
    slopes = pd.get_dummies(frame["centre"]).to_numpy() * frame[["z"]].to_numpy()
    weights, offset = rng.uniform(0.3, 3, 30), rng.normal(0, 3, 30)
    y = offset + slopes @ rng.normal(size=6) + 2 * rng.normal(size=30)
    options = KNOWN | {"likelihood": "normal(noise=2)", "weights": weights, "offset": offset}
    options |= {"formula": "0 + marker + (0 + z | centre)"}
    fit = sz.fit(frame, y, method="gibbs(draws=3000)", **options)
    size = float(pose(frame, y, **options).target.wide_scales["group1"])
    whitening = np.sqrt(weights) / 2
    design = np.column_stack([frame["marker"], slopes]) * whitening[:, None]
    assert_exact(fit, design, (y - offset) * whitening, size, "sd(z|centre)")


@pytest.mark.parametrize("is_general", [False, slow(True)])
def test_groups_that_differ_by_far_more_than_the_noise_have_their_exact_sd(is_general, monkeypatch):
    """The effects are then as good as known, and the intercept's prior is wide."""
    if is_general:
        monkeypatch.setattr(chains, "has_one_variance", lambda target: False)
    rng = np.random.default_rng(0)
    effects = rng.normal(size=12)
    y = effects[pd.factorize(STUDY["centre"])[0]] + 1e-8 * rng.normal(size=len(STUDY))
    fit = sz.fit(STUDY, y, formula=FORMULA)
    sds = np.linspace(0.1, 5, 1000)
    log_density = (
        stats.t(3, scale=y.std()).logpdf(sds) - 11 * np.log(sds) - 6 * effects.var() / sds**2
    )
    assert fit.diagnostics.trusted
    assert fit.summary().loc["sd(centre)", "mean"] == pytest.approx(
        softmax(log_density) @ sds, rel=0.03
    )


def test_renaming_the_groups_changes_nothing(fit):
    numbers = {f"c{number}": 100 - 7 * number for number in range(12)}
    renamed = STUDY.assign(centre=STUDY["centre"].map(numbers))
    again = sz.fit(renamed, STUDY["level"], formula=FORMULA)
    pd.testing.assert_frame_equal(again.summary(), fit.summary(), check_exact=True)
    pd.testing.assert_frame_equal(again.predict(renamed), fit.predict(STUDY), check_exact=True)
    effects = fit.group_effects().rename(lambda level: str(numbers[level]), level="level")
    pd.testing.assert_frame_equal(again.group_effects(), effects, check_like=True)


def test_a_new_group_has_its_effect_integrated_over(fit):
    rows = STUDY.iloc[[0, 0]].assign(centre=["c0", "elsewhere"])
    draws = draws_of(fit)
    centre = rows[["dose", "marker"]].to_numpy()[0] @ draws["weight"].data + draws["intercept"].data
    known = centre + draws["group1"].sel(group1_level="c0").data[0]
    noise, sd = draws["noise"].data, draws["group1_sd"].data[0]
    table = fit.predict(rows)
    np.testing.assert_allclose(table["mean"], [known.mean(), centre.mean()], rtol=0.005)
    variances = [known.var() + np.mean(noise**2), centre.var() + np.mean(noise**2 + sd**2)]
    np.testing.assert_allclose(table["sd"] ** 2, variances, rtol=0.03)

    simulated = fit.predict_draws(rows.iloc[[1, 1, 1]].assign(centre=["a", "a", "b"]), draws=4000)
    covariances = np.cov(simulated.T)[0, 1:] - centre.var()
    np.testing.assert_allclose(covariances, [np.mean(sd**2), 0], atol=0.15 * np.mean(sd**2))


def test_pruning_keeps_them(fit):
    small = fit.prune()
    assert list(small.summary()["mean"][["dose", "marker", "sd(centre)"]] != 0) == [1, 0, 1]
    np.testing.assert_allclose(small.group_effects(), fit.group_effects(), atol=0.3)


@pytest.mark.slow
def test_holding_out_whole_groups_scores_a_new_group(fit):
    elpd = [
        sz.compare({"fit": fit}, folds=4, groups=groups).table["elpd"].item()
        for groups in (None, "centre", STUDY["centre"])
    ]
    assert elpd[1] == elpd[2] < elpd[0] - 20
    as_new = fit.log_density(STUDY.assign(centre="new"), STUDY["level"]).sum()
    assert as_new - 30 < elpd[1] < as_new + 3


@pytest.mark.parametrize("method", [slow("gibbs"), slow("nuts")])
def test_correlated_slopes_and_nested_and_crossed_intercepts_are_recovered(method):
    rng = np.random.default_rng(0)
    school, pupil, rater = np.arange(1200) // 30, np.arange(1200) // 5, rng.integers(30, size=1200)
    x = 2 * rng.normal(size=1200)
    effects = rng.multivariate_normal([0, 0], [[4, -0.6], [-0.6, 0.25]], 40)
    of_pupils, of_raters = rng.normal(size=240), 0.6 * rng.normal(size=30)
    y = effects[school, 0] + (1 + effects[school, 1]) * x + of_pupils[pupil] + of_raters[rater]
    frame = pd.DataFrame({"x": x, "school": school, "pupil": pupil % 6, "rater": rater})
    formula = "x + (1 + x | school) + (1 | school:pupil) + (1 | rater)"
    fit = sz.fit(frame, y + rng.normal(size=1200), formula=formula, prior=WIDE, method=method)
    truths = pd.Series(
        {
            "sd(school)": effects[:, 0].std(),
            "sd(x|school)": effects[:, 1].std(),
            "cor(intercept,x|school)": np.corrcoef(effects.T)[0, 1],
            "sd(school:pupil)": of_pupils.std(),
            "sd(rater)": of_raters.std(),
        }
    )
    summary = fit.summary().loc[truths.index]
    assert fit.diagnostics.trusted
    np.testing.assert_array_less(abs(summary["mean"] - truths), 2 * summary["sd"])


@pytest.mark.parametrize(
    ("bar", "terms"),
    [
        ("(dose | centre)", [("centre", ["intercept", "dose"], True)]),
        ("(1 + dose || centre)", [("centre", ["intercept", "dose"], False)]),
        ("(0 + dose | centre)", [("centre", ["dose"], False)]),
        ("(1 | centre/died)", [(x, ["intercept"], False) for x in ("centre", "centre:died")]),
        ("(1 | centre) + (1 | tried)", [(x, ["intercept"], False) for x in ("centre", "tried")]),
    ],
)
def test_the_formula_is_read_as_in_lme4_and_groups_are_indexed(bar, terms):
    posed = pose(STUDY, STUDY["level"], formula=f"dose + {bar}")
    assert [(x.label, x.effects, x.correlated) for x in posed.setup.group_terms.values()] == terms
    assert posed.rows.inputs.to_dense().shape == (len(STUDY), 1)


def test_an_outcome_that_is_constant_within_groups_is_refused():
    y = STUDY.groupby("centre")["level"].transform("mean")
    with pytest.raises(sz.InputError, match="the same in all rows of each 'centre'"):
        pose(STUDY, y, formula=FORMULA)
    by_centre = STUDY.drop_duplicates("centre")
    assert len(pose(by_centre, y[by_centre.index], formula="dose + marker").rows) == 12


def test_a_notice_leads_an_identifier_that_repeats_here():
    frame = STUDY[["dose"]].assign(patient_id=STUDY.index // 4)
    assert any("(1 | patient_id)" in x for x in pose(frame, STUDY["level"]).setup.notices)
    posed = pose(frame, STUDY["level"], formula=". + (1 | patient_id)")
    assert posed.setup.features.names == ["dose"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "dose + (1 | same)"}, "'same' has only one group"),
        ({"formula": "dose + (1 | row)"}, "'row' has a group for every row"),
        ({"formula": "dose + (1 | center)"}, "center.*centre"),
        ({"formula": "dose + (1 | centre) + (dose | centre)"}, "twice"),
        ({"formula": "dose + 1 | centre"}, "in parentheses of its own"),
        ({"formula": ["dose"], "events": STUDY["died"]}, "formula must be text"),
        ({"formula": FORMULA, "model": "mlp"}, "for the linear model"),
        ({"formula": FORMULA, "method": "cavi"}, "group-level.*nuts"),
        ({"formula": FORMULA, "method": "gibbs", "prior": "r2d2"}, "under r2d2. Use nuts"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(STUDY.assign(same="a", row=STUDY.index), STUDY["level"], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "centre"}, "folds=5"),
        ({"groups": "center", "folds": 3}, "center.*centre"),
        ({"groups": "centre", "folds": 13}, "12"),
    ],
)
def test_bad_folds_are_refused(fit, options, message):
    with pytest.raises(sz.InputError, match=message):
        sz.compare({"fit": fit}, **options)
