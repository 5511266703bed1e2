"""One scale for the indicators of a category, against sums and quadrature over that scale."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import shrinkzoo as sz
from tests.marks import slow
from tests.problems import CONJUGATE

pytestmark = [pytest.mark.brief, pytest.mark.filterwarnings("ignore::shrinkzoo.ConvergenceWarning")]
rng = np.random.default_rng(2)
X = pd.DataFrame({"site": list("abc") * 8, "dose": np.repeat([-1.0, 1.0], 12)})
DESIGN = np.column_stack([pd.get_dummies(X["site"]), X["dose"]]).astype(float)  # orthogonal
Y = DESIGN @ [1.0, 0.2, -0.5, 0.3] + rng.normal(size=24)


def exact(variances, log_prior):
    """The chance of each pair of variances, and the posterior mean."""
    evidence, means = [], []
    for site, dose in variances:
        prior = np.array([site, site, site, dose])
        covariance = DESIGN * prior @ DESIGN.T + np.eye(24)
        pull = np.linalg.solve(covariance, Y)
        evidence.append(-(np.linalg.slogdet(covariance)[1] + Y @ pull) / 2)
        means.append(prior * (DESIGN.T @ pull))
    chances = special.softmax(np.array(evidence) + log_prior)
    return chances, chances @ means


def fit(prior, method):
    return sz.fit(X, Y, method=method, **CONJUGATE | {"prior": prior})


@pytest.mark.parametrize("method", ["gibbs", slow("nuts(chains=1, warmup=300, draws=3000)")])
def test_samplers_give_a_category_one_scale(method):
    grid = stats.halfcauchy(scale=0.1).ppf((np.arange(60) + 0.5) / 60) ** 2
    found = fit("horseshoe(scale=0.1, per=unit)", method)
    np.testing.assert_allclose(found.summary()["mean"], exact(product(grid, grid), 0)[1], atol=0.03)
    scales = found.to_arviz(pointwise=False).posterior["local_scale"].to_numpy()
    assert (scales[..., 0] == scales[..., 2]).all()


@pytest.mark.parametrize("method", ["auto", slow("vadam"), slow("svi")])
def test_a_category_is_in_or_out_as_a_whole(method):
    models = np.array(list(product([0, 1], repeat=2)))
    inclusion = exact(models, models.sum(1) * special.logit(0.2))[0] @ models
    summary = fit("spike-and-slab(scale=1, inclusion=0.2, per=unit)", method).summary()
    np.testing.assert_allclose(summary["inclusion"], inclusion[[0, 0, 0, 1]], atol=0.05)
    assert summary["inclusion"][:3].nunique() == 1


@pytest.mark.parametrize(("method", "spread"), [("cavi", 1), ("map", 0)])
def test_ard_pools_a_category(method, spread):
    """Both iterate the precision, from the mean squares of the weights or from their mode."""
    squares, precision, sizes = np.sum(DESIGN**2, axis=0), np.ones(4), np.array([3, 3, 3, 1])
    for _ in range(200):
        means = DESIGN.T @ Y / (squares + precision)
        moments = means**2 + spread / (squares + precision)
        precision = (1 + sizes / 2) / (0.3 + np.append([moments[:3].sum()] * 3, moments[3]) / 2)
    summary = fit("ard(shape=1, rate=0.3, per=unit)", method).summary()
    np.testing.assert_allclose(summary["mean"], means, atol=0.02)
