"""How the time of a sweep of gibbs grows with ten times the rows, or ten times the columns."""

import time
from typing import Any

import jax

from benchmarks.scoring import show
from benchmarks.simulations import as_outcome, sparse_regression
from shrinkzoo.inference import Gibbs
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import tabulate
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.runner import NumbaRunner
from shrinkzoo.inference.mcmc.modes.survey import search_for
from shrinkzoo.runtime.devices import computing_on
from tests.problems import pose

# Each has its first shape, then ten times the rows, then ten times the columns.
CASES = {
    "wide": ("regularized-horseshoe", "normal", (100, 2000)),
    "wide, point mass": ("spike-and-slab", "normal", (100, 2000)),
    "wide, classes": ("regularized-horseshoe", "bernoulli", (100, 2000)),
    "tall": ("regularized-horseshoe", "normal", (20_000, 100)),
    "tall, classes": ("regularized-horseshoe", "bernoulli", (5000, 40)),
}
STEPS = 200


def measure(prior: str, likelihood: str, rows: int, columns: int) -> dict[str, Any]:
    """One chain, after its warm-up."""
    X, y = sparse_regression(rows, columns, correlation=0.7)
    target = pose(X, as_outcome(y, likelihood), prior=prior, likelihood=likelihood).target
    with computing_on():
        tables = tabulate(target, None)
        runner = NumbaRunner(target, tables, search_for(target), jax.random.key(0), 1, Gibbs.warmup)
    for steps in (Gibbs.warmup, STEPS):
        started = time.perf_counter()
        for _ in runner.run(steps):
            pass
    seconds = (time.perf_counter() - started) / STEPS / runner.sweeps_per_step
    return {"rows": rows, "columns": columns, "sweep, ms": 1000 * seconds}


def main() -> None:
    for name, (prior, likelihood, (rows, columns)) in CASES.items():
        shapes = (rows, columns), (10 * rows, columns), (rows, 10 * columns)
        show(name, (measure(prior, likelihood, *shape) for shape in shapes))


if __name__ == "__main__":
    main()
