"""The realized false discovery rate of `selection`, and how often pure noise gives a finding."""

import argparse
import warnings
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import shrinkzoo as sz
from benchmarks.scoring import quieten, show
from benchmarks.simulations import correlated_columns


class Design(NamedTuple):
    rows: int
    columns: int
    correlation: float  # of neighbouring predictors
    effects: int


DESIGNS = {
    "tall": Design(200, 50, 0.0, 5),
    "tall, correlated": Design(200, 50, 0.9, 5),
    "wide": Design(100, 300, 0.0, 5),
    "wide, correlated": Design(100, 300, 0.8, 5),
    "noise, few": Design(100, 10, 0.0, 0),
    "noise, tall": Design(200, 50, 0.9, 0),
    "noise, wide": Design(100, 300, 0.5, 0),
}
SIZES = 2.0, 8.0  # the bounds of an effect, in standard errors


def study(design: Design, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, y, and which predictors have an effect. The noise sd is 1."""
    rng = np.random.default_rng(seed)
    X = correlated_columns(design.rows, design.columns, design.correlation, rng)
    coefficients = np.zeros(design.columns)
    sizes = rng.uniform(*SIZES, design.effects) / np.sqrt(design.rows)
    signs = rng.choice([-1, 1], design.effects)
    coefficients[rng.choice(design.columns, design.effects, replace=False)] = signs * sizes
    return X, X @ coefficients + rng.normal(size=design.rows), coefficients != 0


def run(design: Design, prior: str, seed: int) -> dict[str, float]:
    X, y, is_real = study(design, seed)
    fit = sz.fit(X, y, prior=prior, seed=seed, progress=False)
    with warnings.catch_warnings(action="ignore"):  # the table counts the trusted fits
        table = fit.selection(fdr=0.1)
    selected = table["selected"].to_numpy()
    return {
        "FDR": np.sum(selected & ~is_real) / max(1, selected.sum()),
        "power": selected[is_real].mean() if design.effects else np.nan,
        "nothing found": not selected.any() and table["set"].isna().all(),
        "trusted": fit.diagnostics.trusted,
    }


def measure(name: str, prior: str, seeds: range) -> dict[str, Any]:
    runs = [run(DESIGNS[name], prior, seed) for seed in seeds]
    means = {key: np.mean([x[key] for x in runs]) for key in runs[0]}
    return {"design": name, "prior": prior} | means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--priors", nargs="+", default=["spike-and-slab", "regularized-horseshoe"])
    parser.add_argument("--designs", nargs="+", default=DESIGNS)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=20_000)
    arguments = parser.parse_args()
    quieten()
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    pairs = product(arguments.designs, arguments.priors)
    show("means over the runs, at fdr=0.1", (measure(*pair, seeds) for pair in pairs))


if __name__ == "__main__":
    main()
