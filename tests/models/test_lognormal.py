"""Lognormal regression, against least squares on log y and SciPy."""

import numpy as np
import pytest
from scipy import stats

import shrinkzoo as sz

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)) * [1, 20, 0.1] + [0, 50, 0]
OFFSET = np.log(RNG.uniform(1, 30, 300))
COSTS = np.exp(7 + X @ [0.6, -0.02, 0] + OFFSET + 0.8 * RNG.normal(size=300))
CHOICES = {"likelihood": "lognormal", "prior": "normal(scale=10)", "offset": OFFSET}


@pytest.fixture(scope="module")
def fit():
    return sz.fit(X, COSTS, **CHOICES)


def test_it_matches_least_squares_on_log_y(fit):
    design = np.column_stack([X, np.ones(300)])
    exact, (squares,), *_ = np.linalg.lstsq(design, np.log(COSTS) - OFFSET)
    noise = np.sqrt(squares / (300 - 4))
    summary = fit.summary()
    assert fit.diagnostics.trusted
    assert (abs(summary["mean"] - [*exact, noise]) < 0.3 * summary["sd"]).all()
    standard_errors = noise * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    np.testing.assert_allclose(summary["sd"].iloc[:4], standard_errors, rtol=0.05)


def test_predictions_are_those_of_the_mixture(fit):
    draws = fit.to_arviz(pointwise=False).posterior.dataset.stack(sample=("chain", "draw"))
    log_medians = X[:5] @ draws["weight"].data + draws["intercept"].data + OFFSET[:5, None]
    law = stats.lognorm(draws["noise"].data, scale=np.exp(log_medians))
    table = fit.predict(X[:5], offset=OFFSET[:5])
    np.testing.assert_allclose(table["mean"], law.mean().mean(1))
    np.testing.assert_allclose(table["sd"] ** 2, law.var().mean(1) + law.mean().var(1))
    for end, level in (("lower", 0.05), ("upper", 0.95)):
        np.testing.assert_allclose(law.cdf(table[[end]]).mean(1), level, atol=1e-5)
    densities = fit.log_density(X[:5], COSTS[:5], offset=OFFSET[:5])
    np.testing.assert_allclose(densities, np.log(law.pdf(COSTS[:5, None]).mean(1)))


def test_its_evidence_is_a_density_of_y_and_not_of_its_log():
    known = {"model": "linear(intercept=False)", "prior": "normal(scale=1)", "standardize": False}
    fit = sz.fit(X[:20], COSTS[:20], likelihood="lognormal(noise=2)", **known)
    law = stats.multivariate_normal(cov=X[:20] @ X[:20].T + 4 * np.eye(20))
    log_y = np.log(COSTS[:20])
    assert fit.log_evidence == pytest.approx(law.logpdf(log_y) - log_y.sum())


def test_it_is_pruned_saved_and_exported(fit, tmp_path):
    fit.prune().save(tmp_path / "fit.nc")
    small = sz.load(tmp_path / "fit.nc")
    assert list(small.summary()["mean"].iloc[:3] != 0) == [True, True, False]
    table = small.predict(X, offset=OFFSET)
    assert 0.86 < np.mean((table["lower"] <= COSTS) & (table["upper"] >= COSTS)) < 0.94
    small.to_onnx(tmp_path / "fit.onnx")  # which checks itself against onnxruntime


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": COSTS * (np.arange(300) != 4)}, "must be positive.* row 4"),
        ({"y": np.full(300, 3.0), "offset": None}, "y is constant"),
        ({"offset": 100 * np.exp(OFFSET)}, "log of the exposure"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(**{"X": X, "y": COSTS} | CHOICES | changes)
