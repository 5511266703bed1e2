"""Sparse matrices: restaurant reviews beside glmnet, and a very large logistic regression."""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import io, sparse

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show

_GLMNET = """
suppressMessages(library(glmnet))
setwd(commandArgs(TRUE)[1])
set.seed(1)
fit <- cv.glmnet(as(readMM("X.mtx"), "CsparseMatrix"), scan("y.txt", quiet = TRUE))
write(predict(fit, as(readMM("new.mtx"), "CsparseMatrix"), s = "lambda.min"), "predicted.txt", 1)
"""
_EFFECTS = 30


def reviews(data: Path) -> tuple[sparse.csr_array, np.ndarray]:
    counts = pd.read_csv(data / "we8there-counts.csv.gz", keep_default_na=False)
    places = counts["doc"] - 1, pd.factorize(counts["term"])[0]
    ratings = pd.read_csv(data / "we8there-docs.csv")["Overall"].to_numpy(float)
    return sparse.csr_array((counts["count"], places), dtype=float), ratings


def glmnet(X: sparse.csr_array, y: np.ndarray, new: sparse.csr_array) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        io.mmwrite(f"{folder}/X.mtx", X)
        io.mmwrite(f"{folder}/new.mtx", new)
        np.savetxt(f"{folder}/y.txt", y)
        Path(folder, "fit.R").write_text(_GLMNET)
        subprocess.run(["Rscript", f"{folder}/fit.R", folder], check=True)
        return np.loadtxt(f"{folder}/predicted.txt")


def held_out(data: Path, seed: int) -> dict[str, Any]:
    X, y = reviews(data)
    is_new = np.random.default_rng(seed).permutation(len(y)) < len(y) // 5
    started = time.perf_counter()
    theirs = np.mean((glmnet(X[~is_new], y[~is_new], X[is_new]) - y[is_new]) ** 2)
    their_seconds = time.perf_counter() - started
    fit = sz.fit(X[~is_new], y[~is_new], likelihood="normal", progress=False)
    ours = np.mean((fit.predict(X[is_new])["mean"] - y[is_new]) ** 2)
    return {
        "seed": seed,
        "squared error": ours,
        "glmnet's": theirs,
        "ratio": ours / theirs,
        "trusted": fit.diagnostics.trusted,
        "seconds": fit.diagnostics.seconds,
        "times glmnet's": fit.diagnostics.seconds / their_seconds,
    }


def large(size: int, seed: int) -> dict[str, Any]:
    """Indicators, a thousandth of which are set. Some have log odds ratios of 2 to 4."""
    quieten()
    rng = np.random.default_rng(seed)
    X = sparse.random_array((size, size), density=1e-3, format="csr", rng=rng)
    X.data[:] = 1
    real = rng.choice(size, _EFFECTS, replace=False)
    effects = rng.choice([-1, 1], _EFFECTS) * rng.uniform(2, 4, _EFFECTS)
    y = X[:, real] @ effects + rng.logistic(size=size) > 0
    started = time.perf_counter()
    fit = sz.fit(X, y, prior="spike-and-slab", method="gibbs")
    seconds = time.perf_counter() - started
    found = np.flatnonzero(fit.summary()["inclusion"] > 0.5)
    return {
        "seed": seed,
        "seconds": seconds,
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        "trusted": fit.diagnostics.trusted,
        "draws": fit.diagnostics.draws,
        "found": np.isin(found, real).sum(),
        "false": np.isin(found, real, invert=True).sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with we8there; needs R's glmnet")
    parser.add_argument("--sizes", type=int, nargs="*", default=[50_000])
    parser.add_argument("--seeds", type=int, nargs="+", default=[30_000, 30_001, 30_002])
    arguments = parser.parse_args()
    quieten()
    if arguments.data:
        show("we8there, a fifth held out", (held_out(arguments.data, x) for x in arguments.seeds))
    for size in arguments.sizes:
        show(f"{size:,} × {size:,}", (afresh(large, size, seed) for seed in arguments.seeds))


if __name__ == "__main__":
    main()
