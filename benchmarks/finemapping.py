"""Credible sets on real genotypes with simulated outcomes, beside susieR's, which needs R."""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import shrinkzoo as sz
from benchmarks.scoring import quieten, show

EXPLAINED = (0.05, 0.1, 0.2, 0.4)  # shares of the variance
MOST_EFFECTS = 5
PRIORS = "regularized-horseshoe", "spike-and-slab", "spike-and-slab(inclusion=0.003)"
LOGISTIC_SD = np.pi / np.sqrt(3)

type Sets = list[list[int]]


class Study(NamedTuple):
    y: np.ndarray
    causal: set[int]


def study(X: np.ndarray, seed: int, binary: bool) -> Study:
    """As Wang et al. (2020): any 20 seeds in a row have each number of effects at each share."""
    rng = np.random.default_rng(seed)
    causal = rng.choice(X.shape[1], 1 + seed % MOST_EFFECTS, replace=False)
    explained = EXPLAINED[seed % len(EXPLAINED)]
    signal = X[:, causal] @ rng.normal(size=len(causal))
    signal = (signal - signal.mean()) / signal.std() * np.sqrt(explained / (1 - explained))
    if binary:
        return Study(1 * (rng.uniform(size=len(X)) < expit(LOGISTIC_SD * signal)), set(causal))
    return Study(signal + rng.normal(size=len(X)), set(causal))


def ours(X: np.ndarray, y: np.ndarray, prior: str, seed: int) -> tuple[Sets, bool]:
    """With whether the fit is trusted."""
    fit = sz.fit(X, y, prior=prior, seed=seed, progress=False)
    with warnings.catch_warnings(action="ignore"):  # the table counts the trusted fits
        sets = fit.credible_sets()["columns"]
    return [[int(name[1:]) for name in names] for names in sets], fit.diagnostics.trusted


def susie(X: np.ndarray, studies: list[Study], rscript: str) -> list[Sets]:
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "genotypes.txt"), Path(folder, "outcomes.txt")
        np.savetxt(files[0], X)
        np.savetxt(files[1], np.column_stack([x.y for x in studies]))
        command = [rscript, Path(__file__).with_suffix(".R"), *files]
        lines = subprocess.check_output(command, text=True).splitlines()
    found: list[Sets] = [[] for _ in studies]
    for run, *columns in (map(int, line.split()) for line in lines):
        found[run].append(columns)
    return found


def score(found: list[Sets], studies: list[Study]) -> dict[str, Any]:
    pairs = list(zip(found, studies, strict=True))
    holds = [bool(x.causal & set(columns)) for sets, x in pairs for columns in sets]
    captured = sum(len(x.causal & set().union(*sets)) for sets, x in pairs)
    sizes = np.array([len(columns) for sets in found for columns in sets])
    return {
        "sets": len(holds),
        "coverage": np.mean(holds),
        "power": captured / sum(len(x.causal) for x in studies),
        "median size": np.median(sizes),
        "mean size": np.mean(sizes),
        "of one or two": np.mean(sizes <= 2),
    }


def show_y1(table: pd.DataFrame, prior: str) -> None:
    sets = sz.fit(table.filter(regex="^x"), table["y1"], prior=prior).credible_sets()
    print(f"y1 under {prior}", sets.to_csv(float_format="%.3f"), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="with n3finemapping.csv.gz")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--priors", nargs="+", default=PRIORS)
    parser.add_argument("--binary", action="store_true")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=20_000)
    arguments = parser.parse_args()
    quieten()
    table = sz.read_table(arguments.data / "n3finemapping.csv.gz")
    X = table.filter(regex="^x").to_numpy(float)
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    studies = [study(X, seed, arguments.binary) for seed in seeds]
    rows = [{"fit": "susieR"} | score(susie(X, studies, arguments.rscript), studies)]
    for prior in arguments.priors:
        if not arguments.binary:
            show_y1(table, prior)
        runs = [ours(X, x.y, prior, seed) for x, seed in zip(studies, seeds, strict=True)]
        trusted = {"trusted": sum(is_trusted for _, is_trusted in runs)}
        rows.append({"fit": prior} | score([sets for sets, _ in runs], studies) | trusted)
        show("95% credible sets", rows)


if __name__ == "__main__":
    main()
