"""Group-level terms: false findings in cluster trials, a long table, and speed beside NUTS."""

import argparse
import resource
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import shrinkzoo as sz
from benchmarks.peers import Chains, with_numpyro
from benchmarks.scoring import afresh, quieten, show
from benchmarks.simulations import EFFECTS, correlated_columns
from shrinkzoo.inference.engine.mixing import measure_mixing

CENTRES = 12
PEER_WARMUP = 500


def cluster_trial(seed: int, correlation: float) -> tuple[pd.DataFrame, np.ndarray]:
    """Half of the centres are treated, to no effect. Each has 15 to 35 patients."""
    rng = np.random.default_rng(seed)
    centre = rng.permutation(np.repeat(np.arange(CENTRES), rng.permutation([15, 25, 35] * 4)))
    age = rng.normal(size=len(centre))
    effects = rng.normal(0, np.sqrt(correlation / (1 - correlation)), CENTRES)
    frame = pd.DataFrame({"treated": centre % 2, "age": age, "centre": centre})
    return frame, 0.5 * age + effects[centre] + rng.normal(size=len(centre))


def trials(arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    for correlation in arguments.correlations:
        outcomes = []
        for seed in range(arguments.seed, arguments.seed + arguments.trials):
            fits = [
                sz.fit(
                    *cluster_trial(seed, correlation),
                    formula=formula,
                    unshrunk="treated",
                    seed=seed,
                    progress=False,
                )
                for formula in ("treated + age + (1 | centre)", "treated + age")
            ]
            ends = [fit.summary().loc["treated", ["lower", "upper"]] for fit in fits]
            outcomes.append([*(x.prod() > 0 for x in ends), fits[0].diagnostics.trusted])
        names = "excludes zero", "without the centres", "trusted"
        yield {"correlation": correlation} | dict(zip(names, np.mean(outcomes, 0), strict=True))


def mixed(
    rows: int, groups: int, columns: int, effects: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A fifth of the predictors are constant within groups. All is standardized."""
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.arange(rows) % groups)
    X = correlated_columns(rows, columns, 0.5, rng)
    X[:, : columns // 5] = X[group, : columns // 5]
    signal = X[:, rng.choice(columns, len(effects), replace=False)] @ effects
    y = signal + rng.normal(size=groups)[group] + rng.normal(size=rows)
    X -= X.mean(0)
    X /= X.std(0)
    return X, (y - y.mean()) / y.std(), group


def _fit(X: np.ndarray, y: np.ndarray, group: np.ndarray, **options: Any) -> tuple[Any, float]:
    quieten()
    fit = sz.fit  # imported before the clock starts
    frame = pd.DataFrame(X, copy=False).add_prefix("x").assign(group=group)
    started = time.perf_counter()
    fitted = fit(frame, y, formula=". + (1 | group)", progress=False, **options)
    return fitted, time.perf_counter() - started


def long_table(num_effects: int, seed: int) -> dict[str, Any]:
    fit, seconds = _fit(*mixed(100_000, 10_000, 100, np.resize(EFFECTS, num_effects), seed))
    return {
        "effects": num_effects,
        "seconds": seconds,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,  # Linux counts kB
        "trusted": fit.diagnostics.trusted,
    }


def long(arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    for num_effects in (8, 100):
        for seed in range(arguments.seed, arguments.seed + arguments.repeats):
            yield afresh(long_table, num_effects, seed)


def with_gibbs(X: np.ndarray, y: np.ndarray, group: np.ndarray) -> Chains:
    fit, seconds = _fit(X, y, group, prior="horseshoe")
    posterior = fit.to_arviz(pointwise=False).posterior
    draws = np.concatenate([posterior["weight"], posterior["group1_sd"]], axis=2)
    return Chains(draws, fit.diagnostics.divergences, seconds)


def speed(arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The worst ESS is over the coefficients and the groups' sd."""
    for seed in range(arguments.seed, arguments.seed + arguments.repeats):
        X, y, group = mixed(arguments.rows, 50, 200, EFFECTS, seed)
        ours = afresh(with_gibbs, X, y, group)
        rate = measure_mixing(ours.weights).ess.min() / ours.seconds
        row = {"seed": seed, "gibbs, s": ours.seconds, "gibbs, ESS/s": rate}
        for accept in (0.8, 0.95):
            nuts = afresh(with_numpyro, X, y, False, accept, PEER_WARMUP, arguments.seconds, group)
            row[f"÷ NUTS at {accept}"] = (
                rate * nuts.seconds / measure_mixing(nuts.weights).ess.min()
            )
            row[f"divergent at {accept}"] = nuts.divergences / nuts.weights[..., 0].size
        yield row


def main() -> None:
    parts = {"trials": trials, "long": long, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=2000, help="of the first data set")
    parser.add_argument("--repeats", type=int, default=5, help="for long and speed")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--correlations", type=float, nargs="+", default=[0.2], help="intraclass")
    parser.add_argument("--rows", type=int, default=500, help="for speed")
    parser.add_argument("--seconds", type=float, default=60, help="that NUTS may take")
    arguments = parser.parse_args()
    quieten()
    show(arguments.part, parts[arguments.part](arguments))


if __name__ == "__main__":
    main()
