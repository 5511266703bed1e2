"""Curve fitting, and the order of a polynomial.

From Šmídl (2023), Bayesian Machine Learning for Shallow and Deep Models. The lecture's points are
not published. These are ten from a parabola, with its known noise of sd 1. The order r
counts the coefficients, so 2 is a straight line.
"""

from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import shrinkzoo as sz
from shrinkzoo.experiments.page import Section

CHOICES: dict[str, Any] = {
    "model": "linear(intercept=False)",  # the constant is a column, under the same prior
    "likelihood": "normal(noise=1)",
    "standardize": False,
}
LECTURE = {"1e-8": (44, 55, 0), "1e-6": (8, 92, 0), "1e-4": (1, 99, 0), "hyperprior": (44, 55, 0)}


def curve(x: np.ndarray) -> np.ndarray:
    return 1 + 0.5 * x + 0.22 * x**2


def powers(x: np.ndarray, order: int = 4) -> pd.DataFrame:
    return pd.DataFrame(np.vander(x, order, increasing=True)).add_prefix("power ")


def run() -> Iterator[Section]:
    x = np.arange(10.0)
    grid = np.linspace(-4, 14, 91)
    y = curve(x) + np.random.default_rng(0).normal(size=len(x))

    def draw(axes: Any, title: str, predicted: pd.DataFrame) -> str:
        axes.fill_between(grid, predicted["lower"], predicted["upper"], alpha=0.25, linewidth=0)
        axes.plot(grid, predicted["mean"], label="prediction")
        axes.plot(grid, curve(grid), "k:", label="truth")
        axes.plot(x, y, "o", color="C4", markersize=4, label="data")
        axes.set(title=title, xlabel="x", ylim=(-15, 65))
        return f"±{(predicted['upper'] - predicted['lower']).iloc[-1] / 2:.1f}"

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True)
    point, bayes = (
        sz.fit(powers(x), y, prior="flat", method=m, **CHOICES) for m in ("map", "exact")
    )
    narrow = draw(left, "plug-in", point.predict(powers(grid)))
    wide = draw(right, "Bayesian", bayes.predict(powers(grid)))
    left.legend()
    yield Section(
        "Plug-in against Bayesian prediction",
        "A cubic under a flat prior, with 90% intervals for a new y.",
        figure,
        paper="The plug-in prediction takes the estimate as certain, and so extrapolates "
        "overconfidently. The Bayesian variance is 1 + xᵀ(XᵀX)⁻¹x.",
        ours=f"The same. At x = 14 the plug-in interval is {narrow}, as it is everywhere, and the "
        f"Bayesian one {wide}.",
    )

    priors = {x: f"ridge(precision={x})" for x in ("1e-8", "1e-6", "1e-4", "1e-2", "1")}
    rows = {}
    comparisons = {}
    for name, prior in (priors | {"hyperprior": "ridge"}).items():
        fits = {f"r = {r}": sz.fit(powers(x, r), y, prior=prior, **CHOICES) for r in (2, 3, 4)}
        comparisons[name] = sz.compare(fits)
        rows[name] = comparisons[name].table["probability"].map("{:.0%}".format).to_dict()
        for r, share in zip((2, 3, 4), LECTURE.get(name, [None] * 3), strict=True):
            rows[name][f"lecture, r = {r}"] = "–" if share is None else f"{share}%"
    yield Section(
        "The probability of each order",
        "By the evidence, under θ ~ N(0, I/α) and with all three orders equally likely beforehand. "
        "The last row learns α under a Gamma(10⁻⁶, 10⁻⁶) prior.",
        table=pd.DataFrame(rows).T.rename_axis("precision α"),
        paper="A vaguer prior favours the lower order. With α learned under Jeffreys' prior, the "
        "orders 2 and 3 have 44% and 55%.",
        ours="The same trend: each factor of 100 off α costs an extra coefficient a factor of 10. "
        "The figures differ as the points do. The printed evidence also lacks its factor α^(r/2), "
        "without which there would be no such trend, and has the exponent's sign wrong. The "
        "hyperprior settles near the size of the coefficients, far from α = 10⁻⁸. Jeffreys' own "
        "prior would make every evidence infinite, so a vague Gamma stands in for it.",
    )

    figure, panels = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True)
    for axes, name in zip(panels, ("1e-4", "hyperprior"), strict=True):
        title = name if name == "hyperprior" else f"α = {name}"
        draw(axes, title, comparisons[name].average().predict(powers(grid)))
    yield Section(
        "Averaging over the orders",
        "Each order predicts in proportion to its probability, so that uncertainty about the "
        "order widens the prediction interval where the orders disagree.",
        figure,
    )

    rules = ("cross-validation", "evidence", "l-curve")
    chosen = {r: sz.fit(powers(x), y, prior=f"ridge(precision={r})", **CHOICES) for r in rules}
    chosen["hyperprior"] = sz.fit(powers(x), y, prior="ridge", **CHOICES)
    table = pd.DataFrame({rule: fit.summary()["mean"] for rule, fit in chosen.items()}).T
    table.insert(0, "prior", [fit.prior for fit in chosen.values()])
    yield Section(
        "Four ways to choose the precision",
        "The ways of Kulička (2022, section 1.7.1), and the cubic's coefficients under each. The "
        "true ones are 1, 0.5, 0.22 and 0. Columns of such different sizes give the L-curve "
        "several corners, and its sharpest shrinks too much.",
        table=table.rename_axis("way"),
    )
