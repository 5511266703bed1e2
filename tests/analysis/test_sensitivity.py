"""The groups `prior` and `log_prior` of ArviZ's tree."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import arviz as az
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import softmax

import shrinkzoo as sz
from shrinkzoo.models import Prior
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.models.priors import BUILT_IN_PRIORS
from shrinkzoo.workflow.fit import Fit, result_of
from shrinkzoo.workflow.log_prior import log_prior
from shrinkzoo.workflow.prior_draws import prior_draws
from tests.marks import slow
from tests.problems import CONJUGATE, pose, sparse_regression
from tests.release.cases import CASES

pytestmark = [
    pytest.mark.brief,
    pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning"),
    # ArviZ's: of its own use of xarray, of a variable that is constant, and of a short run.
    pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated"),
    pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:arviz_stats"),
    pytest.mark.filterwarnings("ignore:Your data appears to have a single value"),
    pytest.mark.filterwarnings("ignore:Number of tail draws"),
]

SAVED = Path(__file__).parents[1] / "release/saved"
GROUPS = {"prior", "log_prior"}
X, y = sparse_regression(30)


def saved(name):
    return sz.load(SAVED / f"{name}.nc")


def conjugate(scale=0.05):
    return sz.fit(X, y, prior=f"normal(scale={scale})", likelihood="normal(noise=1)")


def densities(fit):
    result = result_of(fit)
    tree = fit.to_arviz()
    return result.setup, result.draws, {x: tree.log_prior[x].to_numpy() for x in tree.log_prior}


def slope_in_the_power(tree, name):
    """Of a variable's posterior mean, at a power of one: its covariance with the log prior."""
    total = sum(x.sum(x.dims[2:]) for x in tree.log_prior.data_vars.values())
    draws = tree.posterior[name]
    return ((total - total.mean()) * draws).mean(["chain", "draw"]).to_numpy()


def assert_arviz_takes(tree):
    assert list(tree.prior.data_vars) == list(tree.posterior.data_vars)
    for name, variable in tree.prior.data_vars.items():
        assert variable.dims == tree.posterior[name].dims
        assert np.isfinite(variable).all()
    table = az.psense_summary(tree)
    assert table[["prior", "likelihood"]].notna().any().all()
    az.plot_prior_posterior(tree, var_names=list(tree.posterior.data_vars)[:2], backend="none")


def test_the_conjugate_model_has_its_exact_prior_in_the_users_units():
    tree = conjugate().to_arviz()
    sds = 0.05 * y.std(ddof=0) / X.std(ddof=0).to_numpy()
    at_means = stats.norm(y.mean(), 10 * y.std(ddof=0))

    def centred(group):
        return group["intercept"].to_numpy() + group["weight"].to_numpy() @ X.mean().to_numpy()

    found = tree.log_prior
    assert set(found.data_vars) == {"weight", "intercept"}
    assert list(found["weight"].feature) == list(tree.prior["weight"].feature) == list(X)
    np.testing.assert_allclose(found["weight"], stats.norm(0, sds).logpdf(tree.posterior["weight"]))
    np.testing.assert_allclose(found["intercept"], at_means.logpdf(centred(tree.posterior)))
    for standard in (tree.prior["weight"][0].to_numpy() / sds).T:
        assert stats.kstest(standard, "norm").pvalue > 0.001
    assert stats.kstest(centred(tree.prior)[0], at_means.cdf).pvalue > 0.001


@pytest.mark.parametrize(("scale", "diagnosis"), [(0.05, "prior-data conflict"), slow(5, "✓")])
def test_a_conflict_with_the_data_is_diagnosed(scale, diagnosis):
    table = az.psense_summary(conjugate(scale).to_arviz(), var_names="weight")
    assert diagnosis in table.loc["weight[dose]", "diagnosis"]


def test_the_groups_are_left_out_on_request_and_need_room(monkeypatch):
    fit = conjugate()
    assert not GROUPS & set(fit.to_arviz(pointwise=False).children)
    monkeypatch.setattr("shrinkzoo.analysis.io.datatree._MAX_POINTWISE", 0)
    with pytest.warns(UserWarning, match="pointwise groups are left out") as caught:
        assert set(fit.to_arviz().children) >= GROUPS
    assert caught[0].filename == __file__
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "0.001")
    with (
        pytest.warns(UserWarning, match="pointwise groups"),
        pytest.raises(sz.InputError, match="with the prior's draws"),
    ):
        fit.to_arviz()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"text": "flat"}, set()),
        ({"text": "normal-jeffreys"}, set()),
        ({"text": "unregistered", "code": "Unregistered"}, set()),
        ({"text": "normal(scale=0.05)", "code": "Mine"}, set()),
        slow({"text": "normal(global_scale=1)"}, {"prior"}),  # whose scale the draws then lack
    ],
)
def test_a_prior_that_is_improper_or_unknown_gives_no_density(changes, expected):
    result = result_of(conjugate())
    setup = replace(result.setup, prior=replace(result.setup.prior, **changes))
    assert GROUPS & set(Fit(replace(result, setup=setup)).to_arviz().children) == expected


