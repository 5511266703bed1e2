"""A term, a likelihood and a chain runner can each be added with no change to the rest."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import shrinkzoo as sz
from shrinkzoo.data.observations import Observations
from shrinkzoo.inference.mcmc.sampler import Sampler
from shrinkzoo.models import Linear, NormalLikelihood
from shrinkzoo.models.joint import Draw
from shrinkzoo.models.terms import Slopes, Term
from shrinkzoo.models.terms.base import Coefficient
from shrinkzoo.workflow.fit import Fit
from shrinkzoo.workflow.job import Job
from shrinkzoo.workflow.problem import pose
from tests.problems import CONJUGATE, conjugate_posterior, correlated

pytestmark = pytest.mark.brief
X, y = correlated(200, 6, 0.9)


class Curve(Term):
    """The square of the first predictor, under a N(0, 1) prior. Nothing is standardized."""

    name = "curve"

    def wide_shapes(self, layout):
        return {"curve": (1,)}

    def wide_sds(self, layout, rows, size):
        return {"curve": np.array(1.0)}

    def columns(self, design, layout):
        return {"curve": design.to_dense()[:, :1] ** 2}

    def assemble(self, blocks, layout):
        return blocks["curve"]

    def apply(self, coefficients, design):
        return design.to_dense()[:, :1] ** 2 * coefficients[None]

    def coefficients(self, inputs):
        return [Coefficient(f"{inputs[0]}²")]

    def to_user_units(self, arrays, units):
        return arrays

    def to_model_units(self, arrays, units):
        return arrays


class Curved(Linear):
    terms = (Slopes(), Curve())


def test_a_new_term_is_fitted_named_and_predicted():
    fit = sz.fit(X, y, **CONJUGATE | {"model": Curved(intercept=False)})
    design = np.column_stack([X, X[:, 0] ** 2])
    means, sds, _ = conjugate_posterior(design, y)
    assert fit.summary().index[-1] == "x0²"
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]].T, [means, sds], rtol=1e-3)
    np.testing.assert_allclose(fit.predict(X)["mean"], design @ means)


@dataclass(frozen=True, kw_only=True)
class Censored(NormalLikelihood):
    """Where `events` is zero, the outcome is only known to exceed y."""

    columns = ("y", "events")
    gaussian = False

    def read(self, columns, labels):
        return super().read(columns, labels) | {"events": columns["events"].to_numpy(bool)}

    def log_prob(self, predictor, parameters, response):
        law = self.distribution(predictor, parameters)
        beyond = law.log_cdf(2 * law.loc - response["y"])
        return jnp.where(response["events"], law.log_prob(response["y"]), beyond)


def test_a_likelihood_s_second_column_follows_its_rows_into_minibatches():
    x = X[:, 0]
    latent = 2 * x + np.random.default_rng(1).normal(size=200)
    seen = np.minimum(latent, 0.5)
    events = latent < 0.5
    grid = np.linspace(1, 3, 2001)
    law = stats.norm(np.outer(grid, x))
    log_density = np.where(events, law.logpdf(seen), law.logsf(seen)).sum(1) - grid**2 / 2

    given = Observations(x[:, None], {"y": seen, "events": events})
    problem = pose(given, **CONJUGATE | {"likelihood": Censored(noise=1)})
    job = Job.check(problem, sz.inference.Map(steps=2000, batch_size=50), 0, None)
    found = Fit(job.solve(lambda *_: None)).summary()["mean"].item()
    assert found == pytest.approx(grid[log_density.argmax()], abs=0.01)


class NumpyChains(NamedTuple):
    """Independent draws from the conjugate posterior, with no JAX."""

    rng: np.random.Generator
    chains: int
    placement: str = "threads"

    def run(self, steps):
        covariance = np.linalg.inv(X.T @ X + np.eye(6))
        weights = self.rng.multivariate_normal(
            covariance @ X.T @ y, covariance, (self.chains, steps)
        )
        statistics = {"diverging": np.zeros((self.chains, steps), bool)}
        yield steps, (Draw({"weight": weights[..., None]}, {}, {}, {}), statistics)


class Direct(Sampler):
    max_draws = 1000
    growth = 2.0
    precedence = 1

    def draw(self, target, key, observer, search):
        return self.sample(NumpyChains(np.random.default_rng(0), self.chains), target, observer)


def test_chains_that_run_outside_jax_get_diagnostics_and_a_verdict():
    fits = {
        "direct": sz.fit(X, y, method=Direct(), **CONJUGATE),
        "exact": sz.fit(X, y, **CONJUGATE),
    }
    assert fits["direct"].diagnostics.ess > 3000
    assert sorted(sz.compare(fits).table["verdict"]) == ["agrees", "reference"]
