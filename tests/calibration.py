"""Simulation-based calibration (Talts et al. 2018) of a sampler against the NumPyro model.

If y is simulated from the prior, the rank of each true value among posterior draws is uniform.
"""

from dataclasses import replace

import jax
import numpy as np
from numpyro import handlers
from scipy.stats import kstest, norm

from shrinkzoo.inference import METHODS
from shrinkzoo.inference.base import Observer, Quantities
from shrinkzoo.models.joint import joint
from shrinkzoo.runtime.devices import computing_on
from tests.problems import correlated, pose

TALL, WIDE = (30, 4), (10, 60)
# Each prior and each likelihood at least once. Heavy-tailed global scales are kept moderate, or
# some simulated counts would be astronomical. Those with per="unit", and r2d2, run in JAX.
QUICK = [
    ("regularized-horseshoe", "bernoulli", *WIDE),
    ("horseshoe", "normal", *WIDE),
    ("spike-and-slab(inclusion=0.05)", "normal", *WIDE),
]
CASES = [
    *QUICK,
    ("regularized-horseshoe(slab_scale=0.5)", "negative-binomial", *TALL),
    ("horseshoe(global_scale=0.3)", "categorical", *TALL),
    ("horseshoe-plus", "student-t", *TALL),
    ("spike-and-slab", "normal", *TALL),
    ("spike-and-slab(scale=1)", "categorical", *TALL),
    ("laplace(global_scale=0.3)", "normal", *WIDE),
    ("student-t(global_scale=0.3)", "student-t", *WIDE),
    ("normal-gamma(global_scale=0.3)", "bernoulli", *TALL),
    ("dirichlet-laplace", "normal", *TALL),
    ("ard(shape=1, rate=0.3)", "bernoulli", *TALL),
    ("ridge(shape=2, rate=1)", "normal(precision_prior=(3, 2))", *WIDE),
    ("normal(global_scale=0.3)", "categorical", *WIDE),
    ("r2d2", "normal", 10, 20),
    ("regularized-horseshoe(per=unit)", "categorical", *TALL),
    ("spike-and-slab(scale=1, per=unit)", "categorical", *TALL),
]

_OBSERVER = Observer(
    progress=lambda *_: None,
    quantities=lambda draws: Quantities(["intercept"], draws.weights["intercept"][..., :1]),
    inputs=[f"x{column}" for column in range(1000)],
)


@jax.jit
def simulate(target, key):
    prior_key, outcome_key = jax.random.split(key)
    draw = handlers.seed(joint, prior_key)(target)
    law = target.likelihood.distribution(target.apply(draw.weights), draw.parameters)
    y = law.sample(outcome_key).astype(target.rows.response["y"].dtype)
    return draw, replace(target, rows=replace(target.rows, response={"y": y}))


@jax.jit
def quantities(target, draws):
    """The log likelihood is among them, since draws from the prior would pass on the others."""

    def one(draw):
        weight = draw.weights["weight"]
        return {
            "weight": weight[0, 0],
            "last weight": weight[-1, -1],
            "size": abs(weight).sum(),
            "intercept": draw.weights["intercept"][0],
            "local scale": draw.local_scales["weight"][0, 0],
            "log likelihood": target.log_likelihood(target.apply(draw.weights), draw.parameters),
        } | draw.shared | draw.parameters  # fmt: skip

    return jax.vmap(one)(draws)


def calibrate(
    prior, likelihood, rows, columns, runs, method="gibbs(chains=1, warmup=150, draws=200)"
):
    """For each quantity, the p-value of its ranks: for their shape, their mean or their spread."""
    X, rng = correlated(rows, columns, 0.7)[0], np.random.default_rng(0)
    y = np.arange(rows) % (2 if likelihood == "bernoulli" else 3)
    target, ranks = pose(X, y, prior=prior, likelihood=likelihood).target, []
    # Under the usual wide intercept, most simulated tables would have a single label.
    target = replace(target, wide_scales={"intercept": np.array(1.0)})
    with computing_on():
        for run in range(runs):
            truth, posed = simulate(target, jax.random.key(run))
            key = jax.random.key(runs + run)
            draws = METHODS.resolve(method).run(posed, key, _OBSERVER).draws
            both = jax.tree.map(
                lambda true, x: np.concatenate([np.array([true]), x[0, ::10]]), truth, draws
            )
            values = jax.device_get(quantities(posed, both))
            ranks.append([_rank(x, rng) for x in values.values()])
    return {name: _p_value(x) for name, x in zip(values, np.transpose(ranks), strict=True)}


def _rank(values, rng):
    """Of the first among all, on (0, 1), with ties broken at random."""
    return (np.sum(values < values[0]) + rng.uniform() * np.sum(values == values[0])) / len(values)


def _p_value(ranks):
    scores = norm.ppf(ranks)
    moments = np.array([scores.mean(), (np.mean(scores**2) - 1) / 2**0.5]) * len(ranks) ** 0.5
    return min(1.0, 3 * min(kstest(ranks, "uniform").pvalue, *(2 * norm.sf(abs(moments)))))
