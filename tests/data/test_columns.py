"""Categories, gaps, identifiers and formulas, from the training table to prediction."""

from contextlib import suppress

import formulaic
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shrinkzoo as sz
from tests.problems import bag_problem, pose

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "dose": rng.uniform(1, 2, 40),
        "site": ["west", "east", "north", "west"] * 10,
        "body mass": rng.normal(size=40),
        "treated": ["no"] * 20 + ["yes"] * 20,
    }
)
Y = pd.Series(rng.normal(size=40), name="y")
GAPPY = X.assign(dose=X["dose"].mask(X.index < 2), site=X["site"].mask(X.index == 3))
LEAST_SQUARES = {"prior": "flat", "likelihood": "normal(noise=1)"}


def inputs(table, new=None, **options):
    features = pose(table, Y, **options).setup.features
    values = features.expand(features.select(table if new is None else new))
    return pd.DataFrame(values, columns=features.names)


@pytest.fixture(scope="module")
def fit():
    return sz.fit(GAPPY, Y, **LEAST_SQUARES)


def test_categories_and_gaps_become_the_design_of_least_squares(fit):
    design = pd.get_dummies(GAPPY["site"], dtype=float).mask(GAPPY["site"].isna(), axis=0)
    design = pd.concat([GAPPY["dose"], design[["east", "north"]], X["body mass"]], axis=1)
    design = design.fillna(design.mean()).assign(
        treated=X.index >= 20, dose_gap=X.index < 2, site_gap=X.index == 3, one=1
    )
    summary = fit.summary()
    assert list(summary.index) == [
        *("dose", "site[east]", "site[north]", "body mass", "treated[yes]"),
        *("dose[missing]", "site[missing]", "intercept"),
    ]
    exact = np.linalg.lstsq(design.to_numpy(float), Y)[0]
    np.testing.assert_allclose(summary["mean"], exact, atol=1e-8)
    assert any("2 in 'dose' and 1 in 'site'" in notice for notice in fit.notices)


def test_a_new_category_is_named_and_gets_the_average(fit):
    rows = X.iloc[[5] * 4].assign(site=["east", "north", "west", "south"])
    with pytest.warns(UserWarning, match="'site' holds 'south'"):
        means = fit.predict(rows)["mean"].to_numpy()
    assert means[3] == pytest.approx(np.average(means[:3], weights=[10, 10, 19]))


def test_categories_are_known_again_in_any_dtype(fit):
    for table in (GAPPY.astype({"site": "category"}), GAPPY.assign(treated=X.index >= 20)):
        pd.testing.assert_frame_equal(fit.predict(table), fit.predict(GAPPY))
    codes = X.assign(site=pd.Categorical([3, 10, 7, 3] * 10))
    assert list(inputs(codes, X[:1].assign(site=10.0)).loc[0, ["site[7]", "site[10]"]]) == [0, 1]


def test_polars_gives_the_same_fit(fit):
    table, y = pl.from_pandas(GAPPY).with_columns(pl.col("site").cast(pl.Categorical)), pl.Series(Y)
    other = sz.fit(pl.from_pandas(GAPPY), y, **LEAST_SQUARES)
    pd.testing.assert_frame_equal(other.summary(), fit.summary())
    pd.testing.assert_frame_equal(other.predict(table.lazy()), fit.predict(GAPPY))


def test_an_export_takes_the_encoded_columns(fit, tmp_path):
    fit.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (found,) = session.run(None, {"X": fit.encode(GAPPY).to_numpy(np.float32)})
    np.testing.assert_allclose(found[:, 0], fit.predict(GAPPY)["mean"], atol=1e-5)


def test_rows_are_dropped_for_a_missing_y_or_if_asked_for_a_gap(fit):
    y, weights = Y.mask(Y.index == 9), pd.Series(1.0, Y.index).mask(Y.index == 9)
    assert (
        "Dropped the rows with a missing outcome: 1 of 40."
        in pose(X, y, weights=weights).setup.notices
    )
    dropped, by_hand = (
        pose(GAPPY, y, missing="drop"),
        pose(X.drop([0, 1, 3, 9]), Y.drop([0, 1, 3, 9])),
    )
    assert dropped.fingerprint == by_hand.fingerprint
    assert inputs(X, GAPPY, missing="drop")["dose"][0] == pytest.approx(X["dose"].mean())
    assert list(np.isnan(fit.log_density(X, y))) == list(Y.index == 9)
    with pytest.raises(sz.InputError, match="'dose' has missing values"):
        inputs(X, GAPPY, missing="error")


