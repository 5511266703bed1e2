"""Spike-and-slab on real genotypes, beside susieR and BGLR. Needs R with those two packages."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show
from shrinkzoo.inference.engine.mixing import measure_mixing

SLAB_SD = 0.2  # which gibbs and BGLR both fix, as they have no prior for it in common
NUM_SIMULATED = 5


class Run(NamedTuple):
    seconds: float
    trusted: bool
    ess: float  # the worst
    inclusion: np.ndarray


def outcomes(frame: pd.DataFrame, X: np.ndarray, first_seed: int) -> Iterator[tuple[str, Any]]:
    """Its own two, and simulated ones in which three effects explain a fifth of the variance."""
    yield from ((name, frame[name].to_numpy()) for name in ("y1", "y2"))
    for seed in range(first_seed, first_seed + NUM_SIMULATED):
        rng = np.random.default_rng(seed)
        signal = X[:, rng.choice(X.shape[1], 3, replace=False)] @ rng.normal(size=3)
        yield f"seed {seed}", signal + 2 * signal.std() * rng.normal(size=len(X))


def with_gibbs(X: np.ndarray, y: np.ndarray, prior: str) -> Run:
    quieten()
    fit = sz.fit
    started = time.perf_counter()
    fitted = fit(X, y, prior=prior, progress=False)
    seconds = time.perf_counter() - started
    summary = fitted.summary().iloc[: X.shape[1]]
    inclusion = summary["inclusion"].to_numpy()
    return Run(seconds, fitted.diagnostics.trusted, summary["ess"].min(), inclusion)


def in_r(rscript: str, peer: str, folder: str, sweeps: int) -> float:
    """The seconds of the fit alone."""
    command = [rscript, Path(__file__).with_suffix(".R"), peer, folder, str(sweeps), str(SLAB_SD)]
    return float(subprocess.check_output(command, text=True).split()[-1])


def measure(X: np.ndarray, y: np.ndarray, rscript: str, sweeps: int) -> dict[str, Any]:
    default = afresh(with_gibbs, X, y, "spike-and-slab")
    matched = afresh(with_gibbs, X, y, f"spike-and-slab(scale={SLAB_SD})")
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(np.column_stack([y, X])).to_csv(Path(folder, "table.csv"), index=False)
        susie_seconds = in_r(rscript, "susieR", folder, sweeps)
        susie = np.loadtxt(Path(folder, "inclusion.txt"))
        bglr_seconds = in_r(rscript, "BGLR", folder, sweeps)
        draws = np.loadtxt(Path(folder, "draws.txt"))
    return {
        "trusted": default.trusted and matched.trusted,
        "gibbs, s": default.seconds,
        "susieR, s": susie_seconds,
        "gibbs / susieR": default.seconds / susie_seconds,
        "gap to susieR": np.abs(default.inclusion - susie).max(),
        "matched gibbs, s": matched.seconds,
        "matched gibbs, ESS/s": matched.ess / matched.seconds,
        "BGLR, s": bglr_seconds,
        "BGLR, ESS/s": np.nanmin(measure_mixing(draws[None]).ess) / bglr_seconds,
        "gap to BGLR": np.abs(matched.inclusion - np.mean(draws != 0, axis=0)).max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds n3finemapping.csv.gz")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--seed", type=int, default=1000, help="of the first simulated outcome")
    parser.add_argument("--sweeps", type=int, default=100_000, help="of BGLR")
    arguments = parser.parse_args()
    frame = pd.read_csv(arguments.data / "n3finemapping.csv.gz")
    X = frame.drop(columns=["y1", "y2"]).to_numpy()
    X = (X - X.mean(0)) / X.std(0)
    afresh(with_gibbs, X[:, :5], frame["y1"].to_numpy(), "spike-and-slab")  # fills Numba's cache
    rows = (
        {"outcome": name}
        | measure(X, (y - y.mean()) / y.std(), arguments.rscript, arguments.sweeps)
        for name, y in outcomes(frame, X, arguments.seed)
    )
    show("gaps are the largest in an inclusion probability", rows)


if __name__ == "__main__":
    main()
