"""Plots of what pruning leaves, and of what a network has learned."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from shrinkzoo.analysis.plots.style import WIDTH, add_legend, shorten
from shrinkzoo.analysis.pruning.frontier import Scores
from shrinkzoo.analysis.selection.predictors import Selection


def frontier(found: Scores, colors: dict[str, Any]) -> Figure:
    figure, axes = plt.subplots(figsize=(WIDTH, 3.2))
    table = found.table.sort_values("parameters", kind="stable")
    level = found.no_information
    # One wild loss would flatten the rest, so it is drawn as an arrow on the top edge.
    low = table["loss"].min()
    high = max(table["loss"].median(), np.nan_to_num(level, posinf=0))
    top = high + 0.6 * (high - low)
    for label, points in table.groupby("fit", sort=False):
        size = points["parameters"]
        loss = points["loss"].clip(upper=top)
        wild = points["loss"] > top
        axes.plot(size, loss, "o-", ms=4, linewidth=1, color=colors[label], markevery=list(~wild))
        axes.plot(size[wild], loss[wild], "^", color=colors[label])
    best = table[table["non_dominated"] & (table["loss"] <= top)]
    axes.plot(
        best["parameters"], best["loss"], "o", ms=10, mfc="none", mec="0.2", label="non-dominated"
    )
    axes.axhline(level, color="0.4", linestyle="--", linewidth=1, label="no information")
    axes.set_xscale("symlog", linthresh=1, linscale=0.2)
    axes.set(xlabel="parameters", ylabel="loss, in nats per row")
    axes.xaxis.set_major_locator(FixedLocator([0, *np.outer(10 ** np.arange(10), [1, 3]).flat]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlim(left=max(-0.5, 0.8 * table["parameters"].min() - 0.5))
    axes.legend()
    add_legend(figure, {label: colors[label] for label in found.table["fit"].unique()})
    return figure


def relevance(items: Mapping[str, Selection], columns: list[str], colors: dict[str, Any]) -> Figure:
    figure, axes = plt.subplots(figsize=(WIDTH, 0.9 + len(columns) * (0.14 + 0.06 * len(items))))
    height = 0.8 / len(items)
    for index, (label, selection) in enumerate(items.items()):
        sizes = [selection.sizes.get(name, np.nan) for name in columns]
        places = np.arange(len(columns)) - 0.4 + (index + 0.5) * height
        axes.barh(places, sizes, height, color=colors[label])
    axes.set_yticks(range(len(columns)), [shorten(name) for name in columns])
    axes.set_ylim(len(columns) - 0.5, -0.5)
    axes.set_xlabel("typical change in the prediction for one sd of the input")
    add_legend(figure, {label: colors[label] for label in items})
    return figure
