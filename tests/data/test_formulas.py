"""Categories and transforms in formulas: each term means what it says."""

import formulaic
import numpy as np
import pandas as pd
import pytest

import shrinkzoo as sz
from tests.problems import pose

pytestmark = pytest.mark.brief
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "arm": np.resize(["high", "low", "placebo", "low"], 60),
        "site": np.repeat(["a", "b", "c"], 20),
        "age": rng.uniform(20, 80, 60),
        "year": np.resize([2001, 2002, 2003, 2004, 2005], 60),
        "treated": rng.integers(0, 2, 60),
    }
)
Y = rng.normal(size=60)
LEAST_SQUARES = {"prior": "flat", "likelihood": "normal(noise=1)"}


def encoded(table, formula, new=None, **options):
    y = np.resize(Y, len(table))
    features = pose(table, y, formula=formula, **options).setup.features
    values = features.expand(features.select(table if new is None else new))
    return pd.DataFrame(values, columns=features.names)


def test_a_column_is_a_category_in_one_term_and_a_number_in_another():
    table = pd.DataFrame({"region": np.repeat(list("abcd"), 10), "year": np.tile(range(10), 4)})
    table["law"] = 1.0 * (table["year"] >= table["region"].map({"a": 3, "b": 6, "c": 99, "d": 99}))
    y = 2.1 * table["law"] + np.sin(table["year"]) + (table["region"] == "a") * table["year"]
    formula = "law + region + C(year) + region:year"
    summary = sz.fit(
        table, y, formula=formula, prior="normal(scale=100)", likelihood="normal(noise=0.01)"
    ).summary()
    assert summary.loc["law", "mean"] == pytest.approx(2.1, abs=1e-3)
    assert {"year[5]", "region[b]:year"} <= set(summary.index)
    assert list(encoded(X, "C(treated) + log(year) + C(year):age + treated"))[:3] == [
        *("treated[1]", "log(year)", "treated"),
    ]


@pytest.mark.parametrize(
    "coding",
    [
        'Treatment("placebo")',
        "Treatment(reference='placebo')",
        'contr.treatment("placebo")',
        'contrasts=contr.treatment(base="placebo")',
    ],
)
def test_treatment_sets_the_reference_level(coding):
    design = encoded(X, f"C(arm, {coding}) * age")
    assert list(design) == ["arm[high]", "arm[low]", "age", "arm[high]:age", "arm[low]:age"]
    np.testing.assert_array_equal(design["arm[low]"], X["arm"] == "low")
    assert "year[2003]" not in encoded(X, "C(year, Treatment(2003))")


@pytest.mark.parametrize(
    "term",
    ["center(age)", "scale(age)", "poly(age, 3)", "bs(age, df=6)", "bs(log(age), df=4, degree=2)"],
)
def test_a_transform_learns_from_observed_values_by_their_weights(term):
    counts = np.resize([3, 0, 1, 5, 2, 1, 0], 60)
    table = X.assign(age=X["age"].mask(X.index % 9 == 0).mask(counts == 0, 500.0))
    repeated = table.loc[table.index.repeat(counts)].dropna()
    theirs = formulaic.model_matrix(f"0 + {term}", repeated, context={"log": np.log})
    ours = encoded(table, f"treated + {term}", repeated, weights=counts)
    np.testing.assert_allclose(ours.iloc[:, 1:-1], theirs, atol=1e-9)


