"""Fits at their defaults against exact answers and reference posteriors."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import shrinkzoo as sz
from benchmarks.scoring import quieten, show
from shrinkzoo.inference import Ivon, Map, Vadam, Vogn, Von, Vprop
from tests import problems

type Rows = Iterator[dict[str, Any]]


def split(source: str | Path) -> tuple[pd.DataFrame, pd.Series]:
    frame = sz.read_table(source)
    return frame.drop(columns="y"), frame["y"]


def health(fit: sz.Fit) -> dict[str, Any]:
    names = ("converged", "draws", "r_hat", "ess", "divergences")
    return {name: getattr(fit.diagnostics, name) for name in names}


def sblrc(data: Path) -> Rows:
    reference = json.loads((data / "sblrc.reference.json").read_text())["parameters"]
    mean, sd = np.array([[value["mean"], value["sd"]] for value in reference.values()]).T
    choices = problems.CONJUGATE | {
        "prior": "normal(scale=10)",
        "likelihood": "normal(noise_scale=10)",
    }
    for method in ("nuts", "svi(guide=full-rank)", "vadam"):
        summary = sz.fit(*split(data / "sblrc.csv"), method=method, **choices).summary()
        yield {"method": method, **errors(summary, mean, sd, sd)}


def errors(summary: pd.DataFrame, mean: Any, sd: Any, wanted_sd: Any) -> dict[str, float]:
    ratio = summary["sd"] / wanted_sd
    worst = (abs(summary["mean"] - mean) / sd).max()
    return {"mean_error": worst, "sd_ratio_min": ratio.min(), "sd_ratio_max": ratio.max()}


def conjugate(data: Path) -> Rows:
    """The worst over three batch sizes, three correlations and three seeds."""
    full = Von(hessian="full")
    for method in (Vadam(), Vprop(), Vogn(), Von(hessian="diagonal"), Ivon(), full, Map()):
        runs = []
        for batch_size, correlation, seed in product([8, 32, None], [0.0, 0.5, 0.9], range(3)):
            X, y = problems.correlated(500, 15, correlation, seed)
            batched = replace(method, batch_size=batch_size)
            fit = sz.fit(X, y, method=batched, seed=seed, **problems.CONJUGATE)
            mean, sd, mean_field_sd = problems.conjugate_posterior(X, y)
            found = errors(fit.summary(), mean, sd, sd if method is full else mean_field_sd)
            runs.append(found | {"converged": fit.diagnostics.converged})
        rules = {
            "mean_error": "max",
            "sd_ratio_min": "min",
            "sd_ratio_max": "max",
            "converged": "mean",
        }
        yield {"method": str(method), **pd.DataFrame(runs).agg(rules)}


def inclusion(data: Path) -> Rows:
    choices = problems.CONJUGATE | {"prior": "spike-and-slab(inclusion=0.3, scale=1)"}
    gaps = []
    for seed in range(10):
        X, y = problems.twin_columns(seed)
        found = sz.fit(X, y, seed=seed, **choices).summary()["inclusion"]
        gaps.append(abs(found - problems.exact_inclusion(X, y, 0.3)).max())
    yield {"data sets": len(gaps), "worst error": max(gaps)}


def diabetes(data: Path) -> Rows:
    """The worst of three seeds."""
    thesis = ["spike-and-slab", "laplace", "student-t", "horseshoe", "ard"]
    for prior in [*thesis, "regularized-horseshoe", "r2d2", "ridge", "normal"]:
        fits = (sz.fit(*split("diabetes"), prior=prior, method="nuts", seed=x) for x in range(3))
        runs = [health(fit) for fit in fits]
        rules = {
            "converged": "min",
            "draws": "max",
            "r_hat": "max",
            "ess": "min",
            "divergences": "max",
        }
        yield {"prior": prior, **pd.DataFrame(runs).agg(rules)}


def wide(data: Path) -> Rows:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 500))
    y = X[:, :5] @ [3, -2, 2, 1.5, -1] + rng.normal(size=50)
    for prior in ("horseshoe", "regularized-horseshoe", "spike-and-slab"):
        yield {"prior": prior, **health(sz.fit(X, y, prior=prior, method="nuts"))}


def ovarian(data: Path) -> Rows:
    X, y = split(data / "ovarian.csv.gz")
    table = sz.compare({m: sz.fit(X, y, method=m) for m in ("nuts", "svi", "vadam")}).table
    shown = [
        "verdict",
        "r_hat",
        "ess",
        "divergences",
        "k_hat",
        "mean_error",
        "sd_ratio_min",
        "seconds",
    ]
    yield from table[shown].reset_index().to_dict("records")


def main() -> None:
    tasks = {task.__name__: task for task in (sblrc, conjugate, inclusion, diabetes, wide, ovarian)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds sblrc and ovarian")
    parser.add_argument("--only", nargs="+", choices=tasks, default=list(tasks))
    arguments = parser.parse_args()
    quieten()
    for name in arguments.only:
        show(name, tasks[name](arguments.data))


if __name__ == "__main__":
    main()
