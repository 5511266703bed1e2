"""Which inputs a sparse network selects, against permutation importance and L1 penalties."""

import argparse
import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LassoCV
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

import shrinkzoo as sz
from benchmarks.scoring import CONTENDERS, quieten, show


class Simulation(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    num_true: int  # the first so many inputs have an effect
    bags: np.ndarray | None = None

    def by_row(self) -> tuple[np.ndarray, np.ndarray]:
        """For a peer that takes no bags: the mean of each input, and then its largest value."""
        if self.bags is None:
            return self.X, self.y
        groups = pd.DataFrame(self.X).groupby(self.bags)
        y = pd.Series(self.y).groupby(self.bags).first().to_numpy()
        return np.hstack([groups.mean(), groups.max()]), y

    def by_input(self, selected: np.ndarray) -> np.ndarray:
        return selected.reshape(-1, self.X.shape[1]).any(0)


def friedman(seed: int) -> Simulation:
    return Simulation(*datasets.make_friedman1(1000, 100, noise=1, random_state=seed), 5)


def unequal(seed: int) -> Simulation:
    """Effects of very different sizes, among inputs whose neighbours have a correlation of 0.5."""
    rng = np.random.default_rng(seed)
    correlations = 0.5 ** np.abs(np.subtract.outer(range(50), range(50)))
    X = rng.multivariate_normal(np.zeros(50), correlations, 1000)[:, rng.permutation(50)]
    signal = 8 * np.tanh(X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) + 0.3 * X[:, 4]
    return Simulation(X, signal + rng.normal(size=1000), 5)


def proxies(seed: int) -> Simulation:
    """Seven inputs with no effect are sums of the three true ones, with a little noise."""
    rng = np.random.default_rng(seed)
    true = rng.normal(size=(300, 3))
    X = np.hstack([true, true @ rng.normal(size=(3, 7)) + 0.3 * rng.normal(size=(300, 7))])
    signal = 2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    return Simulation(X, signal + 0.3 * rng.normal(size=300), 3)


def classes(seed: int) -> Simulation:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 30))
    log_odds = 2 * X[:, 0] * X[:, 1] + X[:, 2] + 2 * np.abs(X[:, 3]) - 1.6
    return Simulation(X, (log_odds + rng.logistic(size=1000) > 0).astype(int), 4)


def bags(seed: int, count: int = 300) -> Simulation:
    """Half of the bags hold some instances that are shifted in three of 30 inputs."""
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(1.5, 1, count).astype(int).clip(1, 200)
    ids = np.repeat(np.arange(count), sizes)
    y = ids % 2
    is_first = np.diff(ids, prepend=-1) > 0
    X = rng.normal(size=(len(ids), 30))
    X[(y == 1) & (is_first | (rng.random(len(ids)) < 0.1)), :3] += [2, -2, 2]
    return Simulation(X, y, 3, ids)


def few_bags(seed: int) -> Simulation:
    return bags(seed, 100)


def noise(seed: int) -> Simulation:
    rng = np.random.default_rng(seed)
    return Simulation(rng.normal(size=(500, 50)), rng.normal(size=500), 0)


SIMULATIONS = {
    make.__name__: make for make in (friedman, unequal, proxies, classes, bags, few_bags, noise)
}


def fit(data: Simulation, seed: int, **choices: str) -> sz.Fit:
    model = "mlp" if data.bags is None else "mil"
    return sz.fit(data.X, data.y, bags=data.bags, model=model, seed=seed, progress=False, **choices)


def by_selection(prior: str, method: str) -> Callable[[Simulation, int], np.ndarray]:
    def select(data: Simulation, seed: int) -> np.ndarray:
        network = fit(data, seed, prior=prior, method=method)
        with warnings.catch_warnings(action="ignore"):  # that a network is not trusted
            return network.selection()["selected"].to_numpy()

    return select


def by_l1_network(data: Simulation, seed: int) -> np.ndarray:
    return fit(data, seed, **CONTENDERS["L1"]).prune().summary()["relevance"].to_numpy() > 0


def by_lasso(data: Simulation, seed: int) -> np.ndarray:
    X, y = data.by_row()
    return data.by_input(LassoCV(random_state=seed).fit(scale(X), y).coef_ != 0)


def by_permutation(data: Simulation, seed: int) -> np.ndarray:
    """Of a random forest on a held-out quarter, where the mean loss rises by over two sds."""
    X, X_test, y, y_test = train_test_split(*data.by_row(), random_state=seed)
    forest = RandomForestRegressor(max_features=1 / 3, random_state=seed).fit(X, y)
    found = permutation_importance(forest, X_test, y_test, n_repeats=10, random_state=seed)
    return data.by_input(found.importances_mean > 2 * found.importances_std)


SELECTORS = {
    "5 members": by_selection("ard(per=unit)", "vadam(members=5)"),
    "1 member": by_selection("ard(per=unit)", "vadam"),
    "per weight": by_selection("ard", "vadam"),
    "permutation": by_permutation,
    "L1 network": by_l1_network,
    "lasso": by_lasso,
}


def measure(name: str, selectors: list[str], seeds: range) -> pd.DataFrame:
    """`overlap` is the Jaccard index with the inputs that the first selector finds."""
    rows = []
    for seed in seeds:
        data = SIMULATIONS[name](seed)
        found = {selector: SELECTORS[selector](data, seed) for selector in selectors}
        first = found[selectors[0]]
        for selector, selected in found.items():
            true, false = np.split(selected, [data.num_true])
            either = np.sum(first | selected)
            rows.append(
                {
                    "selector": selector,
                    "all found": true.all(),
                    "true": true.sum(),
                    "false": false.sum(),
                    "overlap": np.sum(first & selected) / either if either else 1.0,
                }
            )
        if data.bags is not None:  # each has its own shapes, and compiled code holds memory maps
            jax.clear_caches()
    by_selector = pd.DataFrame(rows).groupby("selector", sort=False)
    return by_selector.mean().assign(most_false=by_selector["false"].max()).reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SIMULATIONS, default=list(SIMULATIONS))
    parser.add_argument("--selectors", nargs="+", choices=SELECTORS, default=list(SELECTORS))
    parser.add_argument("--seed", type=int, default=2000, help="of the first data set")
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    quieten()
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    for name in arguments.only:
        show(name, measure(name, arguments.selectors, seeds).to_dict("records"))


if __name__ == "__main__":
    main()
