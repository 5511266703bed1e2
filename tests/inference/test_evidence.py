import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold

import shrinkzoo as sz
from shrinkzoo.inference.gaussian.evidence import log_evidence
from shrinkzoo.inference.tuning.ridge import Path
from tests.problems import CONJUGATE, correlated, pose

pytestmark = pytest.mark.brief
LOGS = np.linspace(-16, 12, 1401)
SDS = {
    "normal(scale=0.7)": (np.log([0.7]), np.zeros(1)),
    "normal(global_scale=0.5)": (LOGS, stats.halfcauchy.logpdf(np.exp(LOGS), scale=0.5) + LOGS),
    "ridge": (LOGS, stats.gamma.logpdf(np.exp(-2 * LOGS), 1e-6, scale=1e6) - 2 * LOGS + np.log(2)),
}
NOISES = {
    "normal(noise=1.3)": (np.log([1.3]), np.zeros(1)),
    "normal(noise_scale=2)": (LOGS, stats.halfnorm.logpdf(np.exp(LOGS), scale=2) + LOGS),
    "normal(precision_prior=(2, 3))": (
        LOGS,
        stats.gamma.logpdf(np.exp(-2 * LOGS), 2, scale=1 / 3) - 2 * LOGS + np.log(2),
    ),
}


@pytest.mark.parametrize("shape", [(25, 3), (8, 20)])
@pytest.mark.parametrize("likelihood", NOISES)
@pytest.mark.parametrize("prior", SDS)
def test_the_evidence_matches_a_dense_grid(prior, likelihood, shape):
    X, y = correlated(*shape, 0.5)
    (sds, sd_prior), (noises, noise_prior) = SDS[prior], NOISES[likelihood]
    values, axes = np.linalg.eigh(X @ X.T)
    values[values < 1e-9] = 0
    total = sd_prior[:, None] + noise_prior
    for value, along in zip(values, y @ axes, strict=True):
        sd = np.sqrt(np.exp(2 * sds)[:, None] * value + np.exp(2 * noises))
        total += -((along / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))
    expected = logsumexp(total) + np.log(0.02) * ((len(sds) > 1) + (len(noises) > 1))
    target = pose(X, y, **CONJUGATE | {"prior": prior, "likelihood": likelihood}).target
    assert log_evidence(target) == pytest.approx(expected, abs=1e-4)


def test_it_is_in_the_units_of_y_with_the_wide_priors_included():
    X, y = correlated(30, 3, 0.5)
    y, standard = 500 + 40 * y, (X - X.mean(0)) / X.std(0)
    fit = sz.fit(X, y, likelihood="normal(noise=40)", prior="normal(scale=0.3)", unshrunk="x2")
    covariance = y.var() * (standard * [0.09, 0.09, 100] @ standard.T + 100) + 1600 * np.eye(30)
    assert fit.log_evidence == pytest.approx(
        stats.multivariate_normal.logpdf(y - y.mean(), cov=covariance)
    )
    assert fit.prune(keep=2).log_evidence is None


def test_a_weight_counts_as_repeated_rows():
    (X, y), counts = correlated(30, 3, 0.5), np.arange(30) % 3
    weighted, repeated = (
        pose(X, y, prior="ridge", weights=counts),
        pose(X.repeat(counts, 0), y.repeat(counts), prior="ridge"),
    )
    assert log_evidence(weighted.target) == pytest.approx(log_evidence(repeated.target), abs=1e-6)


def test_a_narrow_peak_is_found():
    X, y = correlated(200_000, 2, 0.5)
    target = pose(
        X, y, **CONJUGATE | {"likelihood": "normal(noise_scale=1)", "prior": "normal"}
    ).target
    weights, (misfit,) = np.linalg.lstsq(X, y)[:2]
    noise = np.sqrt(misfit / len(y))
    slab = stats.norm.logpdf(weights[:, None], scale=np.exp(LOGS)).sum(0)
    laplace = (
        stats.norm.logpdf(y, X @ weights, noise).sum()
        + logsumexp(slab + stats.halfcauchy.logpdf(np.exp(LOGS)) + LOGS, b=0.02)
        + stats.halfnorm.logpdf(noise)
        - np.linalg.slogdet(X.T @ X / noise**2 / (2 * np.pi))[1] / 2
        + np.log(np.pi * noise**2 / len(y)) / 2
    )
    assert log_evidence(target) == pytest.approx(laplace, abs=0.01)


@pytest.fixture(scope="module")
def nested():
    X = sz.read_table("diabetes")[["bmi", "bp", "age"]][:60]
    X, rng = (X - X.mean()) / X.std(), np.random.default_rng(1)
    y = X @ [1, 0.15, 0] + rng.normal(size=60)
    return X, y, {str(count): sz.fit(X.iloc[:, :count], y, **CONJUGATE) for count in (1, 2)}


