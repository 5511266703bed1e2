"""gibbs beside hand-written NumPyro NUTS and PyMC with nutpie, on the same wide posteriors.

Needs `pip install pymc nutpie`. Every run has a fresh process, so that it compiles for itself.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import shrinkzoo as sz
from benchmarks.peers import CHAINS, PEERS, Chains
from benchmarks.scoring import afresh, quieten, show
from benchmarks.simulations import sparse_regression, table
from shrinkzoo.inference.engine.mixing import measure_mixing

# The seconds that each run gets, and a peer's warm-up, which must leave it time to draw.
PLANS = {"100x500": (60, 500), "200x5000": (180, 150), "ovarian": (60, 500)}


def with_gibbs(X: Any, y: Any, labelled: bool, draws: int, warmup: int = 300) -> Chains:
    quieten()
    prior = "regularized-horseshoe" if labelled else "horseshoe"
    method = f"gibbs(chains={CHAINS}, warmup={warmup}, draws={draws})"
    fit = sz.fit(X, y, prior=prior, method=method, progress=False)
    weights = fit.to_arviz(pointwise=False).posterior["weight"].to_numpy()
    return Chains(weights, fit.diagnostics.divergences, fit.diagnostics.seconds)


def affordable_draws(X: Any, y: Any, labelled: bool, seconds: float) -> int:
    """From brief runs: one that compiles, and two whose difference is sweeps alone."""
    first, short, long = (with_gibbs(X, y, labelled, x, 0).seconds for x in (100, 100, 600))
    return round((seconds - first) / (long - short) * 500) - 200


def describe(name: str, chains: Chains, ours: Chains) -> dict[str, Any]:
    row = {"sampler": name, "seconds": chains.seconds, "draws": chains.weights.shape[1] * CHAINS}
    if chains.weights.shape[1] < 10:
        return row | {"ESS per second": 0.0}  # the cap came before the end of warm-up
    mixing, gap = (
        measure_mixing(chains.weights),
        chains.weights.mean((0, 1)) - ours.weights.mean((0, 1)),
    )
    return row | {
        "divergences": chains.divergences,
        "R-hat": mixing.r_hat.max(),
        "ESS": mixing.ess.min(),
        "ESS per second": mixing.ess.min() / chains.seconds,
        "largest gap in means": np.abs(gap).max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds ovarian.csv.gz")
    parser.add_argument("--only", nargs="+", choices=PLANS, default=list(PLANS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--accept", nargs="+", type=float, default=[0.8, 0.99])
    arguments = parser.parse_args()
    for name in arguments.only:
        (seconds, warmup), labelled = PLANS[name], name == "ovarian"
        X, y = (
            table(name, arguments.data)
            if labelled
            else sparse_regression(*map(int, name.split("x")))
        )
        X, y = (X - X.mean(0)) / X.std(0), y if labelled else (y - y.mean()) / y.std()
        ours = afresh(with_gibbs, X, y, labelled, afresh(affordable_draws, X, y, labelled, seconds))
        rows = [describe("gibbs", ours, ours)] + [
            describe(
                f"{peer}, {accept}",
                afresh(PEERS[peer], X, y, labelled, accept, warmup, seconds),
                ours,
            )
            for peer in arguments.peers
            for accept in arguments.accept
        ]
        show(name, rows)
        if best := max((row["ESS per second"] for row in rows[1:]), default=0):
            print(
                f"gibbs is {rows[0]['ESS per second'] / best:.1f} times the best peer\n", flush=True
            )


if __name__ == "__main__":
    main()
