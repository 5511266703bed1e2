"""How long a report takes to write, in a new process that has just made the fit."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show

STUDIES: dict[str, tuple[str, str, dict[str, Any]]] = {  # the file, the outcome and the choices
    "wide": ("n3finemapping.csv.gz", "y1", {"prior": "spike-and-slab"}),
    "mixed": ("sleepstudy.csv", "Reaction", {"formula": "Days + (Days | Subject)"}),
    "survival": ("lung.csv", "time", {"unshrunk": "sex"}),
    "network": ("concrete.csv", "y", {"model": "mlp"}),
}


def run(name: str, data: Path, out: Path, seed: int) -> tuple[float, float, float]:
    """The seconds of the fit, of `compare`, and of `save_report`."""
    quieten()
    file, outcome, choices = STUDIES[name]
    table = sz.read_table(data / file)
    X = table.drop(columns=[outcome, "y2", "event", "inst"], errors="ignore")
    fit = sz.fit(X, table[outcome], events=table.get("event"), seed=seed, progress=False, **choices)
    started = time.perf_counter()
    comparison = sz.compare({name: fit})
    compared = time.perf_counter()
    comparison.save_report(out / name)
    return fit.diagnostics.seconds, compared - started, time.perf_counter() - compared


def measure(name: str, arguments: argparse.Namespace) -> dict[str, Any]:
    runs = [afresh(run, name, arguments.data, arguments.out, x) for x in range(arguments.seeds)]
    fits, comparisons, reports = np.transpose(runs)
    return {
        "study": name,
        "fit": np.median(fits),
        "compare": np.median(comparisons),
        "save_report": np.median(reports),
        "slowest": reports.max(),
        "÷ the fit": np.median(reports / fits),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the reports")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    show("seconds", (measure(name, arguments) for name in STUDIES))


if __name__ == "__main__":
    main()
