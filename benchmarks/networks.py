"""Pruned networks at their defaults on Iris, three sets of bags and four UCI regressions."""

import argparse
import json
from pathlib import Path

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold

import shrinkzoo as sz
from benchmarks.scoring import CONTENDERS, Task, quieten, score_splits, show, summarize

BAGS, UCI = ("musk1", "musk2", "elephant"), ("concrete", "energy", "yacht", "wine-red")
FOLDS = 10  # of bags


def folds(
    y: np.ndarray, groups: np.ndarray, count: int, repeats: int = 1, seed: int = 0
) -> list[np.ndarray]:
    """Shuffled and stratified, with each group's rows in one fold."""
    ids, first = np.unique(groups, return_index=True)
    splitter = RepeatedStratifiedKFold(n_splits=count, n_repeats=repeats, random_state=seed)
    return [np.flatnonzero(np.isin(groups, ids[test])) for _, test in splitter.split(ids, y[first])]


def load(name: str, data: Path, repeats: int, seed: int) -> Task:
    files = {x: data / f"{x}.csv.gz" for x in BAGS[1:]} | {x: data / f"{x}.csv" for x in UCI}
    frame = sz.read_table(files.get(name, name))
    X, y = frame.drop(columns=["y", "bag"], errors="ignore").to_numpy(), frame["y"].to_numpy()
    if name in BAGS:
        bags = frame["bag"].to_numpy()
        return Task(X, y, folds(y, bags, FOLDS, repeats, seed), "mil", bags=bags)
    if name in UCI:
        splits = json.loads((data / f"{name}.splits.json").read_text())["test"]
        return Task(X, y, [np.array(rows) for rows in splits])
    return Task(X, y, folds(y, np.arange(len(y)), 5), "mlp(hidden=[8])")


def main() -> None:
    names = ["iris", *BAGS, *UCI]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds all but iris and musk1")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--fits", nargs="+", choices=CONTENDERS, default=["auto", "L1", "dense Adam"]
    )
    parser.add_argument("--repeats", type=int, default=3, help="of the bags' cross-validation")
    parser.add_argument("--seed", type=int, default=4101, help="of the bags' folds")
    arguments = parser.parse_args()
    quieten()
    for name in arguments.only:
        task = load(name, arguments.data, arguments.repeats, arguments.seed)
        for contender in arguments.fits:
            splits = score_splits(task, CONTENDERS[contender])
            show(name, [{"fit": contender} | summarize(splits)])
            if name in BAGS:
                show("by repeat", splits.groupby(splits.index // FOLDS).mean().to_dict("records"))


if __name__ == "__main__":
    main()
