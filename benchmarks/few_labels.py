"""Networks with about a hundred labels, on the kinds of task by which their defaults are chosen."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn import datasets

from benchmarks.scoring import Task, quieten, score_splits, show, summarize

TRAINING, HELD_OUT = 92, 400
METHODS = ("vadam", "vadam(steps=4000)", "vadam(members=5)", "auto")


def unequal_sizes(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    """From 1 to 1,000 instances, and more in negative bags."""
    return rng.lognormal(2.8 - 0.8 * y, 1.6).clip(1, 1000).astype(int)


def of_bags(instances: list[np.ndarray], y: np.ndarray) -> Task:
    bags = np.repeat(np.arange(len(y)), list(map(len, instances)))
    return Task(np.vstack(instances), y[bags], [np.flatnonzero(bags >= TRAINING)], "mil", bags=bags)


def shapes(rng: np.random.Generator, unequal: bool) -> Task:
    """120 inputs follow 15 factors, in which some instances of a positive bag are shifted."""
    loadings = rng.normal(size=(15, 120)) * (rng.random((15, 120)) < 0.3) / 2
    offsets = 0.7 * rng.normal(size=120)
    clusters = 0.6 * rng.normal(size=(8, 15))
    by_size = 0.3 * rng.normal(size=15)
    shifts = rng.normal(size=(2, 15))
    shifts *= 2.6 / np.linalg.norm(shifts, axis=1, keepdims=True)
    y = (rng.random(TRAINING + HELD_OUT) < 0.42).astype(int)
    sizes = unequal_sizes(rng, y) if unequal else 2 + rng.poisson(3, len(y))
    instances = []
    for label, size in zip(y, sizes, strict=True):
        centre = 0.6 * rng.normal(size=15) + by_size * (np.log(size) - 2.4)
        chosen = rng.choice(clusters, size, p=rng.dirichlet(np.full(8, 0.5)))
        factors = centre + chosen + 0.5 * rng.normal(size=(size, 15))
        factors[: 1 + rng.binomial(size - 1, 0.3)] += label * rng.choice(shifts, p=[0.6, 0.4])
        noise = rng.normal(size=(size, 120)) + rng.normal(size=120)
        instances.append(np.tanh(factors @ loadings + offsets) + 0.15 * noise)
    return of_bags(instances, y)


def bags_of_digits(rng: np.random.Generator) -> Task:
    """A bag holds noisy copies of a few images. It is positive if one shows a certain digit."""
    images, digits = datasets.load_digits(return_X_y=True)
    is_wanted = digits == rng.integers(10)
    for_training = rng.random(len(digits)) < 0.5
    y = (rng.random(TRAINING + HELD_OUT) < 0.42).astype(int)
    instances = []
    for number, (label, size) in enumerate(zip(y, unequal_sizes(rng, y), strict=True)):
        pool = for_training == (number < TRAINING)
        sources = rng.choice(np.flatnonzero(pool & ~is_wanted), 1 + rng.poisson(np.log1p(size)))
        if label:
            sources[0] = rng.choice(np.flatnonzero(pool & is_wanted))
        instances.append(images[np.resize(sources, size)] + 1.5 * rng.normal(size=(size, 64)))
    return of_bags(instances, y)


def table(load: Callable[..., tuple[np.ndarray, np.ndarray]], rng: np.random.Generator) -> Task:
    X, y = load(return_X_y=True)
    return Task(X, y, [rng.permutation(len(y))[TRAINING:]], likelihood="categorical")


TASKS: dict[str, Callable[[np.random.Generator], Task]] = {
    "small bags": partial(shapes, unequal=False),
    "unequal bags": partial(shapes, unequal=True),
    "bags of digits": bags_of_digits,
    "digits": partial(table, datasets.load_digits),
    "breast cancer": partial(table, datasets.load_breast_cancer),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--seed", type=int, default=1000, help="of the first data set")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    quieten()
    for name in arguments.only:
        seeds = range(arguments.seed, arguments.seed + arguments.runs)
        tasks = [TASKS[name](np.random.default_rng(seed)) for seed in seeds]
        rows = []
        for method in arguments.methods:
            choices = {"prior": "ard", "method": method}
            runs = pd.concat([score_splits(task, choices) for task in tasks])
            worst = {"worst loss": runs["loss"].max()}
            rows.append({"method": method} | summarize(runs) | worst)
        show(name, rows)


if __name__ == "__main__":
    main()
