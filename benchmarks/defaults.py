"""sz.fit(X, y) with nothing else: its predictions beside scikit-learn's."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from sklearn import linear_model
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shrinkzoo as sz
from benchmarks.scoring import quieten, show
from benchmarks.simulations import sparse_regression, table

type Task = tuple[str, np.ndarray, np.ndarray, list[tuple[np.ndarray, np.ndarray]]]


def tasks(data: Path) -> Iterator[Task]:
    for name, splitter in (("diabetes", KFold), ("ovarian", StratifiedKFold)):
        X, y = table(name, data)
        yield name, X, y, list(splitter(5, shuffle=True, random_state=0).split(X, y))
    many = np.random.default_rng(0).normal(size=30) * 0.3
    for name, rows, options in (
        ("100 x 300, 8 effects, correlation 0.9", 100, {"columns": 300}),
        ("100 x 300, 8 effects, independent", 100, {"columns": 300, "correlation": 0.0}),
        ("200 x 100, 30 effects", 200, {"columns": 100, "correlation": 0.5, "effects": many}),
    ):
        parts = [sparse_regression(rows + 500, **options, seed=seed) for seed in (1, 2, 3)]
        X, y = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        yield name, X, y, [tuple(np.split(x, [rows])) for x in np.arange(len(y)).reshape(3, -1)]


def peers(labelled: bool) -> dict[str, Any]:
    if not labelled:
        return {
            "L1": linear_model.LassoCV(),
            "ridge": linear_model.RidgeCV(np.geomspace(1e-3, 1e5, 50)),
            "ARDRegression": linear_model.ARDRegression(),
        }
    options = {"Cs": 20, "scoring": "neg_log_loss", "solver": "liblinear", "random_state": 0}
    logistic = linear_model.LogisticRegressionCV
    return {"L1": logistic(l1_ratios=[1], **options), "ridge": logistic(l1_ratios=[0], **options)}


def losses(predicted: Any, y: np.ndarray) -> np.ndarray:
    """Squared errors, or for probabilities the log loss."""
    predicted = np.asarray(predicted)
    return (predicted - y) ** 2 if predicted.ndim == 1 else -np.log(predicted[np.arange(len(y)), y])


def predictions(task: Task, priors: list[str]) -> Iterator[dict[str, Any]]:
    (_, X, y, splits), labelled = task, len(set(task[2])) == 2
    observed, theirs = np.concatenate([y[test] for _, test in splits]), {}
    for name, peer in peers(labelled).items():
        pipeline = make_pipeline(StandardScaler(), peer)
        predict = pipeline.predict_proba if labelled else pipeline.predict
        with warnings.catch_warnings(action="ignore"):
            parts = [(pipeline.fit(X[a], y[a]), predict(X[b]))[1] for a, b in splits]
        theirs[name] = losses(np.concatenate(parts), observed)
        yield {"fit": name, "loss": theirs[name].mean()}
    best = min(theirs.values(), key=np.mean)
    for prior in priors:
        fits = [sz.fit(X[a], y[a], prior=None if prior == "default" else prior) for a, _ in splits]
        for name, chosen in {prior: fits, "  pruned": [fit.prune() for fit in fits]}.items():
            found = np.concatenate(
                [fit.predict(X[b]) for fit, (_, b) in zip(chosen, splits, strict=True)]
            )
            ours = losses(found if labelled else found[:, 0], observed)
            covered = (
                np.nan
                if labelled
                else np.mean((found[:, 2] <= observed) & (observed <= found[:, 3]))
            )
            yield {
                "fit": name,
                "loss": ours.mean(),
                "over the best peer's": ours.mean() / best.mean(),
                "paired se": (ours - best).std() / len(ours) ** 0.5 / best.mean(),
                "coverage": covered,
                "parameters": np.mean([fit.num_parameters for fit in chosen]),
                "trusted": np.mean([fit.diagnostics.trusted for fit in chosen]),
                "seconds": np.median([fit.diagnostics.seconds for fit in chosen]),
            }
        jax.clear_caches()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds ovarian.csv.gz")
    parser.add_argument("--priors", nargs="+", default=["default"])
    parser.add_argument("--skip", nargs="+", default=[], help="tasks, by name")
    arguments = parser.parse_args()
    quieten()
    for task in tasks(arguments.data):
        if task[0] not in arguments.skip:
            show(task[0], predictions(task, arguments.priors))


if __name__ == "__main__":
    main()
