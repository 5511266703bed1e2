"""Checks of the model against the data: each finds its fault, and each remedy then passes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.special import expit

import shrinkzoo as sz
from shrinkzoo.analysis.checking import distribution
from shrinkzoo.analysis.checking.checks import check_model, typical_residuals
from shrinkzoo.analysis.checking.hazards import schoenfeld
from shrinkzoo.analysis.checking.trends import bends
from shrinkzoo.analysis.plots.model_checks import check_figure
from shrinkzoo.analysis.plots.style import drawing
from shrinkzoo.analysis.plots.survival import survival_figure
from shrinkzoo.workflow.fit import result_of
from tests.test_extension import Censored

pytestmark = pytest.mark.filterwarnings(
    "ignore::shrinkzoo.ConvergenceWarning", "ignore:Rows? .* this fit:UserWarning"
)

ROWS = 500
SHAPE = "predictive distribution"
SAVED = Path(__file__).parents[1] / "release" / "saved"
X = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 2)), columns=["age", "dose"])
AGE, DOSE = X.to_numpy().T
SIGNAL = AGE - DOSE / 2
NOISE = np.random.default_rng(4).normal(size=ROWS)
GROUP = np.arange(ROWS) % 2
GROUPED = X.assign(group=GROUP)


def random():
    return np.random.default_rng(2)


def fitted(y, X=X, **options):
    options = {"likelihood": "normal", "prior": "normal(scale=1)"} | options
    needs_nuts = options["likelihood"].startswith(("poisson", "gamma"))
    method = f"{'nuts' if needs_nuts else 'gibbs'}(chains=1, warmup=200, draws=600)"
    return sz.fit(X, y, method=method, **options)


def failures(fit):
    table = fit.check()
    return table["detail"][~table["passed"]].to_dict()


def censored(times):
    ends = np.random.default_rng(3).exponential(4 * np.median(times), ROWS)
    return {"y": np.minimum(times, ends), "events": times <= ends}


def by_group(**options):
    return [options | {"weights": 1.0 * (group == GROUP)} for group in (0, 1)]


# The table.


def test_a_model_that_fits_passes_the_checks_that_apply_to_it():
    fit = fitted(SIGNAL + NOISE)
    table = fit.check()
    assert list(table.index) == [SHAPE, "calibration", "curvature", "influential rows"]
    assert (table.index.name, list(table.columns)) == ("check", ["passed", "detail"])
    assert table["passed"].dtype == bool
    assert table["passed"].all()

    table["passed"] = False
    pd.testing.assert_frame_equal(fit.check(), check_model(replace(result_of(fit))))


def test_a_failed_check_leaves_the_computation_trusted():
    fit = sz.fit(X, AGE**2 + NOISE, prior="normal(scale=1)")
    assert "along 'age'" in failures(fit)["curvature"]
    assert fit.diagnostics.trusted


def test_the_scores_of_skewness_and_kurtosis_are_scipy_s():
    values = random().gamma(5, size=(3, 60))
    skewness = distribution._skewness_scores(stats.skew(values, 1), 60)
    kurtosis = distribution._kurtosis_scores(stats.kurtosis(values, 1, fisher=False), 60)
    np.testing.assert_allclose(skewness, stats.skewtest(values, 1).statistic)
    np.testing.assert_allclose(kurtosis, stats.kurtosistest(values, 1).statistic)


def test_the_bends_span_a_natural_spline():
    knots = np.quantile(AGE, [0.05, 0.275, 0.5, 0.725, 0.95])
    spline = CubicSpline(knots, [1, -2, 0, 3, 1], bc_type="natural")
    inside = AGE.clip(knots[0], knots[-1])
    curve = spline(inside) + (AGE - inside) * spline(inside, 1)
    design = np.column_stack([np.ones(ROWS), AGE, *bends(AGE[None])[:, 0]])
    np.testing.assert_allclose(design @ np.linalg.lstsq(design, curve)[0], curve, atol=1e-9)


# Faults of a normal model, and the remedies that keep that likelihood.

SLIPPED = SIGNAL + NOISE + 8 * (np.arange(ROWS) == 17)
CODED = X.assign(age=X["age"].mask(X.index == 17, -9999))
SKEWED = np.exp((SIGNAL + NOISE) / 2)
UNEVEN = SIGNAL + NOISE * (1 + GROUP)
WITHOUT = {"weights": 1.0 * (np.arange(ROWS) != 17)}
NORMAL_CASES = {  # the fit, its failed check, words in the detail, and the remedied fits
    "outlier": ({"y": SLIPPED}, "influential rows", "Row 17 (by", [{"y": SLIPPED} | WITHOUT]),
    "code": (
        {"y": SIGNAL + NOISE, "X": CODED},
        "influential rows",
        "Row 17 (by",
        [{"y": SIGNAL + NOISE}],
    ),
    "left skew": ({"y": -np.exp(NOISE / 3)}, SHAPE, "a transform", [{"y": NOISE}]),
    "two groups": (
        {"y": SIGNAL + NOISE + 5 * GROUP},
        SHAPE,
        "splits the rows",
        [{"y": SIGNAL + NOISE + 5 * GROUP, "X": GROUPED}],
    ),
    "no noise": (
        {"y": SIGNAL},
        SHAPE,
        "computed from the outcome",
        [{"y": SIGNAL, "X": X[["age"]]}],
    ),
    "uneven noise": (
        {"y": UNEVEN, "X": GROUPED},
        "calibration",
        "where 'group' is high",
        by_group(y=UNEVEN),
    ),
    "known noise": (
        {"y": SIGNAL + NOISE, "likelihood": "normal(noise=0.7)"},
        "calibration",
        "too narrow. Try likelihood='normal', which learns",
        [{"y": SIGNAL + NOISE}],
    ),
    "tight prior": (
        {"y": SIGNAL + NOISE, "prior": "normal(scale=0.03)"},
        "calibration",
        "a wider prior",
        [{"y": SIGNAL + NOISE}],
    ),
    "interaction": (
        {"y": SIGNAL - AGE * DOSE / 2 + NOISE},
        "curvature",
        "adding age:dose to",
        [{"y": SIGNAL - AGE * DOSE / 2 + NOISE, "formula": ". + age:dose"}],
    ),
}


@pytest.mark.parametrize("name", NORMAL_CASES)
def test_a_normal_model_s_fault_is_named_and_its_remedy_passes(name):
    faulty, check, words, remedied = NORMAL_CASES[name]
    assert words in failures(fitted(**faulty))[check]
    for arguments in remedied:
        assert not failures(fitted(**arguments))


def test_a_failure_that_an_outlier_causes_waits_for_it():
    found = failures(fitted(SIGNAL + NOISE, CODED))
    assert "once 'influential rows' passes" in found["curvature"]
    assert "If that remains" not in found["influential rows"]


def test_a_row_that_decides_the_fit_fails_though_it_lies_on_the_line():
    y = SIGNAL + NOISE
    y[17] = -9999
    detail = failures(fitted(y, CODED))["influential rows"]
    assert detail.startswith("Row 17 decides this fit, as its notices tell")


def test_a_row_keeps_its_position_among_rows_of_no_weight():
    found = failures(fitted(SLIPPED, weights=1.0 * (np.arange(ROWS) > 9)))
    assert found["influential rows"].startswith("Row 17 ")


def test_weights_are_no_evidence_of_a_fault():
    assert not failures(fitted(SIGNAL + NOISE, weights=random().integers(1, 30, ROWS)))


def test_imputed_rows_are_no_fault_but_can_be_outliers():
    incomplete = X.assign(age=X["age"].mask(X.index % 4 == 1))
    y = 3 * SIGNAL + NOISE
    assert not failures(fitted(y, incomplete))
    y[17] += 60
    assert "Row 17 " in failures(fitted(y, incomplete))["influential rows"]


def test_a_few_rows_get_a_caveat():
    table = fitted(SIGNAL + NOISE, weights=1.0 * (np.arange(ROWS) < 5)).check()
    assert table["detail"].str.endswith("only a gross fault.").all()


def test_the_figure_shows_the_predictor_at_fault():
    with drawing():
        figure = check_figure(result_of(fitted(pd.Series(DOSE**2 + NOISE, name="cost"))))
    labels = [axes.get_xlabel() for axes in figure.axes]
    assert labels == ["cost", "probability integral transform", "dose"]


# Other likelihoods.

HEAVY = SIGNAL + random().standard_t(3, ROWS)
VERY_HEAVY = SIGNAL + random().standard_t(1.8, ROWS)
GAMMA = random().gamma(2, np.exp(SIGNAL / 2) / 2)
ADDITIVE = 16 + 3 * SIGNAL + NOISE
MANY = random().normal(size=(ROWS, 30))
ROOT = 8 + MANY.sum(1) / 4 + NOISE / 5
CURVED = SIGNAL + np.abs(AGE) + NOISE
CLASSES = random().random(ROWS) < expit(AGE**2 - 1 + DOSE)
JOINT = random().random(ROWS) < expit(2 * SIGNAL - 3 * AGE * DOSE)
LEVELS = np.where(random().random(ROWS) < 0.2 + 0.6 * GROUP, 1, 2 * (AGE + 2 * NOISE > 0))
COUNTS = random().negative_binomial(2, 2 / (2 + np.exp(1.5 + SIGNAL / 2)))
HURDLED = (COUNTS + 1) * (NOISE > -0.4)
BOUNDED = random().binomial(10, expit(1 + SIGNAL / 2))
CLUMPED = random().binomial(20, expit(SIGNAL + NOISE))
BARRED = random().binomial(20, expit(SIGNAL / 2)) * GROUP
HALVES = random().binomial(10, expit(SIGNAL / 4 + np.array([[-2], [2]])))
HAZARDS = random().exponential(np.exp(-SIGNAL / 2))
CROSSING = censored(np.where(GROUP, np.maximum(HAZARDS / 3, 3 * HAZARDS - 2), HAZARDS))
FADING = censored(np.exp(2 * SIGNAL + NOISE))
HUMPED = censored(np.exp(np.interp(np.log(HAZARDS), [-21, -1.2, -0.9, 9], [-12, -2.3, 1.1, 6])))
SPREAD = censored(np.exp(SIGNAL + NOISE * (1 + GROUP)))


def case(likelihood, y, check, words, *remedied, **options):
    """The remedied fits are given by what they change."""
    faulty = (y if isinstance(y, dict) else {"y": y}) | {"likelihood": likelihood} | options
    changed = [{"likelihood": x} if isinstance(x, str) else x for x in remedied]
    return pytest.param(faulty, check, words, changed, id=f"{likelihood}, {check}, {words}")


OTHER_CASES = [
    case("normal", CURVED, "curvature", "adding s(age) to", {"formula": "s(age) + dose"}),
    case("normal", ROOT**2, "curvature", "a transform", {"y": ROOT}, X=MANY),
    case("normal", HEAVY, SHAPE, "'student-t'", "student-t"),
    case("normal", SLIPPED, "influential rows", "'student-t'", "student-t"),
    case("normal", SKEWED, SHAPE, "'lognormal' or", "lognormal"),
    case("normal", GAMMA, "calibration", "or 'gamma'", "gamma"),
    case("student-t(df=10)", VERY_HEAVY, SHAPE, "df=2.1", "student-t(df=2.1)"),
    case("student-t(df=2.1)", SIGNAL + NOISE, SHAPE, "'normal'", "normal"),
    case("lognormal", GAMMA, SHAPE, "'gamma' or", "gamma"),
    case("lognormal", ADDITIVE, "calibration", "'normal' if", "normal"),
    case("lognormal", np.exp(SKEWED), SHAPE, "stronger transform", {"y": SKEWED}),
    case("lognormal", np.exp(HEAVY), SHAPE, "on the log", {"y": HEAVY, "likelihood": "student-t"}),
    case("gamma", SKEWED**2, SHAPE, "'lognormal'", "lognormal"),
    case("gamma", 3.7 + NOISE, SHAPE, "'normal'", "normal"),
    case("gamma", ADDITIVE, "calibration", "'normal' if", "normal"),
    case("gamma(dispersion=0.2)", GAMMA, "calibration", "learns the dispersion", "gamma"),
    case("bernoulli", CLASSES, "curvature", "s(age)", {"formula": "s(age) + dose"}),
    case("bernoulli", JOINT, "calibration", "interactions", {"formula": "age * dose"}),
    case("ordinal", LEVELS, "calibration", "'categorical'", "categorical", X=GROUPED),
    case("poisson", COUNTS, "overdispersion", "'negative-binomial'", "negative-binomial"),
    case("poisson", BOUNDED, "calibration", "trials=", {"likelihood": "binomial", "trials": 10}),
    case(
        "negative-binomial",
        HURDLED,
        "excess zeros",
        "two fits",
        {"y": HURDLED > 0, "likelihood": "bernoulli"},
        {"y": np.maximum(HURDLED - 1, 0), "weights": 1.0 * (HURDLED > 0)},
    ),
    case(
        "negative-binomial",
        random().poisson(np.exp(2 + 2 * GROUP + SIGNAL / 4)),
        SHAPE,
        "predictor that is left out",
        {"X": GROUPED},
    ),
    case(
        "binomial",
        CLUMPED,
        "overdispersion",
        "(1 | row)",
        {"X": X.assign(row=X.index), "formula": "age + dose + (1 | row)"},
        trials=20,
    ),
    case("binomial", BARRED, "excess zeros", "no success", {"X": GROUPED}, trials=20),
    case(
        "binomial",
        HALVES.sum(0),
        "calibration",
        "splitting each row",
        *({"y": half, "trials": 10} for half in HALVES),
        trials=20,
    ),
    case("cox", CROSSING, "proportional hazards", "range of 'group'", *by_group(X=X), X=GROUPED),
    case("weibull", FADING, "proportional hazards", "'lognormal'", "lognormal"),
    case("weibull", HUMPED, SHAPE, "'cox'", "cox"),
    case("cox(knots=[20])", HUMPED, SHAPE, "more knots", "cox(knots=[0.1, 3, 20])"),
    case("lognormal", SPREAD, "calibration", "a separate fit", *by_group(X=X), X=GROUPED),
]


@pytest.mark.slow
@pytest.mark.parametrize(("faulty", "check", "words", "remedied"), OTHER_CASES)
def test_a_fault_is_named_and_its_remedy_passes(faulty, check, words, remedied):
    assert words in failures(fitted(**faulty))[check]
    for changes in remedied:
        assert not failures(fitted(**faulty | changes))


@pytest.mark.slow
def test_schoenfeld_residuals_are_those_of_the_risk_sets():
    residuals = typical_residuals(result_of(fitted(**FADING, likelihood="weibull")))
    found = schoenfeld(residuals, 0, AGE[None])
    risks = np.exp(residuals.likelihood.log_hazard_ratios(residuals.mixture)[0])
    at_risk = risks * (FADING["y"] >= FADING["y"][found.rows, None])
    np.testing.assert_allclose(found.residuals[0], AGE[found.rows] - at_risk @ AGE / at_risk.sum(1))


@pytest.mark.slow
def test_a_frequency_table_counts_as_its_rows():
    table = pd.DataFrame({"group": GROUP, "y": COUNTS.clip(0, 8)}).value_counts().reset_index()
    fit = fitted(
        table["y"], table[["group"]], weights=table["count"], likelihood="binomial", trials=8
    )
    assert "overdispersion" in failures(fit)


@pytest.mark.slow
def test_a_long_table_forgives_trifles_but_not_one_outlier():
    rng = random()
    long = rng.normal(size=(100_000, 3))
    y = long[:, 0] + 0.03 * long[:, 1] ** 2 + rng.standard_t(40, len(long))
    assert not failures(fitted(y, long))
    y[77_777] += 15
    assert failures(fitted(y, long))["influential rows"].startswith("Row 77777 ")


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["horseshoe", "spike-and-slab"])
def test_a_wide_fit_passes_until_it_has_a_fault(prior):
    wide = random().normal(size=(100, 2000))
    y = wide[:, :3] @ [3, -2, 2] + NOISE[:100]
    assert not failures(fitted(y, wide, prior=prior))
    assert "s(x1)" in failures(fitted(y + wide[:, 1] ** 2, wide, prior=prior))["curvature"]


@pytest.mark.slow
def test_a_network_is_told_to_grow():
    y = AGE**2 + NOISE / 2
    small = sz.fit(X, y, model="mlp(hidden=[1])")
    assert "a larger network" in failures(small)["curvature"]
    assert not failures(sz.fit(X, y, model="mlp(hidden=[32])"))


@pytest.mark.slow
def test_a_user_s_likelihood_gets_the_checks_that_need_only_its_density():
    latent = SIGNAL + NOISE
    seen = {"y": np.minimum(latent, 1), "events": latent < 1}
    fit = sz.fit(X, **seen, likelihood=Censored(noise=1), prior="normal(scale=1)", method="map")
    assert fit.check()["passed"].to_dict() == {"curvature": True, "influential rows": True}
    with drawing():
        assert len(check_figure(result_of(fit)).axes) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [x for x in sorted(SAVED.glob("v[256]-*.nc")) if "flax" not in x.name],
    ids=lambda x: x.stem,
)
def test_saved_fits_are_checked_and_drawn(path):
    result = result_of(sz.load(path))
    assert "influential rows" in check_model(result).index
    with drawing():
        assert all(axes.get_xlabel() and axes.get_ylabel() for axes in check_figure(result).axes)
        if result.setup.likelihood.censored:
            assert survival_figure(result).axes[0].collections
