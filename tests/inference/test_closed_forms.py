import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from scipy import stats

import shrinkzoo as sz
from shrinkzoo.workflow.fit import result_of
from tests.problems import CONJUGATE, conjugate_posterior, correlated

pytestmark = pytest.mark.brief


@pytest.mark.parametrize("shape", [(200, 6), (10, 1200)])
def test_exact_is_chosen_and_is_exact(shape):
    X, y = correlated(*shape, 0.9)
    fit, (mean, sd, _) = sz.fit(X, y, **CONJUGATE), conjugate_posterior(X, y)
    assert (fit.method, fit.diagnostics.trusted) == ("exact", True)
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]].T, [mean, sd], atol=1e-9)


def test_exact_has_the_covariance_and_outranks_a_sampler(tmp_path):
    X, y = correlated(200, 6, 0.9)
    sz.fit(X, y, **CONJUGATE).save(tmp_path / "fit.nc")
    fits = {
        "gibbs": sz.fit(X, y, method="gibbs", **CONJUGATE),
        "exact": sz.load(tmp_path / "fit.nc"),
    }
    draws = fits["exact"].to_arviz(pointwise=False).posterior["weight"][0].to_numpy()
    np.testing.assert_allclose(np.cov(draws.T) @ (X.T @ X + np.eye(6)), np.eye(6), atol=1e-9)
    assert list(sz.compare(fits).table["verdict"]) == ["agrees", "reference"]


@pytest.mark.parametrize(
    ("prior", "noise", "columns"),
    [("ard", "precision_prior=(2, 3)", 5), ("ridge", "noise_scale=0.5", 40)],
)
def test_cavi_reaches_the_fixed_point_of_the_thesis(prior, noise, columns):
    X, y = correlated(30, columns, 0.3)
    precision, noise_precision = np.ones(columns), 1.0
    for _ in range(500):
        covariance = np.linalg.inv(noise_precision * X.T @ X + np.diag(precision))
        mean = noise_precision * covariance @ X.T @ y
        squares = mean**2 + covariance.diagonal()
        misfit = np.sum((y - X @ mean) ** 2) + np.trace(X @ covariance @ X.T)
        if prior == "ard":
            precision, law = (
                1.5 / (1 + squares / 2),
                stats.gamma(2 + 15, scale=1 / (3 + misfit / 2)),
            )
        else:
            precision = np.full(columns, (1 + columns / 2) / (1 + squares.sum() / 2))
            law = stats.geninvgauss(14.5, np.sqrt(4 * misfit), scale=np.sqrt(4 / misfit))
        noise_precision = law.mean()
    choices = CONJUGATE | {"prior": f"{prior}(shape=1, rate=1)", "likelihood": f"normal({noise})"}
    fit = sz.fit(X, y, method="cavi", **choices)
    summary, sd = fit.summary(), np.sqrt(covariance.diagonal())
    assert (abs(summary["mean"][:-1] - mean) < 0.06 * sd).all()
    np.testing.assert_allclose(summary["sd"][:-1], sd, rtol=0.05)
    np.testing.assert_allclose(
        summary.loc["noise", ["upper", "lower"]] ** -2, law.interval(0.9), rtol=0.03
    )
    assert np.diff(np.array(result_of(fit).run.loss)[:, 1]).max() < 1e-10


@pytest.mark.slow
def test_the_bound_never_falls_where_the_factors_are_fitted():
    with pytest.warns(sz.ConvergenceWarning, match="bound was still rising"):
        fit = sz.fit(*correlated(20, 40, 0.5), method="cavi(steps=20)")
    steps, losses = np.array(result_of(fit).run.loss).T
    assert list(steps) == list(range(1, 21))
    assert np.diff(losses).max() < 0


def test_a_failed_line_search_is_not_convergence():
    class Kinked(sz.models.GlobalLocalPrior):
        def local_scale(self, shared):
            scale = numpyro.sample("local_scale", numpyro.distributions.HalfNormal())
            return scale + jnp.sqrt(0 * scale)  # whose gradient is NaN

    with pytest.warns(sz.ConvergenceWarning, match="line search"):
        fit = sz.fit(*correlated(20, 2, 0.5), method="cavi", **CONJUGATE | {"prior": Kinked()})
    assert not fit.diagnostics.converged
