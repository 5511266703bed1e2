"""Whether the samplers find a signal that lies in the difference of collinear predictors.

Each data set has a pair or a triple at a correlation between 0.999 and 0.999999, among other
predictors of which one has an effect. A fit is right if its coefficients for that set are within
four of least squares' standard errors of the truth.
"""

import argparse

import numpy as np
import pandas as pd

import shrinkzoo as sz
from benchmarks.scoring import quieten

SHAPES = (100, 10), (400, 10), (200, 25)


def simulate(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, y, and the true coefficients of the collinear predictors, which come first."""
    rng = np.random.default_rng(seed)
    rows, columns = SHAPES[seed % len(SHAPES)]
    contrast = np.array([1.0, -1.0] if seed % 2 else [1.0, -2.0, 1.0])
    apart = np.sqrt(10 ** rng.uniform(-6, -3))  # any two have a correlation of 1 − apart²
    X = rng.normal(size=(rows, columns))
    X[:, : len(contrast)] = rng.normal(size=(rows, 1)) + apart * X[:, : len(contrast)]
    truth = contrast / (apart * np.linalg.norm(contrast))
    signal = X[:, : len(contrast)] @ truth + 0.5 * X[:, -1]
    return X, signal + rng.uniform(0.2, 0.6) * rng.normal(size=rows), truth


def judge(seed: int, method: str) -> dict[str, object]:
    X, y, truth = simulate(seed)
    design = np.column_stack([X, np.ones(len(y))])
    noise = np.sqrt(np.linalg.lstsq(design, y)[1][0] / (len(y) - design.shape[1]))
    errors = noise * np.linalg.norm(np.linalg.pinv(design), axis=1)[: len(truth)]
    fit = sz.fit(X, y, method=method, seed=seed)
    misses = np.abs(fit.summary()["mean"].to_numpy()[: len(truth)] - truth) / errors
    right = bool(misses.max() < 4)
    trusted = fit.diagnostics.trusted
    return {
        "method": method,
        "right": right,
        "trusted": trusted,
        "wrong and trusted": trusted and not right,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=12_000)
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--method", action="append")
    options = parser.parse_args()
    quieten()
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    for method in options.method or ["auto", "nuts"]:
        print(pd.DataFrame([judge(seed, method) for seed in seeds]).groupby("method").sum())


if __name__ == "__main__":
    main()
