"""The time and memory of vadam on rows that stay on disk, and its distance from least squares."""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show

COLUMNS, BLOCK = 100, 250_000
NAMES = [*(f"x{column}" for column in range(COLUMNS)), "y"]


def write(folder: Path, rows: int, parquet: bool) -> np.ndarray:
    """Returns the least-squares weights."""
    rng, gram = np.random.default_rng(0), np.zeros((COLUMNS + 1, COLUMNS + 1))
    weights = rng.normal(size=COLUMNS).astype(np.float32)
    shapes = {"X": (rows, COLUMNS), "y": (rows,)}
    X, y = (np.lib.format.open_memmap(folder / f"{x}.npy", "w+", "f4", shapes[x]) for x in shapes)
    schema = pa.schema(dict.fromkeys(NAMES, pa.float32()))
    with pq.ParquetWriter(folder / "rows.parquet", schema, use_dictionary=False) as writer:
        for start in range(0, rows, BLOCK):
            block = rng.standard_normal((min(BLOCK, rows - start), COLUMNS + 1), np.float32)
            block[:, -1] += block[:, :-1] @ weights
            gram += block.T.astype(float) @ block
            if parquet:
                writer.write_table(pa.table(list(block.T.copy()), schema=schema))
            else:
                X[start : start + BLOCK], y[start : start + BLOCK] = block[:, :-1], block[:, -1]
    return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])


def measure(folder: Path, parquet: bool, exact: np.ndarray) -> dict[str, Any]:
    quieten()
    mapped = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in "Xy")
    started = time.perf_counter()
    fit = sz.fit(*((folder / "rows.parquet", "y") if parquet else mapped), method="vadam")
    seconds, summary = time.perf_counter() - started, fit.summary()[:COLUMNS]
    return {
        "seconds": seconds,
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        "steps": fit.diagnostics.steps,
        "ms per step": 1000 * seconds / fit.diagnostics.steps,
        "converged": fit.diagnostics.converged,
        "worst mean error, sds": (abs(summary["mean"] - exact) / summary["sd"]).max(),
        "median sd": summary["sd"].median(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--parquet", action="store_true")
    arguments = parser.parse_args()
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            exact = afresh(write, Path(folder), rows, arguments.parquet)
            show(f"{rows:,} rows", [afresh(measure, Path(folder), arguments.parquet, exact)])


if __name__ == "__main__":
    main()
