"""The time to a trusted logistic regression of many rows: ep beside the samplers."""

import argparse
import time
from typing import Any

import numpy as np

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show
from benchmarks.simulations import EFFECTS, correlated_columns


def fit(rows: int, columns: int, method: str, seed: int) -> dict[str, Any]:
    quieten()
    rng = np.random.default_rng(seed)
    X = correlated_columns(rows, columns, 0.5, rng)
    signal = X[:, rng.choice(columns, len(EFFECTS), replace=False)] @ EFFECTS / 4
    y = signal + rng.logistic(size=rows) > 0
    started = time.perf_counter()
    trusted = sz.fit(X, y, method=method, progress=False).diagnostics.trusted
    return {"seconds": time.perf_counter() - started, "trusted": trusted}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=[100_000, 300])
    parser.add_argument("--seeds", type=int, nargs="+", default=[30_000])
    parser.add_argument("--samplers", nargs="*", default=["gibbs", "nuts"])
    parser.add_argument("--cap", type=float, default=12, help="a sampler's time, as ep's times")
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        runs = {"ep": afresh(fit, *arguments.size, "ep", seed)}
        seconds = runs["ep"]["seconds"]
        for method in arguments.samplers:
            cap = arguments.cap * seconds
            stopped = {"seconds": cap, "trusted": "stopped"}
            runs[method] = afresh(fit, *arguments.size, method, seed, cap=cap) or stopped
        table = [{"method": x, "times ep's": y["seconds"] / seconds} | y for x, y in runs.items()]
        show(f"seed {seed}", table)


if __name__ == "__main__":
    main()
