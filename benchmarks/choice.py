"""Seconds until gibbs and nuts each give a trusted linear fit: what method="auto" chooses by."""

import argparse

import numpy as np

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
)
SHAPES = ("300x10", "3000x20", "60x150")


def seconds(shape: str, likelihood: str, method: str) -> float:
    quieten()
    X, y = sparse_regression(
        *map(int, shape.split("x")), correlation=0.7, effects=EFFECTS[:4], seed=5
    )
    name = "negative-binomial" if likelihood == "large counts" else likelihood
    fit = sz.fit(X, as_outcome(y, likelihood), likelihood=name, method=method)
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