@pytest.mark.parametrize("changes", [{"likelihood_weight": 2.0}, {"streamed": 10**6}])
def test_a_likelihood_that_the_tree_does_not_hold_gives_no_density(changes):
    result = result_of(conjugate())
    fit = Fit(replace(result, setup=replace(result.setup, **changes)))
    assert GROUPS & set(fit.to_arviz().children) == {"prior"}


def test_packed_draws_give_the_same_density():
    result = result_of(conjugate())
    packed = {x: PackedDraws.of(result.draws[x], 2, True) for x in ("weight", "local_scale")}
    tree = Fit(replace(result, draws=result.draws | packed)).to_arviz()
    assert tree["log_prior"].identical(Fit(result).to_arviz()["log_prior"])


@pytest.mark.slow
def test_only_the_top_of_a_hierarchy_has_a_density():
    fit = saved("v6-gibbs-terms")
    setup, draws, found = densities(fit)
    assert set(found) == {"noise", "scale", "slab", "intercept", "group1_sd", "group2_sd"}
    unit = setup.encoding.scale
    noise = draws["noise"]
    exact = stats.halfnorm(scale=setup.likelihood.noise_scale).logpdf(noise)
    np.testing.assert_allclose(found["noise"], exact)

    num_scales = 3  # two lines and a smooth
    odds = 1.5 / (num_scales - 1.5)
    median = odds * noise / unit / np.sqrt(result_of(fit).rows.weights.sum())
    np.testing.assert_allclose(found["scale"], stats.halfcauchy(0, median).logpdf(draws["scale"]))
    exact = stats.invgamma(2, scale=8).logpdf(draws["slab"] ** 2) + np.log(2 * draws["slab"])
    np.testing.assert_allclose(found["slab"], exact)

    half_t = np.log(2) + stats.t(3, scale=unit).logpdf(draws["group2_sd"])
    np.testing.assert_allclose(found["group2_sd"], half_t)
    slopes = setup.group_terms["group1"].slopes
    first, second = np.moveaxis(draws["group1_sd"], -1, 0) * np.reshape(
        [1, *slopes.centre], (2, 1, 1)
    )
    at_mean = np.sqrt(first**2 + second**2 + 2 * first * second * draws["group1_cor"][..., 0, 1])
    sds = np.stack([at_mean, draws["group1_sd"][..., 1]], axis=-1)
    half_t = np.log(2) + stats.t(3, scale=unit / np.array([1, *slopes.scale])).logpdf(sds)
    np.testing.assert_allclose(found["group1_sd"], half_t)


@pytest.mark.slow
def test_a_likelihoods_parameters_have_their_densities():
    _, draws, found = densities(saved("v6-gibbs-ordinal"))
    np.testing.assert_allclose(found["cut_gap"], stats.halfnorm(0, 5).logpdf(draws["cut_gap"]))
    fit = sz.fit(X, y, events=1, likelihood="cox", method="gibbs(chains=2, warmup=20, draws=20)")
    _, draws, found = densities(fit)
    logs = np.log(draws["hazard_slope"])
    law = stats.multivariate_normal(cov=1 + np.eye(logs.shape[-1]))
    np.testing.assert_allclose(found["hazard_slope"], law.logpdf(logs) - logs.sum(-1))
    assert_arviz_takes(fit.to_arviz())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        (y, {"formula": "dose * ward + s(age, k=4)", "prior": "horseshoe(scale=0.2, per=unit)"}),
        (y.rank() % 3, {"likelihood": "categorical", "prior": "laplace(scale=2)"}),
        ((100 * y).round(), {"likelihood": "poisson", "prior": "ard(shape=2, rate=3)"}),
        (y, {"prior": "student-t(scale=2)", "column_groups": {"two": ["dose", "hour"]}}),
        (y, {"model": "mlp(hidden=[2])", "prior": "normal(scale=2)"}),
    ],
)
def test_every_weight_is_standardized_as_the_model_draws_it(outcome, options):
    """At draws from the prior, a Gaussian's log density is a constant less half a χ²(1)."""
    table = X.assign(ward=np.resize(list("abc"), len(X)))
    problem = pose(table, outcome, unshrunk="dose" if "formula" in options else "age", **options)
    draws = prior_draws(problem.target, problem.setup, 4000, seed=0)
    found = log_prior(draws, problem.target, problem.setup)
    classes = problem.target.layout.num_outputs
    for name in problem.setup.model.arrays:
        squares = 2 * (found[name].max(1) - found[name]).mean((0, 1))
        expected = np.ones(squares.shape)
        if classes > 1:  # a wide prior's classes sum to zero
            expected[1 if name == "weight" else slice(None)] = 1 - 1 / classes
        np.testing.assert_allclose(squares, expected, rtol=0.08)


