"""How often the checks for influential rows, missed modes and unresolved signal fire on clean data.

Every simulation follows its likelihood, with three effects among correlated predictors. A third
have log-normal predictors, whose long tails give rows of high leverage.
"""

import argparse
import warnings
from collections import Counter

import numpy as np
from scipy.special import expit

import shrinkzoo as sz
from benchmarks.scoring import quieten

DESIGNS = (  # likelihood, rows, predictors
    ("normal", 30, 5),
    ("normal", 200, 20),
    ("normal", 60, 240),
    ("bernoulli", 200, 10),
    ("poisson", 100, 5),
)
CHECKS = {
    "influential row": "this fit. Including",
    "missed mode": "A barely shrunk fit",
    "unresolved signal": "cannot tell that noise",
    "tail ESS": "tail effective sample size",
}


def alarms(seed: int) -> list[str]:
    rng = np.random.default_rng(seed)
    likelihood, rows, columns = DESIGNS[seed % len(DESIGNS)]
    X = 0.6 * rng.normal(size=(rows, 1)) + 0.8 * rng.normal(size=(rows, columns))
    if seed % 3 == 0:
        X = np.exp(X)
    signal = (X[:, :3] - X[:, :3].mean(0)) / X[:, :3].std(0) @ [1.5, -1.0, 0.8]
    y = {
        "normal": signal + rng.normal(size=rows),
        "bernoulli": rng.random(rows) < expit(signal),
        "poisson": rng.poisson(np.exp(1 + signal / 4)),
    }[likelihood]
    fit = sz.fit(X, y, likelihood=likelihood, seed=seed)
    said = " ".join([*fit.notices, *fit.diagnostics.problems])
    return [name for name, phrase in CHECKS.items() if phrase in said]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=12_000)
    parser.add_argument("--repeats", type=int, default=200)
    options = parser.parse_args()
    quieten()
    warnings.simplefilter("ignore", UserWarning)  # each is among the notices too
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    found = [alarms(seed) for seed in seeds]
    counts = Counter(name for names in found for name in names)
    print({name: counts[name] for name in CHECKS}, f"any: {sum(map(bool, found))} of {len(found)}")


if __name__ == "__main__":
    main()