def test_an_effect_at_the_mean_age_is_at_the_weighted_mean():
    counts = np.where(X["age"] > 60, 9, 1)
    y = X["treated"] * (X["age"] - np.average(X["age"], weights=counts))
    fit = sz.fit(X, y, weights=counts, formula="treated * center(age)", **LEAST_SQUARES)
    assert fit.summary().loc["treated", "mean"] == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(
    ("formula", "absent"),
    [
        ("arm * site", {"arm": "high", "site": "c"}),
        ("arm * site", {"arm": "low", "site": "a"}),  # both references, so no term is left out
        ("treated * I(year > 2003)", {"treated": 1, "year": 2005}),
    ],
)
def test_an_empty_cell_gets_a_notice_and_a_warning(formula, absent, tmp_path):
    full = X.assign(year=X["year"].replace(2004, 2005))
    inside = (full[list(absent)] == pd.Series(absent)).all(axis=1)
    table = full.iloc[np.resize(np.flatnonzero(~inside), 60)]
    fit = sz.fit(table, Y, formula=formula, prior="normal(scale=1)", likelihood="normal(noise=1)")
    first, level = next(iter(absent.items()))
    assert any("1 empty cell" in text and f"{first} = {level!r}" in text for text in fit.notices)
    fit.save(tmp_path / "fit.nc")
    fit.encode(table)
    with pytest.warns(UserWarning, match="No training row had.*empty cell"):
        sz.load(tmp_path / "fit.nc").encode(full)
    assert not any("empty" in text for text in pose(full, Y, formula=formula).setup.notices)


@pytest.mark.parametrize("rule", [{}, {"keep": 2}, {"keep": 3}, {"sigmas": 3}, {"tolerance": 0.3}])
@pytest.mark.parametrize("interacts", [False, True])
def test_an_interaction_is_kept_only_with_its_main_effects(interacts, rule):
    table = pd.DataFrame(
        20 + np.random.default_rng(1).normal(size=(60, 2)), columns=["temp", "rain"]
    )
    y = Y + (table["temp"] * table["rain"] / 10 if interacts else table["temp"] + table["rain"])
    fit = sz.fit(
        table, y, formula="temp * rain", prior="normal(scale=1)", likelihood="normal(noise=1)"
    )
    kept = fit.prune(**rule).summary()["mean"] != 0
    assert kept[["temp", "rain"]].all() or not kept["temp:rain"]
    assert kept[["temp", "rain"]].all() or rule


def implied_covariance(table, formula, **options):
    """Of the predictor at the training rows, if the recoded coefficients are independent."""
    target = pose(table, Y, formula=formula, prior="horseshoe(per=unit)", **options).target
    inputs = target.rows.inputs.to_dense()
    ends = np.cumsum(target.layout.groups.sizes)[:-1]
    return [block @ block.T for block in np.hsplit(inputs[:, target.layout.shrunk], ends)]


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    "formula", ["{site} + age", "{arm} * {site}", "{arm} / {site}", "poly(age, 2) * {site}"]
)
def test_a_shared_scale_does_not_depend_on_the_reference_level(formula, standardize):
    usual = formula.format(arm="arm", site="site")
    chosen = formula.format(arm="C(arm, Treatment('high'))", site="C(site, Treatment('c'))")
    np.testing.assert_allclose(
        implied_covariance(X, usual, standardize=standardize),
        implied_covariance(X, chosen, standardize=standardize),
        atol=1e-9,
    )


def test_centres_under_a_shared_scale_are_exchangeable():
    """With a prior that all but fixes that scale, the posterior is a mixed model's."""
    centre = np.repeat(np.arange(12), 20)
    table = pd.DataFrame({"treat": 1.0 * (centre < 6), "centre": centre})
    y = np.random.default_rng(3).normal(size=12)[centre] + np.random.default_rng(4).normal(size=240)
    covariance = np.eye(240) + 0.5 * np.equal.outer(centre, centre)  # differences have variance 1
    fixed = np.column_stack([table["treat"], np.ones(240)])
    weighted = np.linalg.solve(covariance, fixed)
    variance = np.linalg.inv(fixed.T @ weighted)
    effect = (variance @ weighted.T @ y)[0], np.sqrt(variance[0, 0])
    choices = {"likelihood": "normal(noise=1)", "method": "cavi", "standardize": False}
    prior = "ard(shape=1e5, rate=1e5, per=unit)"
    for reference in (0, 7):
        formula = f"treat + C(centre, Treatment({reference}))"
        summary = sz.fit(
            table, y, formula=formula, prior=prior, unshrunk="treat", **choices
        ).summary()
        assert list(summary.loc["treat", ["mean", "sd"]]) == pytest.approx(effect, abs=0.03)
        differences = 10 / 11 * (y[centre == 3].mean() - y[centre == 0].mean())
        other = summary.loc["centre[0]", "mean"] if reference else 0
        assert summary.loc["centre[3]", "mean"] - other == pytest.approx(differences, abs=0.03)


