"""Simulation-based calibration (Talts et al. 2018) of a sampler against the NumPyro model.

If y is simulated from the prior, the rank of each true value among posterior draws is uniform.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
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
TERMS = "x0 + x1 + s(x2, k=5) + (1 + x0 | a)"
GROUPED_COX = "cox(knots=[0.3, 1, 3], grouped=True)"
# With a formula too. These hold each kind of term, and each likelihood for studies.
STUDIES = [
    ("horseshoe", "normal", *TALL, "x0 + x1 + (1 | a)"),
    ("spike-and-slab", "normal", *TALL, TERMS),
    ("horseshoe", "normal", *WIDE, ". + (1 + x0 || b)"),
    ("regularized-horseshoe", "normal", 120, 4, "x0 + x1 + s(x2, k=5) + (1 | a/b)"),
    ("laplace(global_scale=0.3)", "student-t", *TALL, "x0 + s(x1, k=4) + (1 | a) + (1 | b)"),
    ("regularized-horseshoe", "bernoulli", *TALL, "x0 + s(x1, k=4) + s(x2, k=5) + (1 | a/b)"),
    ("regularized-horseshoe(slab_scale=0.5)", "poisson", *TALL, "x0 + x1 + (1 | a)"),
    ("regularized-horseshoe", "binomial", *TALL, None),
    ("regularized-horseshoe", "binomial", *TALL, TERMS),
    ("spike-and-slab(scale=1)", "ordinal", *TALL, None),
    ("regularized-horseshoe", "ordinal", *TALL, "x0 + x1 + (1 | a)"),
    ("regularized-horseshoe", "cox(knots=[0.3, 1, 3])", *WIDE, None),
    ("regularized-horseshoe", "cox(knots=[0.3, 1, 3])", *TALL, TERMS),
    ("laplace(global_scale=0.3)", GROUPED_COX, *TALL, None),
    ("regularized-horseshoe", "weibull", *TALL, None),
    ("spike-and-slab(scale=1)", "weibull", *TALL, "x0 + x1 + (1 | a)"),
    ("regularized-horseshoe", "lognormal", *TALL, None),
    ("horseshoe", "normal", *WIDE, ". + (0 + x0 | b)"),
]
_FOLLOW_UP = np.array([1.0, 3.0, 3.0])  # when rows are censored, in turn

_OBSERVER = Observer(
    progress=lambda *_: None,
    quantities=lambda draws: Quantities(["intercept"], draws.weights["intercept"][..., :1]),
    inputs=[f"x{column}" for column in range(1000)],
)


@jax.jit
def simulate(target, key):
    prior_key, outcome_key = jax.random.split(key)
    draw = handlers.seed(joint, prior_key)(target)
    response = _outcomes(outcome_key, target, target.apply(draw.weights), draw.parameters)
    return draw, replace(target, rows=replace(target.rows, response=response))


def _outcomes(key, target, predictor, parameters):
    likelihood, rows = target.likelihood, target.rows
    if likelihood.name == "binomial":  # a target has the trials as its weights
        successes = jax.random.binomial(key, rows.weights, jax.nn.sigmoid(predictor[:, 0]))
        return {"y": successes / rows.weights}
    if not likelihood.censored:
        y = likelihood.distribution(predictor, parameters).sample(key)
        return {"y": y.astype(rows.response["y"].dtype)}
    times = likelihood.simulate(key, predictor, parameters, rows.response)["y"]
    if getattr(likelihood, "grouped", False):
        ends = jnp.array([*likelihood.knots, np.inf])
        times = ends[jnp.searchsorted(ends, times)]
    limits = np.resize(_FOLLOW_UP, len(rows))
    return {"y": jnp.minimum(times, limits), "events": 1.0 * (times <= limits)}


@jax.jit
def quantities(target, draws):
    """The log likelihood is among them, since draws from the prior would pass on the others."""

    def one(draw):
        weight = draw.weights["weight"]
        vectors = {name: jnp.ravel(x) for name, x in (draw.parameters | draw.roots).items()}
        vectors |= {f"{name} effect": jnp.ravel(draw.weights[name]) for name in draw.roots}
        ends = {
            f"{name} {place}": values[place]
            for name, values in vectors.items()
            for place in sorted({0, max(0, len(values) - 2), len(values) - 1})
        }
        return {
            "weight": weight[0, 0],
            "last weight": weight[-1, -1],
            "size": abs(weight).sum(),
            "intercept": draw.weights["intercept"][0],
            "local scale": draw.local_scales["weight"][0, 0],
            "log likelihood": target.log_likelihood(target.apply(draw.weights), draw.parameters),
        } | draw.shared | ends  # fmt: skip

    return jax.vmap(one)(draws)


def calibrate(prior, likelihood, rows, columns, formula=None, *, runs, method):
    """For each quantity, the p-value of its ranks: for their shape, their mean or their spread."""
    target = _target(likelihood, rows, columns, prior=prior, formula=formula)
    rng = np.random.default_rng(0)
    ranks = []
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


def _target(likelihood, rows, columns, **options):
    X = pd.DataFrame(correlated(rows, columns, 0.7)[0]).add_prefix("x")
    if options["formula"]:
        X = X.assign(a=np.arange(rows) * 5 // rows, b=np.arange(rows) % 3)
    response = {"y": np.arange(rows) % {"bernoulli": 2, "ordinal": 4}.get(likelihood, 3)}
    if likelihood in ("normal", "student-t") and options["formula"]:
        response["y"] = np.arange(rows)  # which varies within every group
    elif likelihood == "binomial":
        response["trials"] = 2 + np.arange(rows) % 5
    elif likelihood.startswith(("cox", "weibull", "lognormal")):
        response = {"y": np.exp(response["y"] - 1.0), "events": np.ones(rows)}
    target = pose(X, **response, likelihood=likelihood, **options).target
    # Under the usual wide intercept, most simulated tables would have a single label.
    scales = {"intercept": np.array(1.0)} | dict.fromkeys(target.group_shapes, np.array(0.5))
    return replace(target, wide_scales=scales)


def _rank(values, rng):
    """Of the first among all, on (0, 1), with ties broken at random."""
    return (np.sum(values < values[0]) + rng.uniform() * np.sum(values == values[0])) / len(values)


def _p_value(ranks):
    scores = norm.ppf(ranks)
    moments = np.array([scores.mean(), (np.mean(scores**2) - 1) / 2**0.5]) * len(ranks) ** 0.5
    return min(1.0, 3 * min(kstest(ranks, "uniform").pvalue, *(2 * norm.sf(abs(moments)))))
