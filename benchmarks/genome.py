"""The time and the peak memory of default fits to very wide data, each in a new process."""

import argparse
import resource
import time
from typing import Any

import numpy as np

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show
from benchmarks.simulations import CORRELATIONS, gene_expressions, genotypes, sparse_regression

CASES = {
    "82x5966": (gene_expressions, None),
    "1000x20000": (sparse_regression, None),
    "2000x100000": (genotypes, "spike-and-slab"),
}


def measure(case: str, correlation: float, seed: int) -> dict[str, Any]:
    """The memory includes the user's own X, in float64."""
    quieten()
    simulate, prior = CASES[case]
    X, y = simulate(*map(int, case.split("x")), correlation, seed=seed)
    started = time.perf_counter()
    checks = sz.fit(X, y, prior=prior, progress=False).diagnostics
    return {
        "correlation": correlation,
        "seconds": time.perf_counter() - started,
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "trusted": checks.trusted,
        "steps": checks.steps,
        "R-hat": checks.r_hat,
        "ESS": checks.ess,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--correlations", nargs="+", type=float, default=CORRELATIONS)
    parser.add_argument("--seed", type=int, default=1000, help="of the first data set")
    arguments = parser.parse_args()
    for case in arguments.only:
        seeds = arguments.seed + np.arange(len(arguments.correlations))
        plans = zip(arguments.correlations, seeds, strict=True)
        show(case, (afresh(measure, case, *plan) for plan in plans))


if __name__ == "__main__":
    main()
