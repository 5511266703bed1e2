"""How near each approximation comes to a long run of a sampler, and whether it knows."""

import argparse
import time
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from joblib import Memory

import shrinkzoo as sz
from benchmarks.scoring import quieten, show
from benchmarks.simulations import correlated_columns

SHAPES = {"tall": [(200, 20), (400, 60), (1000, 150)], "wide": [(60, 120), (100, 300)]}
CORRELATIONS = {"mild": (0.0, 0.3, 0.5, 0.7), "strong": (0.8, 0.9, 0.95, 0.99, 0.999)}
OUTCOMES = ("normal", "logistic", "counts")
PRIORS = ("regularized-horseshoe", "spike-and-slab", "horseshoe", "laplace", "student-t")
# Wide data separate two classes. Under a half-Cauchy scale the posterior then has no sd to match.
BOUNDED_PRIORS = (
    "regularized-horseshoe",
    "spike-and-slab(scale=1)",
    "regularized-horseshoe(expected_nonzero=15)",
    "laplace(scale=0.2)",
    "student-t(scale=0.1)",
)
MEAN_BOUND = 0.25  # in sds of the reference
SD_BOUND = 1.25  # as a ratio, either way
BAD_SHARE = 0.1  # of the coefficients outside those, above which a fit is bad
_NEW_ROWS = 100


class Problem(NamedTuple):
    shape: str
    outcome: str
    correlation: float
    arguments: dict[str, Any]  # of `fit`
    new_rows: np.ndarray


class Answer(NamedTuple):
    coefficients: np.ndarray  # their means, and their sds
    predictions: np.ndarray  # likewise, of the mean outcome of new rows
    trusted: bool
    seconds: float


def simulate(correlations: str, seed: int) -> Problem:
    """Successive seeds go through the shapes, the outcomes and the priors."""
    rng = np.random.default_rng(seed)
    shape, outcome = list(product(SHAPES, OUTCOMES))[seed % 6]
    rows, columns = rng.choice(SHAPES[shape])
    correlation = rng.choice(CORRELATIONS[correlations])
    X = correlated_columns(rows + _NEW_ROWS, columns, correlation, rng)
    count = rng.integers(3, 9)
    effects = rng.choice([-1, 1], count) * rng.uniform(1.5, 8, count) / np.sqrt(rows)
    signal = X[:rows, rng.choice(columns, count, replace=False)] @ effects
    if outcome == "normal":
        likelihood = "normal"
        y = signal + rng.normal(size=rows)
    elif outcome == "logistic":
        likelihood = "bernoulli"
        y = 2 * signal + rng.logistic(size=rows) > 0
    elif shape == "tall" and rng.random() < 0.5:
        likelihood = "poisson"
        y = rng.poisson(np.exp(0.5 + 0.7 * signal))
    else:
        likelihood = "negative-binomial"
        y = rng.poisson(np.exp(1 + 0.7 * signal) * rng.gamma(4, 1 / 4, rows))
    priors = BOUNDED_PRIORS if (shape, outcome) == ("wide", "logistic") else PRIORS
    arguments = {"X": X[:rows], "y": y, "likelihood": likelihood, "prior": priors[seed % 5]}
    return Problem(shape, outcome, correlation, arguments, X[rows:])


def answer(problem: Problem, method: str) -> Answer:
    started = time.perf_counter()
    fit = sz.fit(**problem.arguments, method=method, progress=False)
    seconds = time.perf_counter() - started
    coefficients = fit.summary().filter(regex=r"^x\d+$", axis=0)[["mean", "sd"]].to_numpy().T
    means = np.asarray(fit.predict_draws(problem.new_rows, kind="mean"), float)
    predictions = np.stack([means.mean(0), means.std(0)])
    return Answer(coefficients, predictions, fit.diagnostics.trusted, seconds)


def reference(correlations: str, seed: int) -> tuple[Any, ...]:
    problem = simulate(correlations, seed)
    is_poisson = problem.arguments["likelihood"] == "poisson"
    return tuple(answer(problem, "nuts(draws=2500)" if is_poisson else "gibbs(draws=8000)"))


def within_bounds(found: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For means and sds: which means are near enough, and which sds."""
    near = np.abs(found[0] - expected[0]) <= MEAN_BOUND * expected[1]
    return near, (found[1] <= SD_BOUND * expected[1]) & (found[1] >= expected[1] / SD_BOUND)


def score(problem: Problem, method: str, truth: Answer) -> dict[str, Any]:
    found = answer(problem, method)
    within = np.logical_and(*within_bounds(found.coefficients, truth.coefficients))
    return {
        "method": method,
        "shape": problem.shape,
        "outcome": problem.outcome,
        "prior": problem.arguments["prior"],
        "correlation": problem.correlation,
        "predictors": len(within),
        "coefficients": within.mean(),
        "predictions": within_bounds(found.predictions, truth.predictions)[1].mean(),
        "good": np.mean(~within) <= BAD_SHARE,
        "trusted": found.trusted,
        "seconds": found.seconds,
    }


def summarize(runs: pd.DataFrame) -> pd.Series:
    trusted = runs[runs["trusted"]]
    figures = {
        "fits": len(runs),
        "coefficients": np.average(runs["coefficients"], weights=runs["predictors"]),
        "median": runs["coefficients"].median(),
        "worst": runs["coefficients"].min(),
        "prediction sds": runs["predictions"].mean(),
        "good": runs["good"].sum(),
        "good, trusted": trusted["good"].sum(),
        "bad, trusted": (~trusted["good"]).sum(),
        "seconds": runs["seconds"].median(),
    }
    return pd.Series(figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="*", default=["ep", "svi", "vadam", "cavi"])
    parser.add_argument("--correlations", choices=CORRELATIONS, default="mild")
    parser.add_argument("--problems", type=int, default=60)
    parser.add_argument("--seed", type=int, default=30_000)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the references")
    arguments = parser.parse_args()
    quieten()
    remembered = Memory(arguments.cache, verbose=0).cache(reference)
    runs = []
    for seed in range(arguments.seed, arguments.seed + arguments.problems):
        problem = simulate(arguments.correlations, seed)
        truth = Answer(*remembered(arguments.correlations, seed))
        is_conjugate = problem.outcome == "normal" and "slab" not in problem.arguments["prior"]
        for method in arguments.methods:
            if method != "cavi" or is_conjugate:
                own = score(problem, method, truth)
                runs.append({"seed": seed, "reference trusted": truth.trusted} | own)
        if seed % 10 == 0:
            jax.clear_caches()
    if not runs:
        return
    show("each fit", runs)
    table = pd.DataFrame(runs)
    for groups in (["method"], ["method", "shape"], ["method", "prior"]):
        figures = table.groupby(groups).apply(summarize, include_groups=False)
        show("shares within the bounds", figures.reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
