"""Seeded data, and the exact answers that fits are held to."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import multivariate_normal

from shrinkzoo.data.observations import Observations, response_of
from shrinkzoo.workflow import problem

# With these choices the posterior is the Gaussian of `conjugate_posterior`.
CONJUGATE = {
    "model": "linear(intercept=False)",
    "likelihood": "normal(noise=1)",
    "prior": "normal(scale=1)",
    "standardize": False,
}


def pose(X, y, bags=None, weights=None, offset=None, events=None, trials=None, **options):
    """The checked problem that `fit` would solve."""
    response = {"y": y} | response_of(events=events, trials=trials)
    return problem.pose(Observations(X, response, bags, weights, offset), **options)


def correlated(rows, columns, correlation, seed=0):
    rng = np.random.default_rng(seed)
    common, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, columns))
    X = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows)


def conjugate_posterior(X, y):
    """The exact means and sds, and the sds of the best mean-field approximation."""
    precision = X.T @ X + np.eye(X.shape[1])
    sds = np.sqrt(np.diag(np.linalg.inv(precision)))
    return np.linalg.solve(precision, X.T @ y), sds, np.diag(precision) ** -0.5


def sparse_regression(rows=120, seed=0):
    """Two of four columns matter, and each has its own units."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["dose", "age", "site", "hour"])
    y = 10 + 3 * X["dose"] - 2 * X["age"] + rng.normal(size=rows)
    return X * [1, 10, 100, 0.1] + [0, 50, 0, 1], y


def twin_columns(seed=0):
    """Eight columns, of which the first two are nearly equal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 8))
    X[:, 1] = X[:, 0] + 0.05 * rng.normal(size=60)
    return X, X @ [1.5, 0, 0.8, 0.3, 0, 0, -0.25, 0] + rng.normal(size=60)


def exact_inclusion(X, y, inclusion):
    """Sums over all models, for a N(0, 1) slab and unit noise."""
    models = np.array(list(product([0, 1], repeat=X.shape[1])))
    evidence = [multivariate_normal(cov=(X * on) @ X.T + np.eye(len(y))).logpdf(y) for on in models]
    return softmax(evidence + models.sum(1) * np.log(inclusion / (1 - inclusion))) @ models


def easy_problem(likelihood, rows=150, seed=0):
    """Of three columns, the first raises y (or its last label) and the others do nothing."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    if likelihood == "normal":
        return X, 1.5 * X[:, 0] + rng.normal(size=rows)
    slopes = {"bernoulli": [0, 1.5], "categorical": [-1.2, 0, 1.2]}[likelihood]
    utility = np.outer(X[:, 0], slopes) + rng.gumbel(size=(rows, len(slopes)))
    return X, np.array(["a", "b", "c"])[utility.argmax(1)]


def curved_problem(likelihood, rows=300, seed=0):
    """y depends on |x0|, which no linear model can see, and not on the other two columns."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)) * [2, 10, 0.1] + [5, 0, 1]).add_prefix("x")
    signal = abs(X["x0"] - 5) + 0.2 * rng.normal(size=rows)
    if likelihood == "normal":
        return X, 100 + 10 * signal
    edges = {"bernoulli": [1.35], "categorical": [0.85, 1.95]}[likelihood]
    return X, pd.Series(np.array(["a", "b", "c"])[np.digitize(signal, edges)])


def bag_problem(bags=80, seed=0, empty=0):
    """X, y and bags. A bag is "yes" if its first instance has a high x0, or if it is empty."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(bags), rng.integers(2, 7, bags))
    X = pd.DataFrame(rng.normal(size=(len(ids), 3))).add_prefix("x")
    X.loc[(ids % 2 == 1) & (np.diff(ids, prepend=-1) > 0), "x0"] += 6
    X, ids = X.reindex(range(len(ids) + empty)), np.append(ids, bags + np.arange(empty))
    labels = pd.Series(np.where((ids % 2 == 1) | (ids >= bags), "yes", "no"))
    return X, labels, pd.Series([f"b{bag}" for bag in ids], name="molecule")


def random_weights(model, layout, seed=0):
    rng = np.random.default_rng(seed)
    shapes = model.shrunk_shapes(layout) | model.wide_shapes(layout)
    return {name: rng.normal(size=shape) for name, shape in shapes.items()}


def genes(seed=0):
    """Of three nearly identical genes one has an effect, and so has age."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(120, 1)) + 0.08 * rng.normal(size=(120, 3)))
    X = X.set_axis(["g1", "g2", "g3"], axis=1).assign(age=rng.normal(50, 10, 120))
    return X, (0.7 * X["g2"] + 0.1 * X["age"] + rng.normal(size=120)).rename("level")
