"""Every variational method on the tasks by which the default for networks is chosen.

These share no rows with the other benchmarks, so that no default is chosen on their test rows.
"""

import argparse
from collections.abc import Iterator

import numpy as np
from sklearn import datasets

from benchmarks.scoring import CONTENDERS, Task, measure, quieten, show


def tasks(seed: int = 0) -> Iterator[tuple[str, Task]]:
    rng = np.random.default_rng(seed)

    def held_out(rows: int, training: int) -> list[np.ndarray]:
        return [rng.permutation(rows)[training:] for _ in range(3)]

    X, y = datasets.make_friedman1(2700, noise=1, random_state=seed)
    yield "friedman1", Task(X, y, held_out(2700, 700))
    X, y = datasets.make_friedman2(2300, noise=10, random_state=seed)
    yield "friedman2", Task(X, y, held_out(2300, 300))
    X, y = datasets.load_digits(return_X_y=True)
    yield "digits", Task(X, y, held_out(len(y), 1200), likelihood="categorical")

    # Bags of five digits, of which every other one has a 3 or an 8 among them.
    wanted, bags = np.isin(y, [3, 8]), np.repeat(np.arange(500), 5)
    rows = rng.choice(np.flatnonzero(~wanted), len(bags))
    rows[::10] = rng.choice(np.flatnonzero(wanted), 250)
    tests = [np.flatnonzero(np.isin(bags, test)) for test in held_out(500, 100)]
    yield "bags of digits", Task(X[rows], 1 - bags % 2, tests, "mil", bags=bags)


def main() -> None:
    variational = ["VADAM-ARD", "vprop", "vogn", "von", "ivon", "svi"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", nargs="+", choices=CONTENDERS, default=variational)
    arguments = parser.parse_args()
    quieten()
    for name, task in tasks():
        show(name, (measure(task, contender) for contender in arguments.fits))


if __name__ == "__main__":
    main()
