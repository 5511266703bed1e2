"""Pruned networks at their defaults on Iris, three sets of bags and four UCI regressions."""

import argparse
import json
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold

import shrinkzoo as sz
from benchmarks.scoring import CONTENDERS, Task, measure, quieten, show

BAGS, UCI = ("musk1", "musk2", "elephant"), ("concrete", "energy", "yacht", "wine-red")


def folds(y: np.ndarray, groups: np.ndarray, count: int) -> list[np.ndarray]:
    """Shuffled and stratified, with each group's rows in one fold."""
    ids, first = np.unique(groups, return_index=True)
    splits = StratifiedKFold(count, shuffle=True, random_state=0).split(ids, y[first])
    return [np.flatnonzero(np.isin(groups, ids[test])) for _, test in splits]


def load(name: str, data: Path) -> Task:
    files = {x: data / f"{x}.csv.gz" for x in BAGS[1:]} | {x: data / f"{x}.csv" for x in UCI}
    frame = sz.read_table(files.get(name, name))
    X, y = frame.drop(columns=["y", "bag"], errors="ignore").to_numpy(), frame["y"].to_numpy()
    if name in BAGS:
        bags = frame["bag"].to_numpy()
        return Task(X, y, folds(y, bags, 10), "mil", bags=bags)
    if name in UCI:
        splits = json.loads((data / f"{name}.splits.json").read_text())["test"]
        return Task(X, y, [np.array(rows) for rows in splits])
    return Task(X, y, folds(y, np.arange(len(y)), 5), "mlp(hidden=[8])")


def main() -> None:
    names = ["iris", *BAGS, *UCI]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds all but iris and musk1")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--fits", nargs="+", choices=CONTENDERS, default=list(CONTENDERS)[:3])
    arguments = parser.parse_args()
    quieten()
    for name in arguments.only:
        task = load(name, arguments.data)
        show(name, (measure(task, contender) for contender in arguments.fits))


if __name__ == "__main__":
    main()
