"""Counts, outliers and offsets."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats
from sklearn.linear_model import PoissonRegressor

import shrinkzoo as sz
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.models import Linear
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.likelihoods.gamma_variates import sample_gamma
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.likelihoods.polya_gamma import sample_polya_gamma
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.workflow.fit import result_of
from tests.devices import Case
from tests.problems import pose

pytestmark = pytest.mark.brief
RNG = np.random.default_rng(0)
X, EXPOSURE = RNG.normal(size=(200, 2)), RNG.uniform(1e4, 3e5, 200)
OFFSET, COUNTS = (
    np.log(EXPOSURE),
    RNG.poisson(EXPOSURE * np.exp(X[:, 0] - 9) * RNG.gamma(4, 0.25, 200)),
)
DRAWS = 100_000


@pytest.mark.parametrize("shape", [0.05, 1.0, 40.0])
def test_gamma_variables_have_their_law(shape):
    with computing_on():
        draws = np.asarray(jax.jit(sample_gamma)(jax.random.key(0), np.full(DRAWS, shape)))
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 0.001


@pytest.mark.parametrize("count", [0.3, 1.0, 25.5])
@pytest.mark.parametrize("tilt", [0.0, -2.0, 30.0])
def test_polya_gamma_variables_have_their_moments(count, tilt):
    with computing_on():
        arguments = jax.random.key(0), np.full(DRAWS, count), np.full(DRAWS, tilt)
        draws = np.asarray(jax.jit(sample_polya_gamma)(*arguments))
    factors = 1 / (2 * np.pi**2 * (np.arange(10**6) + 0.5) ** 2 + tilt**2 / 2)
    mean = count * factors.sum()
    laplace = (np.cosh(tilt / 2) / np.cosh(np.sqrt(tilt**2 / 4 + 0.5 / mean))) ** count
    for values, exact in (
        (draws, mean),
        ((draws - mean) ** 2, count * np.sum(factors**2)),
        ((draws - mean) ** 3, 2 * count * np.sum(factors**3)),
        (np.exp(-draws / mean), laplace),
    ):
        assert abs(values.mean() - exact) < 4 * values.std() / DRAWS**0.5


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("poisson", lambda x: stats.poisson(np.exp(x))),
        ("negative-binomial(dispersion=0.5)", lambda x: stats.nbinom(2, 2 / (2 + np.exp(x)))),
        ("student-t(noise=2, df=3)", lambda x: stats.t(3, x, 2)),
    ],
)
def test_intervals_are_the_quantiles_of_the_mixture(name, law):
    weights, inputs = np.array([0.9, 1.2]), np.array([[-6.0], [0.0], [2.0], [9.0]])
    likelihood = LIKELIHOODS.resolve(name)
    predictive = Predictive(
        Linear(intercept=False), likelihood, {"weight": weights[:, None, None]}, {}
    )
    predict = partial(likelihood.predict, prob=0.9, kind="observation")
    mean, sd, lower, upper = predictive.over(predict, Rows(DenseDesign(inputs))).T
    mixture, step = law(weights[:, None] * inputs.T), 1e-3 if "student" in name else 1
    np.testing.assert_allclose(mean, mixture.mean().mean(0))
    np.testing.assert_allclose(sd**2, mixture.var().mean(0) + mixture.mean().var(0))
    for end, level in ((lower, 0.05), (upper, 0.95)):
        assert (mixture.cdf(end - step).mean(0) < level).all()
        assert (mixture.cdf(end + step % 1).mean(0) >= level).all()


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_zeros_that_pad_a_target_add_nothing(name):
    arguments = Case("linear", "auto", "normal", name).arguments()
    columns = {x: arguments[x] for x in ("X", "y", "events", "trials") if x in arguments}
    target = pose(**columns, likelihood=name).target
    padded = replace(target, rows=target.rows.padded(151))
    predictor = np.full((151, target.layout.num_outputs), 0.3)

    @jax.jit
    def both():
        parameters = target.likelihood.guess_parameters(jnp.array(2.0))
        whole = target.log_likelihood(predictor[:150], parameters)
        return whole, padded.log_likelihood(predictor, parameters)

    with computing_on():
        whole, with_padding = both()
        assert with_padding == pytest.approx(float(whole))
        assert np.isfinite(padded.likelihood.residuals(predictor, padded.rows.response)).all()


def fit_counts(method):
    choices = {"offset": OFFSET, "likelihood": "negative-binomial", "prior": "normal(scale=1)"}
    return sz.fit(X, COUNTS, method=method, **choices)


@pytest.fixture(scope="module")
def counts_fit():
    return fit_counts("gibbs")


def test_a_rate_with_exposures_is_recovered(counts_fit):
    summary = counts_fit.summary()
    assert (abs(summary["mean"] - [1, 0, -9, 0.25]) < 3 * summary["sd"]).all()


@pytest.mark.slow
def test_methods_agree_on_a_rate_with_exposures():
    fits = {method: fit_counts(method) for method in ("nuts", "gibbs", "vadam(batch_size=50)")}
    assert list(sz.compare(fits).table["verdict"]) == ["reference", "agrees", "agrees"]


@pytest.mark.slow
def test_an_offset_is_applied_again_after_saving_and_pruning(counts_fit, tmp_path):
    counts_fit.prune().save(tmp_path / "fit.nc")
    fit = sz.load(tmp_path / "fit.nc")
    assert fit.num_parameters == 2
    rates, counts = (fit.predict(X, offset=offset) for offset in (0, OFFSET))
    np.testing.assert_allclose(counts["mean"], EXPOSURE * rates["mean"])
    assert 0.87 < np.mean((counts["lower"] <= COUNTS) & (counts["upper"] >= COUNTS)) < 0.97
    np.testing.assert_allclose(fit.uncertainty(X, offset=OFFSET).sum(axis=1), counts["sd"] ** 2)
    assert fit.predict_draws(X, offset=OFFSET, draws=2).dtype.kind == "i"
    fit.to_onnx(tmp_path / "fit.onnx")  # which checks itself against onnxruntime
    with pytest.raises(sz.InputError, match="need one too"):
        fit.predict(X)


def test_what_pruning_no_longer_explains_becomes_dispersion(counts_fit):
    bare = counts_fit.prune(keep=1).predict(X, offset=OFFSET)
    assert np.mean((bare["lower"] <= COUNTS) & (bare["upper"] >= COUNTS)) > 0.87


@pytest.mark.slow
def test_fits_with_and_without_an_offset_share_a_frontier(counts_fit):
    blind = sz.fit(X, COUNTS, likelihood="poisson", prior="flat", method="map")
    both = {"with": [counts_fit], "without": [blind]}
    expected = [-counts_fit.log_density(X, COUNTS, offset=OFFSET), -blind.log_density(X, COUNTS)]
    table = sz.frontier(both, X, COUNTS, offset=OFFSET).table
    np.testing.assert_allclose(table["loss"], np.mean(expected, axis=1))


def test_poisson_has_its_maximum_likelihood_and_warns_of_overdispersion():
    fit = sz.fit(X, COUNTS, offset=OFFSET, likelihood="poisson", prior="flat", method="map")
    exact = PoissonRegressor(alpha=0, tol=1e-14, solver="newton-cholesky").fit(
        X, COUNTS / EXPOSURE, EXPOSURE
    )
    np.testing.assert_allclose(fit.summary()["mean"], [*exact.coef_, exact.intercept_], atol=1e-3)
    means = EXPOSURE * exact.predict(X)
    found = fit.log_density(X, COUNTS, offset=OFFSET)
    np.testing.assert_allclose(
        found, special.xlogy(COUNTS, means) - means - special.gammaln(COUNTS + 1), atol=0.05
    )
    assert "Use negative-binomial" in fit.notices[-1]


def test_outliers_do_not_move_a_student_t():
    y = 2 * X[:, 0] + np.random.default_rng(1).normal(size=200) + 300 * (np.arange(200) < 6)
    fit = sz.fit(X, y, likelihood="student-t", prior="normal(scale=1)")
    np.testing.assert_allclose(fit.summary()["mean"], [2, 0, 0, 1], atol=0.2)
    assert not any("same for every row" in x for x in fit.prune().diagnostics.problems)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": COUNTS / 7}, "must hold counts, but is .* offset"),
        ({"y": -COUNTS}, "negative values"),
        ({"y": 0 * COUNTS}, "every count is zero"),
        ({"offset": EXPOSURE}, "log of the exposure"),
        ({"offset": np.where(COUNTS > 0, OFFSET, -np.inf)}, "offset has infinite values"),
        ({"offset": OFFSET[1:]}, "lengths differ"),
        ({"offset": "years"}, "a number for each row"),
        ({"y": COUNTS % 3, "likelihood": "categorical"}, "moves all classes alike"),
        ({"likelihood": "student-t(df=2)"}, "above 2"),
    ],
)
def test_bad_counts_and_offsets_are_refused(changes, message):
    with pytest.raises(sz.InputError, match=message):
        sz.fit(**{"X": X, "y": COUNTS, "offset": OFFSET, "likelihood": "poisson"} | changes)


@pytest.mark.parametrize("rate", [30, 1999, 2001, 1e5, 1e7, 1e8, 1e12])
@pytest.mark.parametrize(
    ("name", "dispersion"), [("poisson", 0), ("negative-binomial(dispersion=1e-8)", 1e-8)]
)
def test_counts_are_simulated_with_their_variance_at_any_rate(name, dispersion, rate):
    with computing_on():
        predictor = jax.numpy.full((1, 100_000, 1), np.log(rate))
        mixture = Mixture(LIKELIHOODS.resolve(name), predictor, {})
        counts = np.asarray(mixture.simulate(jax.random.key(0)))[:, 0]
    variance = rate + dispersion * rate**2
    assert (counts.mean() - rate) / np.sqrt(variance) == pytest.approx(0, abs=0.015)
    assert counts.var() / variance == pytest.approx(1, abs=0.02)
    assert (counts % 1 == 0).all()


@pytest.mark.slow
def test_arviz_draws_a_rootogram_of_a_fit_and_of_its_file(counts_fit, tmp_path):
    import arviz as az
    from matplotlib import pyplot

    result = result_of(counts_fit)
    few = jax.tree.map(
        lambda x: x[:1, :10], {"draws": result.draws, "statistics": result.statistics}
    )
    fit = sz.Fit(replace(result, **few))
    fit.save(tmp_path / "fit.nc")
    for tree in (fit.to_arviz(), az.from_netcdf(tmp_path / "fit.nc")):
        assert tree.observed_data["y"].dtype == tree.posterior_predictive["y"].dtype == np.int64
    assert az.plot_ppc_rootogram(tree, backend="matplotlib").viz["figure"].item().axes
    pyplot.close("all")
    assert (
        sz.load(tmp_path / "fit.nc")
        .to_arviz(pointwise=False)
        .observed_data.equals(tree.observed_data)
    )
