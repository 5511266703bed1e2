import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.linear_model import Lasso

import shrinkzoo as sz
from tests.problems import CONJUGATE, conjugate_posterior, correlated, sparse_regression


@pytest.mark.parametrize("batch_size", [8, None])
def test_the_mode_of_a_gaussian_is_its_mean(batch_size):
    for correlation in (0.0, 0.9):
        X, y = correlated(200, 6, correlation)
        mean, sd, _ = conjugate_posterior(X, y)
        fit = sz.fit(X, y, method=f"map(batch_size={batch_size})", **CONJUGATE)
        assert (abs(fit.summary()["mean"] - mean) < (0.25 if batch_size else 0.01) * sd).all()
    assert fit.summary()["sd"].isna().all()
    assert not fit.diagnostics.trusted
    assert sz.compare({"map": fit}).table.loc["map", "verdict"] == "unchecked"


@pytest.mark.parametrize("batch_size", [40, None])
def test_the_l1_path_is_the_lassos(batch_size):
    X, y = correlated(200, 6, 0.5)
    scales, choices = [0.001, 0.01, 0.03, 1.0], CONJUGATE | {"prior": "laplace"}
    fits = sz.path(X, y, scales=scales, method=f"map(batch_size={batch_size})", **choices)
    for scale, fit in zip(scales, fits, strict=True):
        exact = Lasso(1 / (200 * scale), fit_intercept=False, tol=1e-10).fit(X, y).coef_
        np.testing.assert_allclose(fit.summary()["mean"], exact, atol=0.01)
        np.testing.assert_array_equal(fit.summary()["mean"] == 0, exact == 0)
        assert fit.num_parameters == np.count_nonzero(exact)
    assert [fit.num_parameters for fit in fits[::3]] == [0, 6]


def test_the_mode_under_a_student_t_is_found():
    choices = CONJUGATE | {"prior": "student-t(df=3, scale=0.5)", "method": "map"}
    loss = lambda x: (4 - 2 * x) ** 2 / 2 - stats.t(3, scale=0.5).logpdf(x)  # noqa: E731
    found = sz.fit([[2.0]], [4.0], **choices).summary().loc["x0", "mean"]
    assert found == pytest.approx(optimize.minimize_scalar(loss).x, abs=1e-3)


def test_an_open_scale_is_set_by_inner_validation():
    X, y = sparse_regression()
    fit = sz.fit(X, y, prior="laplace", method="map")
    assert "Inner validation set the prior's scale" in fit.notices[-1]
    np.testing.assert_allclose(
        fit.summary()["mean"][["dose", "age", "noise"]], [3, -0.2, 1], rtol=0.15
    )
    with pytest.raises(sz.InputError, match="no sds"):
        fit.prune(sigmas=1)


@pytest.mark.parametrize("prior", ["horseshoe", "ard", "spike-and-slab", "laplace(per=unit)"])
def test_a_density_with_a_pole_is_refused(prior):
    with pytest.raises(sz.InputError, match=r"bounded at zero\. Use laplace"):
        sz.fit(*sparse_regression(), prior=prior, method="map")
