"""How the time and memory of gibbs grow with ten times the rows, or ten times the columns."""

import resource
import time
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from benchmarks.scoring import afresh, show
from benchmarks.simulations import as_outcome, sparse_regression
from shrinkzoo.inference import Gibbs
from shrinkzoo.inference.engine import loop
from shrinkzoo.runtime.devices import computing_on
from tests.problems import pose

# Each has its first shape, then ten times the rows, then ten times the columns.
CASES = {
    "wide": ("horseshoe", "normal", (100, 2000)),
    "wide, point mass": ("spike-and-slab", "normal", (100, 2000)),
    "tall": ("horseshoe", "normal", (20_000, 100)),
    "tall, labels": ("horseshoe", "bernoulli", (5000, 40)),
}
SWEEPS = 10


def time_sweep(kernel: Any, inputs: Any) -> float | None:
    """None if more columns were included than the kernel has room for."""
    state = loop.Loop(kernel, inputs, jax.random.key(0)).states[0]
    for _ in range(2):  # the first warms up
        started = time.perf_counter()
        state, (_, statistics) = loop.advance(kernel, False, state, inputs, SWEEPS)
        if np.any(jax.block_until_ready(statistics).get("overflow", False)):
            return None
    return (time.perf_counter() - started) / SWEEPS


def measure(prior: str, likelihood: str, rows: int, columns: int) -> dict[str, Any]:
    X, y = sparse_regression(rows, columns)
    target = pose(X, as_outcome(y, likelihood), prior=prior, likelihood=likelihood).target
    with computing_on():
        started = time.perf_counter()
        kernel, inputs = jax.block_until_ready(
            Gibbs().prepare(jax.device_put(target), jax.random.key(0))
        )
        first_pass = time.perf_counter() - started
        while (sweep := time_sweep(kernel, inputs)) is None:  # as a fit does, it makes more room
            kernel = replace(kernel, capacity=4 * kernel.capacity)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return {
        "rows": rows,
        "columns": columns,
        "first pass, s": first_pass,
        "sweep, ms": 1000 * sweep,
        "peak, MB": peak,
    }


def main() -> None:
    for name, (prior, likelihood, (rows, columns)) in CASES.items():
        shapes = (rows, columns), (10 * rows, columns), (rows, 10 * columns)
        show(name, (afresh(measure, prior, likelihood, *shape) for shape in shapes))


if __name__ == "__main__":
    main()
