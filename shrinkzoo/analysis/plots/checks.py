"""Plots that check a fit: its chains, its optimizer and its predictions."""

from collections.abc import Mapping
from typing import Any

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.plots.coefficients import as_tree, panels, titled
from shrinkzoo.analysis.plots.style import WIDTH, add_legend, shorten
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.summary import Estimands, mixing
from shrinkzoo.models.rows import Rows


def traces(result: FitResult) -> Figure:
    """The three coefficients, or predictions of a network, that mixed worst."""
    chains = mixing(result)
    assert chains is not None
    estimands = Estimands.of(result)
    shown = np.argsort(np.nan_to_num(chains.ess[: len(estimands.names)], nan=np.inf))[:3]
    draws = estimands.draws[:, :, shown]
    tree = as_tree(draws)
    tree["sample_stats"] = az.dict_to_dataset({"diverging": result.statistics["diverging"]})
    plots = az.plot_trace(
        tree, visuals={"trace": {"width": 0.5, "alpha": 0.7}}, **panels(len(shown))
    )
    figure = titled(plots, [estimands.names[index] for index in shown])
    for axes in figure.axes:
        axes.set_xlabel("draw")
    for line in (line for axes in figure.axes for line in axes.lines):
        line.set_rasterized(True)
    return figure


def energy(result: FitResult) -> Figure:
    tree = az.from_dict({"sample_stats": {"energy": result.statistics["energy"]}})
    plots = az.plot_energy(tree, backend="matplotlib", figure_kwargs={"figsize": (WIDTH, 2.2)})
    return plots.viz["figure"].item()


def convergence(results: Mapping[str, FitResult], colors: dict[str, Any]) -> Figure:
    figure, axes = plt.subplots(figsize=(WIDTH, 2.6))
    for label, result in results.items():
        steps, loss = np.array(result.run.loss).T
        axes.plot(steps, loss - loss[-1], color=colors[label], linewidth=1.2)
    axes.set(xscale="log", xlabel="step", ylabel="loss above its last value")
    axes.set_yscale("symlog", linthresh=10)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter("")
    add_legend(figure, {label: colors[label] for label in results})
    return figure


def calibration(
    items: list[Assessment], rows: Mapping[FitResult, Rows], colors: dict[str, Any]
) -> Figure:
    """Stated against observed frequencies: of classes, or of y falling in central intervals."""
    figure, axes = plt.subplots(figsize=(0.75 * WIDTH, 3.2))
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
    for item in items:
        predictive = Predictive.of(item.result)
        curve = predictive.likelihood.calibration(predictive.over, rows[item.result])
        axes.plot(curve.stated, curve.observed, "o-", ms=4, color=colors[item.label])
        axes.set(xlabel=curve.axis_labels[0], ylabel=curve.axis_labels[1])
    axes.set_aspect(0.6)
    add_legend(figure, {item.label: colors[item.label] for item in items})
    return figure


def ranking(items: list[Assessment]) -> Figure:
    standings = sorted((item.standing, item.label) for item in items if item.standing)
    table = pd.DataFrame(
        [(standing.elpd_diff, standing.elpd_diff_se) for standing, _ in standings],
        index=[shorten(label, 44) for _, label in standings],
        columns=["elpd_diff", "dse"],
    )
    figure = (
        az.plot_compare(table, backend="matplotlib", visuals={"title": False}).viz["figure"].item()
    )
    figure.set_size_inches(WIDTH, 1.0 + 0.3 * len(table))
    figure.axes[0].set(
        xlabel="elpd below the best fit, ± its standard error", ylim=(0.5, len(table) + 0.5)
    )
    return figure
