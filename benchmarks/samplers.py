"""gibbs beside hand-written NumPyro NUTS and PyMC with nutpie, on the same wide posteriors.

Needs `pip install pymc nutpie`. Every run has a fresh process, so that it compiles for itself
whatever it compiles for each model. Numba's cache, which serves all of ours, is filled beforehand.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import shrinkzoo as sz
from benchmarks.peers import PEERS, Chains
from benchmarks.scoring import afresh, quieten, show
from benchmarks.simulations import CORRELATIONS, sparse_regression, table
from shrinkzoo.inference.engine.mixing import measure_mixing

OURS = {"gibbs": "gibbs", "gibbs, long": "gibbs(draws=10000)"}
PEER_WARMUP = 500


def with_gibbs(X: Any, y: Any, labelled: bool, method: str) -> Chains:
    """The time is that of the whole call."""
    quieten()
    fit = sz.fit
    prior = "regularized-horseshoe" if labelled else "horseshoe"
    started = time.perf_counter()
    fitted = fit(X, y, prior=prior, method=method, progress=False)
    seconds = time.perf_counter() - started
    weights = fitted.to_arviz(pointwise=False).posterior["weight"].to_numpy()
    return Chains(weights.astype(float), fitted.diagnostics.divergences, seconds)


def describe(name: str, chains: Chains, ours: Chains) -> dict[str, Any]:
    row = {"sampler": name, "seconds": chains.seconds, "draws": chains.weights[..., :1].size}
    if chains.weights.shape[1] < 10:
        return row | {"ESS per second": 0.0}  # the cap came before the end of warm-up
    mixing = measure_mixing(chains.weights)
    gap = chains.weights.mean((0, 1)) - ours.weights.mean((0, 1))
    return row | {
        "divergences": chains.divergences,
        "R-hat": mixing.r_hat.max(),
        "ESS": mixing.ess.min(),
        "ESS per second": mixing.ess.min() / chains.seconds,
        "largest gap in means": np.abs(gap).max(),
    }


def problems(data: Path, first_seed: int) -> Iterator[tuple[str, Any, Any]]:
    for seed, correlation in enumerate(CORRELATIONS, first_seed):
        X, y = sparse_regression(100, 500, correlation, seed=seed)
        yield str(correlation), X, (y - y.mean()) / y.std()
    yield "ovarian", *table("ovarian", data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds ovarian.csv.gz")
    parser.add_argument("--only", nargs="+", help="correlations of 100 x 500 tables, or ovarian")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--accept", nargs="+", type=float, default=[0.8, 0.99])
    parser.add_argument("--seconds", type=float, default=60, help="that each peer gets")
    parser.add_argument("--seed", type=int, default=1000, help="of the first simulated table")
    arguments = parser.parse_args()
    afresh(with_gibbs, *sparse_regression(20, 10), False, "gibbs")
    for name, X, y in problems(arguments.data, arguments.seed):
        if arguments.only and name not in arguments.only:
            continue
        problem = (X - X.mean(0)) / X.std(0), y, name == "ovarian"
        runs = {label: afresh(with_gibbs, *problem, method) for label, method in OURS.items()}
        runs |= {
            f"{peer}, {accept}": afresh(
                PEERS[peer], *problem, accept, PEER_WARMUP, arguments.seconds
            )
            for peer in arguments.peers
            for accept in arguments.accept
        }
        rows = [describe(label, chains, runs["gibbs, long"]) for label, chains in runs.items()]
        best = max((row["ESS per second"] for row in rows[len(OURS) :]), default=0) or np.nan
        show(name, (row | {"over the best peer": row["ESS per second"] / best} for row in rows))


if __name__ == "__main__":
    main()