@pytest.mark.parametrize("name", ["dose_µg", "ﬁbre", "cafe\u0301", "m²"])
def test_a_name_that_python_would_respell_works(name):
    table = X.rename(columns={"age": name})
    design = encoded(table, f"log(`{name}`) + center(`{name}`):treated + `{name}`")
    np.testing.assert_allclose(design.iloc[:, 0], np.log(X["age"]))
    assert name in design.columns[0]


def test_the_micro_sign_and_mu_match_unless_both_are_columns():
    table = pd.DataFrame({"µg": X["age"]})
    np.testing.assert_allclose(encoded(table, "sqrt(μg)").iloc[:, 0] ** 2, X["age"])
    both = encoded(table.assign(**{"μg": X["year"]}), "I(µg) + I(μg)")
    np.testing.assert_allclose(both, X[["age", "year"]])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("*".join(f"c{x}" for x in range(25)), "multiplies out"),
        ("age + " + "*".join(f"(a{x} + b{x})" for x in range(14)), "multiplies out"),
        (":".join(f"(a{x} + b{x})" for x in range(22)), "multiplies out"),
        ("time | cens(status) ~ age", "Give censoring as events="),
        ("Surv(time, status) ~ age", "Give censoring as events="),
        ("factor(site)", r"Write C\(column\)"),
        ("C(arm, Sum)", "reference level as Treatment"),
        ("C(arm, Treatment('placbo'))", "not a level of 'arm'.*Did you mean 'placebo'"),
        ("C(arm, Treatment('low')) + C(arm, Treatment('high')):age", "two reference levels"),
    ],
    ids=lambda text: text[:25],
)
def test_what_is_not_offered_is_refused_as_such(formula, message):
    with pytest.raises(sz.InputError, match=message):
        pose(X, Y, formula=formula)


@pytest.mark.parametrize(
    "ids", [np.arange(60) // 2, np.arange(60) * 2 // 3, [f"P{x // 2}" for x in range(60)]]
)
@pytest.mark.parametrize("formula", [None, "treated"])
def test_repeated_ids_get_a_notice_whose_remedy_works(ids, formula):
    table = X[["treated", "age"]].assign(patient_id=ids)
    (notice,) = [x for x in pose(table, Y, formula=formula).setup.notices if "repeat" in x]
    assert "'patient_id'" in notice
    assert 'formula=". + (1 | patient_id)"' in notice
    mixed = pose(table, Y, formula=". + (1 | patient_id)").setup
    assert [len(term.levels) for term in mixed.group_terms.values()] == [len(set(ids))]
    assert not any("repeat" in text for text in mixed.notices)
    within = pose(table, Y, formula="treated + C(patient_id)", unshrunk="patient_id").setup
    assert len(within.unshrunk) == len(set(ids)) - 1
    assert not any("repeat" in text for text in within.notices)
    assert not any("repeat" in x for x in pose(table.assign(patient_id=range(60)), Y).setup.notices)


@pytest.mark.parametrize("name", ["Subject", "patient", "pid", "participant_no"])
def test_repeated_subjects_get_that_notice_under_other_names(name):
    notices = pose(X.assign(**{name: np.arange(60) // 2}), Y).setup.notices
    assert [text for text in notices if "repeat" in text and repr(name) in text]
