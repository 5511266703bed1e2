"""Spike-and-slab on real genotypes, beside susieR and BGLR. Needs R with those two packages."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show
from shrinkzoo.inference.engine.mixing import measure_mixing

BGLR_SWEEPS = 10_000
NUM_SIMULATED = 5


def outcomes(frame: pd.DataFrame, X: np.ndarray, first_seed: int) -> Iterator[tuple[str, Any]]:
    """Its own two, and simulated ones in which three effects explain a fifth of the variance."""
    yield from ((name, frame[name].to_numpy()) for name in ("y1", "y2"))
    for seed in range(first_seed, first_seed + NUM_SIMULATED):
        rng = np.random.default_rng(seed)
        signal = X[:, rng.choice(X.shape[1], 3, replace=False)] @ rng.normal(size=3)
        yield f"seed {seed}", signal + 2 * signal.std() * rng.normal(size=len(X))


def with_gibbs(X: np.ndarray, y: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    quieten()
    fit = sz.fit
    started = time.perf_counter()
    fitted = fit(X, y, prior="spike-and-slab", progress=False)
    seconds = time.perf_counter() - started
    summary = fitted.summary().iloc[: X.shape[1]]
    row = {"gibbs, s": seconds, "trusted": fitted.diagnostics.trusted}
    return row | {"gibbs, ESS/s": summary["ess"].min() / seconds}, summary["inclusion"].to_numpy()


def in_r(rscript: str, peer: str, folder: str) -> float:
    """The seconds of the fit alone."""
    command = [rscript, Path(__file__).with_suffix(".R"), peer, folder, str(BGLR_SWEEPS)]
    return float(subprocess.check_output(command, text=True).split()[-1])


def measure(X: np.ndarray, y: np.ndarray, rscript: str) -> dict[str, Any]:
    row, inclusion = afresh(with_gibbs, X, y)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(np.column_stack([y, X])).to_csv(Path(folder, "table.csv"), index=False)
        susie_seconds = in_r(rscript, "susieR", folder)
        susie = np.loadtxt(Path(folder, "inclusion.txt"))
        bglr_seconds = in_r(rscript, "BGLR", folder)
        draws = np.loadtxt(Path(folder, "draws.txt"))
    return row | {
        "susieR, s": susie_seconds,
        "gibbs / susieR": row["gibbs, s"] / susie_seconds,
        "gap to susieR": np.abs(inclusion - susie).max(),
        "BGLR, s": bglr_seconds,
        "BGLR, ESS/s": np.nanmin(measure_mixing(draws[None]).ess) / bglr_seconds,
        "gap to BGLR": np.abs(inclusion - np.mean(draws != 0, axis=0)).max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds n3finemapping.csv.gz")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--seed", type=int, default=1000, help="of the first simulated outcome")
    arguments = parser.parse_args()
    frame = pd.read_csv(arguments.data / "n3finemapping.csv.gz")
    X = frame.drop(columns=["y1", "y2"]).to_numpy()
    X = (X - X.mean(0)) / X.std(0)
    afresh(with_gibbs, X[:, :5], frame["y1"].to_numpy())  # which fills Numba's cache
    rows = (
        {"outcome": name} | measure(X, (y - y.mean()) / y.std(), arguments.rscript)
        for name, y in outcomes(frame, X, arguments.seed)
    )
    show("gaps are the largest in an inclusion probability", rows)


if __name__ == "__main__":
    main()