def small_problem():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(12, 2))
    return inputs, inputs @ [1.0, 0.3] + rng.normal(size=12)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs(draws=10000)", "nuts(chains=2, draws=20000)"])
def test_a_power_divides_a_fixed_scale_by_its_root(method):
    inputs, outcome = small_problem()
    grid = np.stack(np.meshgrid(*[np.linspace(-2, 3, 501)] * 2), axis=-1).reshape(-1, 2)
    log_likelihood = -np.sum((grid @ inputs.T - outcome) ** 2, axis=1) / 2

    def mean(power):
        return softmax(log_likelihood - np.abs(grid).sum(1) * np.sqrt(power) / 0.2) @ grid

    fit = sz.fit(inputs, outcome, method=method, **CONJUGATE | {"prior": "laplace(scale=0.2)"})
    exact = (mean(1.01) - mean(0.99)) / 0.02
    np.testing.assert_allclose(slope_in_the_power(fit.to_arviz(), "weight"), exact, atol=0.012)


@pytest.mark.slow
def test_a_power_reaches_a_fixed_slab_and_a_fixed_inclusion():
    inputs, outcome = small_problem()
    models = np.array(list(product([0, 1], repeat=2)))

    def mean(power):
        variance = 0.3**2 / power
        laws = [variance * (inputs * on) @ inputs.T + np.eye(12) for on in models]
        evidence = [stats.multivariate_normal(cov=law).logpdf(outcome) for law in laws]
        means = [variance * inputs.T @ np.linalg.solve(law, outcome) for law in laws] * models
        return softmax(evidence + power * models.sum(1) * np.log(0.2 / 0.8)) @ means

    choices = CONJUGATE | {"prior": "spike-and-slab(scale=0.3, inclusion=0.2)"}
    fit = sz.fit(inputs, outcome, method="gibbs(draws=10000)", **choices)
    exact = (mean(1.01) - mean(0.99)) / 0.02
    np.testing.assert_allclose(slope_in_the_power(fit.to_arviz(), "weight"), exact, atol=0.012)


@pytest.mark.slow
def test_a_smooths_draws_are_standardized_alike_by_both_samplers():
    options = {"formula": "s(age, k=5)", "prior": "normal(scale=0.3)"}
    trees = [sz.fit(X, y, method=method, **options).to_arviz() for method in ("gibbs", "nuts")]
    ours, theirs = (tree.log_prior["weight"].mean(["chain", "draw"]) for tree in trees)
    np.testing.assert_allclose(ours, theirs, atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("prior", [x for x, prior in BUILT_IN_PRIORS.items() if prior.proper])
def test_arviz_takes_every_proper_prior(prior):
    fit = sz.fit(X, y, prior=prior, method="gibbs(chains=2, warmup=50, draws=100)")
    assert_arviz_takes(fit.to_arviz())


@pytest.mark.slow
def test_a_users_site_that_the_fit_does_not_keep_gives_no_density():
    class Squared(Prior):
        def shared(self, context):
            return {"scale": numpyro.sample("scale", dist.HalfNormal()) ** 2}

    problem = pose(X, y, prior=Squared())
    draws = prior_draws(problem.target, problem.setup, 10, seed=0)
    assert log_prior(draws, problem.target, problem.setup) is None


PRUNED = ("projected", "pruned", "cnn-mixture")
WITHOUT_EITHER = (*PRUNED, "map-lasso", "svi-poisson", "gibbs-cox")
WITHOUT_A_DENSITY = ("ensemble", "tempered")


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(x.stem for x in SAVED.glob("*.nc") if "flax" not in x.stem))
def test_arviz_takes_the_fits_of_every_format(name):
    tree = saved(name).to_arviz()
    if name.endswith(WITHOUT_EITHER):
        assert not GROUPS & set(tree.children)
    elif name.endswith(WITHOUT_A_DENSITY):
        assert GROUPS & set(tree.children) == {"prior"}
    else:
        assert_arviz_takes(tree)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")
def test_arviz_takes_a_convolutional_mixture_before_pruning():
    case = CASES["cnn-mixture"]
    choices = case.choices | {"prior": "horseshoe(per=unit)"}
    assert_arviz_takes(sz.fit(**case.rows(0), **choices).to_arviz())
