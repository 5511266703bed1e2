"""Reading, summarizing and predicting at ten times the rows; and memory beside its estimate."""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import shrinkzoo as sz
from benchmarks.scoring import afresh, quieten, show
from benchmarks.simulations import as_outcome, sparse_regression
from shrinkzoo.inference import METHODS
from shrinkzoo.workflow.memory_estimate import peak_memory
from tests.problems import pose

FITS = (
    (50, 10_000, {"method": "gibbs(warmup=10, draws=1000)"}),
    (50, 10_000, {"method": "vadam(steps=100)"}),
    (300_000, 100, {"method": "gibbs(draws=1000)"}),
    (200_000, 100, {"method": "gibbs(warmup=2, draws=4)", "likelihood": "bernoulli"}),
    (2000, 1000, {"method": "vadam(steps=20)", "model": "mlp(hidden=[3000])"}),
)


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def prepare(folder: Path, rows: int) -> None:
    """A European export with categories and gaps, and a fit to it."""
    quieten()
    (X, y), rng = sparse_regression(rows, 16), np.random.default_rng(0)
    frame = pd.DataFrame(X.round(4)).add_prefix("x").mask(rng.random(X.shape) < 0.01)
    frame = frame.assign(site=rng.choice(list("abcde"), rows), done=rng.choice(["yes", "no"], rows))
    frame.assign(y=y).to_csv(folder / "table.csv", sep=";", decimal=",")
    frame.to_pickle(folder / "table.pickle")
    sz.fit(frame, y, method="gibbs(chains=2, draws=250)").save(folder / "fit.nc")


def measure(folder: Path, step: str) -> tuple[float, float]:
    quieten()
    if step == "predicting":
        fit, frame = sz.load(folder / "fit.nc"), pd.read_pickle(folder / "table.pickle")
        fit.predict(frame[:10_000])  # which compiles
    work = {
        "reading": lambda: sz.read_table(folder / "table.csv"),
        "summarizing": lambda: sz.load(folder / "fit.nc").summary(),
        "predicting": lambda: fit.predict(frame),
    }
    started = time.perf_counter()
    work[step]()
    return time.perf_counter() - started, peak()


def growth(rows: int) -> list[dict[str, Any]]:
    found: dict[str, list[float]] = {"reading": [], "summarizing": [], "predicting": []}
    for count in (rows, 10 * rows):
        with tempfile.TemporaryDirectory() as folder:
            afresh(prepare, Path(folder), count)
            for step, figures in found.items():
                figures += afresh(measure, Path(folder), step)
    return [
        {"step": step, "s": x[0], "s, ten times": x[2], "GB": x[1], "GB, ten times": x[3]}
        for step, x in found.items()
    ]


def footprint(rows: int, columns: int, choices: dict[str, str]) -> dict[str, Any]:
    quieten()
    X, y = sparse_regression(rows, columns)
    y = as_outcome(y, choices.get("likelihood", "normal"))
    sz.fit(X, y, **choices).summary()
    measured, posed = peak(), {name: x for name, x in choices.items() if name != "method"}
    estimate = peak_memory(METHODS.resolve(choices["method"]), pose(X, y, **posed).target) / 1e9
    what = " ".join(choices.values())
    return {"rows": rows, "columns": columns, "fit": what, "GB": measured, "estimate": estimate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["growth", "estimates"])
    if parser.parse_args().part == "growth":
        show("50,000 rows, and ten times as many", growth(50_000))
    else:
        show("peak memory", (afresh(footprint, *case) for case in FITS))


if __name__ == "__main__":
    main()