def test_bags_take_categories_gaps_and_a_label_on_one_row():
    table, y, bags = bag_problem(8, empty=1)
    table = table.assign(
        kind=(table["x1"] > 0).map({True: "a", False: "b"}).where(table["x1"].notna())
    )
    table.loc[0, "x0"] = np.nan
    whole = pose(table, y, bags=bags)
    assert whole.setup.features.names == ["x0", "x1", "x2", "kind[b]", "x0[missing]"]
    assert whole.rows.has_empty_bags
    other = pose(table[::-1], y.mask(bags.duplicated())[::-1], bags=bags[::-1])
    assert other.fingerprint == whole.fingerprint
    assert pose(table, y, bags=bags, missing="drop").rows.has_empty_bags


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("name", [f"person {x}" for x in range(40)], "identifiers"),
        ("PatientID", np.arange(40) * 7, "identifiers"),
        ("Unnamed: 0", np.arange(40), "identifiers"),
        ("day", pd.date_range("2020-01-01", periods=40), "dates"),
        ("day", ["31.01.2024", "1.2.2024"] * 20, "dates"),
        ("batch", "first", "constant"),
        ("remark", None, "empty"),
        ("remark", np.nan, "empty"),
    ],
)
def test_what_cannot_be_a_feature_is_set_aside_with_a_notice(name, values, why):
    problem = pose(X.assign(**{name: values}), Y)
    setup = problem.setup
    assert problem.fingerprint == pose(X, Y).fingerprint
    assert any(f"Set aside as {why}" in x and repr(name) in x for x in setup.notices)
    assert name not in setup.features.select(X)


@pytest.mark.parametrize("numbers", [X["dose"], [0, 1] * 20, ["1,5", "2,5"] * 20])
def test_a_stray_word_names_its_row(numbers):
    table = X.assign(dose=pd.Series(numbers, dtype=object).mask(X.index == 17, "lots"))
    with pytest.raises(sz.InputError, match="'dose' holds text, such as 'lots' in row 17"):
        pose(table, Y)


def test_codes_with_a_word_among_them_are_categories():
    names = inputs(X[["dose"]].assign(children=["0", "1", "2+", "0"] * 10, shop_id=[4, 9] * 20))
    assert list(names) == ["dose", "children[1]", "children[2+]", "shop_id[9]"]


def test_unshrunk_takes_a_whole_category():
    assert pose(GAPPY, Y, unshrunk="site").setup.unshrunk == ["site[east]", "site[north]"]


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ dose * site",
        "dose:site + site:treated",
        "poly(dose, 3) + np.log(dose):`body mass` + I(dose ** 2 > 2)",
        "0 + site + C(treated) + center(dose)",
        "(dose + treated + `body mass`) ** 2 - dose",
        "bs(dose, df=5) + scale(`body mass`)",
    ],
)
def test_a_formula_predicts_as_formulaic_does(formula):
    theirs = formulaic.model_matrix(formula.removeprefix("y ~"), X, context={"np": np})
    ours = inputs(X, formula=formula)
    ours = ours if formula.startswith("0") else ours.assign(one=1.0)
    ranks = [np.linalg.matrix_rank(x) for x in (ours, theirs, np.column_stack([ours, theirs]))]
    assert len(set(ranks)) == 1
    np.testing.assert_allclose(inputs(X, X[5:7], formula=formula), inputs(X, formula=formula)[5:7])


def test_a_formula_survives_saving(tmp_path):
    table = X.assign(id=range(40))
    fit = sz.fit(
        table,
        Y,
        formula="poly(dose, 2) + bs(dose, 4):treated + .",
        likelihood="normal(noise=1)",
        prior="normal(scale=1)",
    )
    fit.save(tmp_path / "fit.nc")
    assert "id" not in fit.summary().index
    pd.testing.assert_frame_equal(sz.load(tmp_path / "fit.nc").predict(X[:3]), fit.predict(X[:3]))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("dose + 1|site", "A group-level term is added in parentheses"),
        ("dos", "Did you mean 'dose'"),
        ("log(y) ~ dose", "left of ~"),
        ("dose ~ site", "left of ~"),
        ("log(dose - 1.5)", "not finite.*row"),
        ("log(site)", "needs numbers"),
        ("poly(dose, 40)", "less than the number of distinct"),
        ("dose +", "Cannot read the formula"),
        ("(dose + site) ** 99", "multiplies out"),
        ("I(dose.__class__)", "cannot hold"),
        ("eval(dose)", "cannot hold"),
        ("I(__import__('os').getpid())", "cannot hold"),
    ],
)
def test_bad_formulas_are_refused(formula, message):
    with pytest.raises(sz.InputError, match=message):
        pose(X, Y, formula=formula)


def test_a_stored_formula_is_never_run(tmp_path):
    recipe = pose(X, Y, formula="log(dose)").setup.features.recipe
    recipe.expressions[f"open({str(tmp_path / 'ran')!r}, 'w')"] = {}
    with pytest.raises(sz.InputError, match="cannot hold"):
        recipe.expand(X)
    assert not list(tmp_path.iterdir())


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*"+-*:/()~.,12^{}`", "dose", "site", "I(", "poly(", "C("])))
def test_any_formula_gives_inputs_or_an_input_error(parts):
    with suppress(sz.InputError):
        assert np.isfinite(pose(X, Y, formula="".join(parts)).rows.inputs.to_dense()).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"formula": ". - A"}, "names 'A'"),
        ({"formula": "a + a**2"}, r"write I\(a\*\*2\)"),
        ({"formula": "poly(a, 0)"}, "no column"),
        ({"y": [*np.arange(39) % 6, "oops"]}, "'oops' in row 39"),
        ({"X": pd.DataFrame({"a": [f"{60 + x}.3 kg" for x in range(40)]})}, "'60.3 kg' in row 0"),
    ],
)
def test_a_slip_is_not_taken_at_its_word(change, message):
    given = {"X": pd.DataFrame({"a": np.arange(40.0)}), "y": np.sin(np.arange(40))}
    with pytest.raises(sz.InputError, match=message):
        sz.fit(**given | change)
