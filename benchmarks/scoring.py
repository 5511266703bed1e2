"""What the benchmarks share: running, scoring on held-out rows and printing."""

import logging
import multiprocessing
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

import shrinkzoo as sz

CONTENDERS = {
    "VADAM-ARD": {"prior": "ard", "method": "vadam"},
    "auto": {"prior": "ard", "method": "auto"},
    "5 members": {"prior": "ard", "method": "vadam(members=5)"},
    "L1": {"prior": "laplace", "method": "map"},
    "dense Adam": {"prior": "flat", "method": "map"},
} | {name: {"prior": "ard", "method": name} for name in ("vprop", "vogn", "von", "ivon", "svi")}


class Task(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    test_rows: list[np.ndarray]  # of each split
    model: str = "mlp"
    likelihood: str = "auto"
    bags: np.ndarray | None = None

    def rows(self, chosen: np.ndarray) -> dict[str, Any]:
        bags = None if self.bags is None else self.bags[chosen]
        return {"X": self.X[chosen], "y": self.y[chosen], "bags": bags}


def quieten() -> None:
    logging.getLogger("shrinkzoo").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", sz.ConvergenceWarning)  # the tables show it


def afresh(function: Callable[..., Any], *arguments: Any, cap: float | None = None) -> Any:
    """Call it in a new process, so that it compiles for itself. None after `cap` seconds."""
    with tempfile.TemporaryDirectory() as cache, suppress(multiprocessing.TimeoutError):
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={cache}"
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply_async(function, arguments).get(cap)


def score(fit: sz.Fit, rows: dict[str, Any]) -> dict[str, float]:
    point = sz.frontier({"fit": [fit]}, **rows).table.iloc[0]
    checks = fit.diagnostics
    figures = point.drop(["fit", "loss_se", "non_dominated"]).to_dict()
    return figures | {"converged": checks.converged, "seconds": checks.seconds}


def calibration(fit: sz.Fit, rows: dict[str, Any]) -> dict[str, float]:
    """The share of outcomes in their 90% intervals, or the predicted accuracy less the true one."""
    predicted = fit.predict(rows["X"], rows["bags"])
    y = pd.Series(rows["y"])
    y = (y if rows["bags"] is None else y.groupby(rows["bags"], sort=False).first()).to_numpy()
    if "lower" in predicted:
        return {"coverage": np.mean((predicted["lower"] <= y) & (y <= predicted["upper"]))}
    accuracy = np.mean(predicted.idxmax(axis=1) == y)
    return {"overconfidence": predicted.max(axis=1).mean() - accuracy}


def score_splits(task: Task, choices: dict[str, str]) -> pd.DataFrame:
    """A row for each split, after a bare prune() unless the prior is flat."""
    runs = []
    for seed, test in enumerate(task.test_rows):
        train = np.setdiff1d(np.arange(len(task.y)), test)
        given = {"model": task.model, "likelihood": task.likelihood} | choices
        fit = sz.fit(**task.rows(train), **given, seed=seed, progress=False)
        fit = fit if choices["prior"] == "flat" else fit.prune()
        runs.append(score(fit, task.rows(test)) | calibration(fit, task.rows(test)))
        # Each compiled kernel holds memory maps, of which a process has few.
        if task.bags is not None or test is task.test_rows[-1]:
            jax.clear_caches()
    return pd.DataFrame(runs).astype(float)


def summarize(splits: pd.DataFrame) -> dict[str, Any]:
    """Means over the splits, and the standard errors of the scores."""
    errors = splits.filter(["loss", "accuracy", "rmse"]).sem().add_suffix("_se")
    return {**splits.mean(), **errors}


def measure(task: Task, contender: str) -> dict[str, Any]:
    return {"fit": contender} | summarize(score_splits(task, CONTENDERS[contender]))


def show(name: str, rows: Iterable[dict[str, Any]]) -> None:
    table = pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format)
    print(name, table, sep="\n", end="\n\n", flush=True)