def test_models_are_averaged_by_their_probabilities(nested):
    X, y, fits = nested
    normals = [
        stats.multivariate_normal(cov=x @ x.T + np.eye(60)) for x in (X[["bmi"]], X[["bmi", "bp"]])
    ]
    expected = softmax([normal.logpdf(y) for normal in normals])
    comparison = sz.compare(fits | {"again": fits["1"]})
    np.testing.assert_allclose(comparison.table["probability"], [*expected, np.nan])
    average, far = comparison.average(), X[:3] + 9
    assert (average.by, 0.05 < expected[0] < 0.95) == ("evidence", True)
    each, mixed = [fit.predict(far) for fit in fits.values()], average.predict(far)
    np.testing.assert_allclose(mixed["mean"], expected @ [table["mean"] for table in each])
    for end, level in (("lower", 0.05), ("upper", 0.95)):
        below = expected @ [stats.norm.cdf(mixed[end], x["mean"], x["sd"]) for x in each]
        np.testing.assert_allclose(below, level, atol=0.01)
    assert (average.predict(far, kind="mean")["upper"] < mixed["upper"]).all()


def test_a_model_counts_once_whatever_the_order_and_names_of_its_columns(nested):
    X, y, fits = nested
    again = {
        "reordered": sz.fit(X[["bp", "bmi"]], y, **CONJUGATE),
        "unnamed": sz.fit(X[["bp", "bmi"]].to_numpy() * [-1, 1], y, **CONJUGATE),
    }
    expected = [*sz.compare(fits).table["probability"], np.nan, np.nan]
    np.testing.assert_allclose(sz.compare(fits | again).table["probability"], expected)


def test_stacking_finds_the_best_mixture(nested, tmp_path):
    X, y, fits = nested
    comparison = sz.compare(fits | {"flat": sz.fit(X, y, **CONJUGATE | {"prior": "flat"})})
    assert comparison.table["log_evidence"].isna().tolist() == [False, False, True]
    assert (comparison.average().by, comparison.average().weights.sum().round(9)) == ("stacking", 1)
    with pytest.raises(sz.InputError, match="no evidence for flat"):
        comparison.average(by="evidence")
    truth = np.where(np.arange(60) % 2, 3 * X["bmi"], 3 * X["bp"])
    densities = np.exp([fit.log_density(X, truth) for fit in fits.values()])
    shares = np.linspace(0, 1, 1001)
    scores = np.log(np.column_stack([shares, 1 - shares]) @ densities).sum(1)
    average = sz.compare(fits).average(X, truth)
    assert average.weights["1"] == pytest.approx(shares[scores.argmax()], abs=0.002)
    assert average.log_density(X, truth).sum() == pytest.approx(scores.max(), abs=1e-3)


def chosen(X, y, rule, **choices):
    return pose(X, y, prior=f"ridge(precision={rule})", **choices).target.prior.precision


def test_cross_validation_picks_what_scikit_learn_does():
    X, y = correlated(40, 25, 0.8)
    folds, penalties = KFold(10, shuffle=True, random_state=0), np.geomspace(0.03, 30, 60)
    peer = RidgeCV(penalties, scoring="neg_mean_squared_error", cv=folds).fit(X, y)
    found = chosen(X, y, "cross-validation", likelihood="normal(noise=2)", standardize=False)
    assert found * 4 == pytest.approx(peer.alpha_, rel=0.1)


def test_the_evidence_is_highest_at_its_choice():
    X, y = correlated(40, 25, 0.8)
    best = chosen(X, y, "evidence")
    targets = [pose(X, y, prior=f"ridge(precision={best * x})").target for x in (0.98, 1, 1.02)]
    assert np.argmax([*map(log_evidence, targets)]) == 1


def test_the_l_curve_bends_most_at_its_choice():
    rng = np.random.default_rng(0)
    X = np.exp(-(np.subtract.outer(np.linspace(0, 1, 40), np.linspace(0, 1, 12)) ** 2) / 0.08)
    y, penalties = (
        X @ np.sin(np.arange(12)) + 0.01 * rng.normal(size=40),
        np.geomspace(1e-9, 10, 2000),
    )
    solutions = np.array([np.linalg.solve(X.T @ X + x * np.eye(12), X.T @ y) for x in penalties])
    across, up = np.log(((solutions @ X.T - y) ** 2).sum(1)), np.log((solutions**2).sum(1))
    (a1, u1), (a2, u2) = first = (
        np.gradient([across, up], axis=1),
        np.gradient(np.gradient([across, up], axis=1), axis=1),
    )
    bend = (a1 * u2 - a2 * u1) / (first[0] ** 2).sum(0) ** 1.5
    np.testing.assert_allclose(
        Path.of(np.column_stack([X, y]), 12).bend(penalties)[900:-2],
        bend[900:-2],
        rtol=0.01,
        atol=0.01,
    )
    found = chosen(
        X,
        y,
        "l-curve",
        model="linear(intercept=False)",
        likelihood="normal(noise=1)",
        standardize=False,
    )
    assert found == pytest.approx(penalties[500:][bend[500:].argmax()], rel=0.1)


def test_a_rule_needs_gaussian_noise():
    X, y = correlated(40, 2, 0)
    with pytest.raises(sz.InputError, match="needs a linear model with the normal likelihood"):
        sz.fit(X, y > 0, prior="ridge(precision=evidence)")
