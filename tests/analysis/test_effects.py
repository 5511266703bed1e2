"""`effects` and `contrast`, against the same quantities worked out by hand from the draws."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import shrinkzoo as sz
from shrinkzoo.workflow.fit import Fit, result_of
from tests.problems import bag_problem, curved_problem
from tests.release.cases import CASES, SAVED, table

pytestmark = pytest.mark.brief
FRAME = table(0)
FIGURES = ["mean", "sd", "lower", "upper"]


def saved(name):
    """Small fits of every kind, which cost no fitting. Most are of earlier format versions."""
    return sz.load(max(SAVED.glob(f"v?-{name}.nc")))


def fitted(formula, frame=FRAME, **options):
    with pytest.warns(sz.ConvergenceWarning):
        return sz.fit(
            frame,
            frame["level"],
            formula=formula,
            method=CASES["gibbs-cells"].choices["method"],
            **options,
        )


def describe(draws, prob=0.9):
    """Of each column."""
    ends = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    return np.column_stack([draws.mean(0), draws.std(0, ddof=1), *ends])


def linear(fit, X, suffix=""):
    """(draws, rows), from the public draws and design matrix."""
    draws, design = fit.draws(), fit.encode(X)
    slopes = draws[[name + suffix for name in design]].to_numpy()
    return (
        slopes @ design.to_numpy().T + np.c_[draws.get("intercept" + suffix, np.zeros(len(draws)))]
    )


def ordinal(fit, X):
    cuts = fit.draws().filter(like="cut[").to_numpy()
    below = expit(cuts[:, None] - linear(fit, X)[..., None])
    return np.diff(below, prepend=0, append=1)


def noise(fit):
    return np.c_[fit.draws()["noise"]]


BY_HAND = {
    "nuts-student-t": linear,
    "nuts-sparse": linear,
    "nuts-bernoulli": lambda fit, X: expit(linear(fit, X)),
    "nuts-binomial": lambda fit, X: expit(linear(fit, X)),
    "gibbs-counts": lambda fit, X: np.exp(linear(fit, X) + FRAME["exposure"].to_numpy()),
    "nuts-gamma": lambda fit, X: np.exp(linear(fit, X)),
    "gibbs-lognormal": lambda fit, X: np.exp(
        linear(fit, X) + FRAME["exposure"].to_numpy() + noise(fit) ** 2 / 2
    ),
    "gibbs-weibull": lambda fit, X: np.exp(linear(fit, X)) * np.log(2) ** noise(fit),
    "gibbs-censored": lambda fit, X: np.exp(linear(fit, X)),
    "gibbs-ordinal": ordinal,
    "gibbs-softmax": lambda fit, X: softmax(
        np.stack([linear(fit, X, f"[{label}]") for label in "abc"], axis=-1), axis=-1
    ),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_each_kind_of_outcome_by_hand(name):
    fit = saved(name)
    rows = CASES[name].rows(0)

    def at(dose):
        by_row = BY_HAND[name](fit, rows["X"].assign(dose=dose))
        return np.average(by_row, axis=1, weights=rows.get("weights")).reshape(len(by_row), -1)

    found = fit.effects("dose", [-1, 0.5], prob=0.8)
    for dose in (-1, 0.5):
        own = found[found["value"] == dose]
        np.testing.assert_allclose(own[FIGURES], describe(at(dose), 0.8), rtol=1e-6)
    contrast = fit.contrast("dose", -1, 0.5)
    np.testing.assert_allclose(contrast[FIGURES], describe(at(0.5) - at(-1)), 1e-6, 1e-9)
    labels = {"gibbs-ordinal": list("cba"), "gibbs-softmax": list("abc")}.get(name)
    assert list(contrast.get("label", [])) == (labels or [])


def by_prediction(fit, X, **options):
    count = fit.to_arviz(pointwise=False).posterior["intercept"].size
    return fit.predict_draws(X, draws=count, kind="mean", **options)


@pytest.mark.slow
def test_a_formula_with_every_kind_of_term_also_once_saved_and_updated(tmp_path):
    formula = "site * dose + poly(age, 2):cured + log(hour) + s(exposure, k=4) + (dose | ward)"
    fitted(formula).save(tmp_path / "fit.nc")
    fit = sz.load(tmp_path / "fit.nc")
    with pytest.warns(sz.ConvergenceWarning):
        updated = fit.update(table(1), table(1)["level"])
    for own, frame in ((fit, FRAME), (updated, pd.concat([FRAME, table(1)]))):
        for column, value in {
            "site": "west",
            "dose": 1.0,
            "age": 45,
            "hour": 1,
            "exposure": 3,
        }.items():
            draws = by_prediction(own, frame.assign(**{column: value}))
            np.testing.assert_allclose(
                own.effects(column, value)[FIGURES], describe(np.c_[draws.mean(1)]), rtol=1e-8
            )
    changes = by_prediction(fit, FRAME.assign(dose=2)) - by_prediction(fit, FRAME.assign(dose=0))
    for by in ("site", "ward", "cured"):
        expected = pd.DataFrame(changes.T).groupby(FRAME[by]).mean()
        found = fit.contrast("dose", 0, 2, by=by)
        assert list(found[by]) == list(map(str, expected.index))
        np.testing.assert_allclose(found[FIGURES], describe(expected.to_numpy().T), rtol=1e-8)


def test_every_term_of_a_column_follows_it():
    fit = fitted("site * dose + poly(age, 2):cured + log(hour)")
    for column, value in {"site": "west", "dose": 1.0, "age": 45, "hour": 1, "cured": "no"}.items():
        means = linear(fit, FRAME.assign(**{column: value})).mean(1, keepdims=True)
        np.testing.assert_allclose(fit.effects(column, value)[FIGURES], describe(means), rtol=1e-8)


def test_cox_averages_the_median_times():
    fit = saved("gibbs-cox")
    X = CASES["gibbs-cox"].rows(0)["X"].assign(dose=1.0)
    medians = by_prediction(fit, X)
    np.testing.assert_allclose(
        fit.effects("dose", 1)[FIGURES], describe(np.c_[medians.mean(1)]), rtol=1e-8
    )
    result = result_of(fit)
    first = Fit(replace(result, draws={name: x[:1, :1] for name, x in result.draws.items()}))
    times = first.predict_draws(X[:3], draws=1, kind="mean")[0]
    np.testing.assert_allclose(np.diag(first.survival(X[:3], times)), 0.5)


def test_other_columns_keep_their_imputed_values():
    frame = FRAME.assign(site=FRAME["site"].mask(FRAME.index % 7 == 0))
    fit = fitted("hour * patchy + hour * site", frame)
    design = fit.encode(frame)
    draws = fit.draws()
    slope = draws["hour"].copy()
    for name in design.filter(like="hour:"):
        slope += draws[name] * design[name.removeprefix("hour:")].mean()
    found = fit.contrast("hour", 0.9, 1.1)[FIGURES]
    np.testing.assert_allclose(found, describe(np.c_[0.2 * slope]), rtol=1e-7)

    known = linear(fit, frame.assign(patchy=1.0))[:, frame["site"].notna()]
    by_site = fit.effects("patchy", 1.0, by="site")
    shares = frame["site"].value_counts(normalize=True)[by_site["site"]]
    assert shares.to_numpy() @ by_site["mean"] == pytest.approx(known.mean())


def test_a_network(mlp_fit):
    X = curved_problem("normal")[0].assign(x0=0.5)
    expected = mlp_fit.predict(X, kind="mean")["mean"].mean()
    assert mlp_fit.effects("x0", 0.5)["mean"].item() == pytest.approx(expected)


@pytest.mark.slow
def test_a_column_is_set_in_every_instance_of_a_bag(mil_fit):
    X, _, bags = bag_problem(empty=6)
    X = pd.DataFrame(X).add_prefix("x") if isinstance(X, np.ndarray) else X
    column = X.columns[0]
    changed = X.assign(**{column: X[column].where(X[column].isna(), 0.5)})
    expected = mil_fit.predict(changed, bags).iloc[:, 1].mean()
    assert mil_fit.effects(column, 0.5)["mean"].item() == pytest.approx(expected, rel=1e-5)


def test_default_values_and_an_earlier_file_s_categories():
    fit = sz.load(SAVED / "v5-gibbs-cells.nc")
    assert list(fit.effects("site")["value"]) == ["east", "north", "west"]
    grid = fit.effects("hour")["value"]
    np.testing.assert_allclose(grid, np.linspace(FRAME["hour"].min(), FRAME["hour"].max(), 21))
    rows = CASES["gibbs-cells"].rows(0)["X"]
    complete = rows["patchy"].notna().to_numpy()
    changes = linear(fit, rows.assign(cured="yes")) - linear(fit, rows.assign(cured="no"))
    expected = pd.Series(changes.mean(0)[complete]).groupby(rows["site"][complete].array).mean()
    np.testing.assert_allclose(fit.contrast("cured", "no", "yes", by="site")["mean"], expected)


def test_an_earlier_file_lacks_a_column_that_it_only_transformed():
    fit = sz.load(SAVED / "v2-gibbs-formula.nc")
    slope = fit.summary().loc["center(patchy)", "mean"]
    assert fit.contrast("patchy", 1, 2)["mean"].item() == pytest.approx(slope)
    with pytest.raises(sz.InputError, match="holds only terms made from 'patchy'"):
        fit.effects("patchy")


def test_extrapolation_has_a_notice(caplog):
    with caplog.at_level(logging.INFO, "shrinkzoo"):
        saved("nuts-student-t").contrast("dose", 0, 50)
    assert "outside that range are extrapolated" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.effects("does"), "Did you mean 'dose'"),
        (lambda fit: fit.effects("ward"), "'ward' is a grouping factor"),
        (lambda fit: fit.effects("dose", ["high"]), "cannot be set to 'high'"),
        (lambda fit: fit.effects("dose", [np.nan]), "cannot be set to nan"),
        (lambda fit: fit.effects("dose", []), "at least one value"),
        (lambda fit: fit.effects("dose", by="nothing"), "'nothing' is not a column"),
        (lambda fit: fit.contrast("dose", 0, 1, prob=90), "prob must be"),
        (lambda _: saved("gibbs-cells").contrast("site", "east", "nort"), "Did you mean 'north'"),
    ],
)
def test_bad_arguments_name_the_cause(call, message):
    with pytest.raises(sz.InputError, match=message):
        call(saved("gibbs-terms"))
