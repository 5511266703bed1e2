"""Coverage of a null treatment effect, when 30% of its confounder is missing completely at random.

z ~ N(0, 1) and treat = (z + ε > 0), on 500 rows. The outcome is 2z + ε, or binary with log odds z.
"""

import argparse

import numpy as np
import pandas as pd

import shrinkzoo as sz
from benchmarks.scoring import quieten

ROWS = 500


def covers(seed: int, binary: bool) -> tuple[bool, float]:
    """Whether the 90% credible interval has zero in it, and the posterior mean."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=ROWS)
    treat = z + rng.normal(size=ROWS) > 0
    y = z + rng.logistic(size=ROWS) > 0 if binary else 2 * z + rng.normal(size=ROWS)
    X = pd.DataFrame({"treat": 1.0 * treat, "z": np.where(rng.random(ROWS) < 0.3, np.nan, z)})
    effect = sz.fit(X, y, unshrunk=["treat", "z"], seed=seed).summary().loc["treat"]
    return effect["lower"] < 0 < effect["upper"], effect["mean"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=12_000)
    parser.add_argument("--repeats", type=int, default=200)
    options = parser.parse_args()
    quieten()
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    for name, binary in {"continuous": False, "binary": True}.items():
        coverage, bias = np.mean([covers(seed, binary) for seed in seeds], axis=0)
        print(f"{name}: coverage {coverage:.1%}, mean estimate {bias:.3f}", flush=True)


if __name__ == "__main__":
    main()
