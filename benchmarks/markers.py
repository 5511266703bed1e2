"""Cox regression on 200 rows and 500 markers, beside cross-validated glmnet, which needs R."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import brentq

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show
from benchmarks.simulations import correlated_columns
from shrinkzoo.models.likelihoods.concordance import concordance

ROWS = 200
HELD_OUT = 4000
MARKERS = 500
CENSORED = 0.4
DESIGNS = {  # the correlation of neighbouring markers, and the log hazard ratios
    "5 strong": (0.5, np.full(5, 0.8)),
    "10 mixed": (0.8, np.linspace(0.2, 0.8, 10)),
    "30 weak": (0.3, np.full(30, 0.25)),
}


def study(design: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weibull times, with exponential censoring."""
    correlation, effects = DESIGNS[design]
    rng = np.random.default_rng(seed)
    X = correlated_columns(ROWS + HELD_OUT, MARKERS, correlation, rng)
    signs = rng.choice([-1, 1], len(effects))
    risk = X[:, rng.choice(MARKERS, len(effects), replace=False)] @ (signs * effects)
    times = (rng.exponential(size=len(X)) / np.exp(risk)) ** (1 / 1.5)
    mean = brentq(lambda mean: np.mean(-np.expm1(-times / mean)) - CENSORED, 1e-3, 1e3)
    ends = rng.exponential(mean, len(X))
    return X, np.minimum(times, ends), 1.0 * (times <= ends)


def ours(design: str, seed: int, method: str) -> dict[str, Any]:
    quieten()
    X, times, events = study(design, seed)
    fit = sz.fit  # imported before the clock starts
    started = time.perf_counter()
    fitted = fit(X[:ROWS], times[:ROWS], events=events[:ROWS], method=method, progress=False)
    return {
        "seconds": time.perf_counter() - started,
        "trusted": fitted.diagnostics.trusted,
        "concordance": fitted.concordance(X[ROWS:], times[ROWS:], events=events[ROWS:]),
    }


def measure(design: str, seed: int, arguments: argparse.Namespace) -> dict[str, Any]:
    row = {"design": design, "seed": seed} | afresh(ours, design, seed, arguments.method)
    X, times, events = study(design, seed)
    with tempfile.NamedTemporaryFile(suffix=".txt") as file:
        np.savetxt(file.name, np.column_stack([times, events, X])[:ROWS])
        command = [arguments.rscript, Path(__file__).with_suffix(".R"), file.name]
        *weights, seconds = map(float, subprocess.check_output(command, text=True).split())
    theirs = concordance(times[ROWS:], events[ROWS:], X[ROWS:] @ weights)
    return row | {"glmnet": theirs, "gain": row["concordance"] - theirs, "glmnet, s": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--designs", nargs="+", default=DESIGNS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1000, 1005))
    arguments = parser.parse_args()
    rows = (measure(x, seed, arguments) for x in arguments.designs for seed in arguments.seeds)
    show("held-out concordance", rows)


if __name__ == "__main__":
    main()
