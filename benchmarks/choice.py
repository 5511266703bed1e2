"""Seconds until gibbs and nuts each give a trusted linear fit: what method="auto" chooses by."""

import argparse
from typing import Any

import numpy as np
from scipy.special import expit

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show
from benchmarks.simulations import EFFECTS, as_outcome, sparse_regression

LIKELIHOODS = (
    "normal",
    "student-t",
    "bernoulli",
    "categorical",
    "negative-binomial",
    "large counts",
    "binomial",
    "ordinal",
    "cox",
    "weibull",
    "lognormal",
)
SHAPES = ("300x10", "3000x20", "60x150")


def response(y: np.ndarray, likelihood: str) -> dict[str, Any]:
    """Arguments of `fit`, from a real-valued y. About 40% of times are censored."""
    rng, standard = np.random.default_rng(0), (y - y.mean()) / y.std()
    if likelihood == "binomial":
        return {"y": rng.binomial(10, expit(standard)), "trials": 10}
    if likelihood == "ordinal":
        return {"y": np.digitize(standard + 0.5 * rng.logistic(size=len(y)), [-1, -0.3, 0.3, 1])}
    if likelihood in ("cox", "weibull", "lognormal"):
        times, ends = rng.exponential(np.exp(standard)), rng.exponential(1.7, len(y))
        return {"y": np.minimum(times, ends), "events": times <= ends}
    return {"y": as_outcome(y, likelihood)}


def seconds(shape: str, likelihood: str, method: str) -> float:
    quieten()
    X, y = sparse_regression(
        *map(int, shape.split("x")), correlation=0.7, effects=EFFECTS[:4], seed=5
    )
    name = "negative-binomial" if likelihood == "large counts" else likelihood
    fit = sz.fit(X, **response(y, likelihood), likelihood=name, method=method)
    return fit.diagnostics.seconds if fit.diagnostics.trusted else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=SHAPES)
    parser.add_argument("--likelihoods", nargs="+", default=LIKELIHOODS)
    parser.add_argument("--cap", type=float, default=60, help="beyond which a time is left blank")
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        rows = [
            {"likelihood": name}
            | {x: afresh(seconds, shape, name, x, cap=arguments.cap) for x in ("gibbs", "nuts")}
            for name in arguments.likelihoods
        ]
        show(shape, rows)


if __name__ == "__main__":
    main()
