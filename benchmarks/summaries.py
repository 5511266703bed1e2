"""Trusted fits of a Parquet folder by passes over it, beside reading it and forming XᵀX."""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show
from benchmarks.simulations import EFFECTS, correlated_columns

COLUMNS = 100
FILE_ROWS = 250_000
_IMPORTS = "shrinkzoo.workflow.fitting", "shrinkzoo.data.io.parquet.table"


def write(folder: Path, rows: int, is_binary: bool, seed: int) -> np.ndarray:
    """In float32, which is the quicker to read. Gives the true coefficients."""
    rng = np.random.default_rng(seed)
    coefficients = np.zeros(COLUMNS)
    coefficients[rng.choice(COLUMNS, len(EFFECTS), replace=False)] = EFFECTS / 2
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(rows // FILE_ROWS):
        path = folder / f"{number:04}.parquet"
        if path.exists():
            continue
        rng = np.random.default_rng([seed, number])
        X = correlated_columns(FILE_ROWS, COLUMNS, 0.5, rng).astype(np.float32)
        y = X @ coefficients + (rng.logistic if is_binary else rng.normal)(size=FILE_ROWS)
        columns = {f"x{place}": column for place, column in enumerate(X.T.copy())}
        table = pa.table(columns | {"y": y > 0 if is_binary else y})
        pq.write_table(table, path, use_dictionary=False)
    return coefficients


def read_and_multiply(folder: Path) -> float:
    started = time.perf_counter()
    gram = np.zeros((COLUMNS + 1, COLUMNS + 1))
    for path in sorted(folder.iterdir()):
        columns = np.array([column.to_numpy() for column in pq.read_table(path).columns], float)
        gram += columns @ columns.T
    return time.perf_counter() - started


def fit(folder: Path) -> tuple[dict[str, Any], np.ndarray]:
    quieten()
    started = time.perf_counter()
    found = sz.fit(folder, "y", progress=False)
    figures = {
        "seconds": time.perf_counter() - started,
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        "method": found.method,
        "trusted": found.diagnostics.trusted,
    }
    return figures, found.summary()[["mean", "sd"]].to_numpy()[:COLUMNS].T


def fit_serially(folder: Path) -> tuple[dict[str, Any], np.ndarray]:
    with joblib.parallel_config(n_jobs=1):
        return fit(folder)


def fit_on_dask(folder: Path, workers: int) -> tuple[dict[str, Any], np.ndarray]:
    """On a cluster that is up, and whose workers have imported what they need.

    Joblib would bypass a cluster of one worker, so that worker gets an idle neighbour.
    """
    from distributed import Client

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=max(workers, 2), **options) as client:
        client.run(lambda: [import_module(name).__name__ for name in _IMPORTS])
        with joblib.parallel_config(backend="dask", workers=list(client.nthreads())[:workers]):
            return fit(folder)


def measure(folder: Path, rows: int, outcome: str, seed: int, workers: list[int]) -> None:
    truth = afresh(write, folder, rows, outcome == "binary", seed)
    afresh(read_and_multiply, folder)  # so that all find the files in the page cache
    baseline = afresh(read_and_multiply, folder)
    runs = {"threads": afresh(fit, folder), "one thread": afresh(fit_serially, folder)}
    for count in workers:
        with ProcessPoolExecutor(1, get_context("spawn")) as caller:  # one that may have children
            runs[f"{count} Dask"] = caller.submit(fit_on_dask, folder, count).result()
    table = [
        {"on": name, "times NumPy's": figures["seconds"] / baseline}
        | figures
        | {"worst error, sds": np.max(np.abs(moments[0] - truth) / moments[1])}
        | {"same fit": np.array_equal(moments, runs["threads"][1])}
        for name, (figures, moments) in runs.items()
    ]
    show(f"{rows:,} rows, {outcome}, seed {seed}: NumPy takes {baseline:.1f} s", table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--outcomes", nargs="+", default=["continuous", "binary"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[30_000])
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 2], help="of Dask")
    parser.add_argument("--keep", type=Path, help="a folder in which the files stay")
    arguments = parser.parse_args()
    for outcome in arguments.outcomes:
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as temporary:
                folder = (arguments.keep or Path(temporary)) / f"{outcome}-{seed}"
                measure(folder, arguments.rows, outcome, seed, arguments.workers)


if __name__ == "__main__":
    main()
