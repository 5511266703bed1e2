"""How the time of a sweep of gibbs grows with ten times the rows, or ten times the columns."""

import argparse
import time
from typing import Any

import jax
import numpy as np

from benchmarks.scoring import show
from benchmarks.simulations import CORRELATIONS, as_outcome, sparse_regression
from shrinkzoo.inference import Gibbs
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import tabulate
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.runner import NumbaRunner
from shrinkzoo.inference.mcmc.modes.survey import search_for
from shrinkzoo.runtime.devices import computing_on
from tests.problems import pose

CASES = {
    "wide": ("regularized-horseshoe", "normal", (100, 2000)),
    "wide, point mass": ("spike-and-slab", "normal", (100, 2000)),
    "wide, classes": ("regularized-horseshoe", "bernoulli", (100, 2000)),
    "tall": ("regularized-horseshoe", "normal", (20_000, 100)),
    "tall, classes": ("regularized-horseshoe", "bernoulli", (5000, 40)),
}
STEPS = 200


def sweep_seconds(prior: str, likelihood: str, X: np.ndarray, y: np.ndarray) -> float:
    """Of one chain, after its warm-up."""
    target = pose(X, as_outcome(y, likelihood), prior=prior, likelihood=likelihood).target
    with computing_on():
        tables = tabulate(target, None)
        runner = NumbaRunner(target, tables, search_for(target), jax.random.key(0), 1, Gibbs.warmup)
    for steps in (Gibbs.warmup, STEPS):
        started = time.perf_counter()
        for _ in runner.run(steps):
            pass
    return (time.perf_counter() - started) / STEPS / runner.sweeps_per_step


def measure(case: str, correlation: float, seed: int) -> dict[str, Any]:
    prior, likelihood, (rows, columns) = CASES[case]
    base, longer, wider = (
        sweep_seconds(prior, likelihood, *sparse_regression(*shape, correlation, seed=seed))
        for shape in ((rows, columns), (10 * rows, columns), (rows, 10 * columns))
    )
    return {
        "correlation": correlation,
        "sweep, ms": 1000 * base,
        "growth with rows": longer / base,
        "growth with columns": wider / base,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seed", type=int, default=1000, help="of the first data set")
    arguments = parser.parse_args()
    for case in arguments.only:
        plans = enumerate(CORRELATIONS, arguments.seed)
        show(case, (measure(case, correlation, seed) for seed, correlation in plans))


if __name__ == "__main__":
    main()
