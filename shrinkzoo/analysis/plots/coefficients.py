"""Plots of the coefficients. ArviZ is handed positions, and the users' names are set afterwards."""

from typing import Any

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.plots.style import WIDTH, add_legend, shorten
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection.predictors import PROB, effects, shrinkage
from shrinkzoo.analysis.summary import Estimands

_DRAWS = 4000


def as_tree(draws: np.ndarray) -> xr.DataTree:
    """Draws of shape (chain, draw, item)."""
    return az.from_dict({"posterior": {"value": draws}}, dims={"value": ["item"]})


def panels(count: int, height: float = 1.9) -> dict[str, Any]:
    """ArviZ's arguments for a grid with three panels to a row."""
    size = (WIDTH, 0.5 + height * -(-count // 3))
    return {"backend": "matplotlib", "col_wrap": 3, "figure_kwargs": {"figsize": size}}


def titled(plots: Any, titles: list[str]) -> Figure:
    figure = plots.viz["figure"].item()
    for axes, title in zip(figure.axes, titles, strict=False):
        axes.set_title(shorten(title))
    return figure


def _evenly(draws: np.ndarray) -> np.ndarray:
    return draws[np.linspace(0, len(draws) - 1, _DRAWS).astype(int)]


def forest(items: list[Assessment], columns: list[str], colors: dict[str, Any]) -> Figure:
    rows = [(name, label) for name in columns for label in _outputs(items)]
    trees = {
        str(index): as_tree(_effects(item.result, rows)[None]) for index, item in enumerate(items)
    }
    height = 1.2 + len(items) // 3 * 0.2 + len(rows) * (0.16 + 0.075 * len(items))
    plots = az.plot_forest(
        trees,
        combined=True,
        ci_kind="eti",
        ci_probs=(0.5, PROB),
        point_estimate="median",
        labels=["item"],
        backend="matplotlib",
        color=[colors[item.label] for item in items],
        aes={"color": ["model"]},
        visuals={"point_estimate": {"size": 10}, "trunk": {"width": 2.5}, "twig": {"width": 1}},
        figure_kwargs={"figsize": (WIDTH, height), "width_ratios": [1, 4]},
    )
    figure = plots.viz["figure"].item()
    names, intervals = figure.axes
    for text, (name, label) in zip(names.texts, rows, strict=True):
        text.set_text(
            shorten(name, 22) + (f" [{shorten(str(label), 12)}]" if label is not None else "")
        )
    names.set_axis_off()
    intervals.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    setups = [item.result.setup for item in items]
    units = {setup.likelihood.predictor_name(setup.encoding) for setup in setups}
    unit = shorten(units.pop(), 48) if len(units) == 1 else "each fit's own linear predictor"
    intervals.set_xlabel(f"change in {unit} for one sd of the predictor")
    add_legend(figure, {item.label: colors[item.label] for item in items})
    return figure


def _outputs(items: list[Assessment]) -> list[Any]:
    """The labels of a softmax's weight columns; None stands for a single output."""
    labels = (label for item in items for label in item.result.setup.output_labels)
    return list(dict.fromkeys(labels))[:10]


def _effects(result: FitResult, rows: list[tuple[str, Any]]) -> np.ndarray:
    """(draw, row), with NaN for a row that this fit does not have."""
    effect = _evenly(effects(result))
    names = result.setup.features.names
    outputs = result.setup.output_labels
    drawn = np.full((len(effect), len(rows)), np.nan)
    for index, (name, label) in enumerate(rows):
        if name in names and label in outputs:
            drawn[:, index] = effect[:, names.index(name), outputs.index(label)]
    return drawn


def marginals(group: list[Assessment], colors: dict[str, Any]) -> Figure:
    """The marginals where approximations are furthest from the reference, which comes first."""
    tables = [item.agreement.estimands for item in group if item.agreement]
    reference = Estimands.of(group[0].result)
    with np.errstate(divide="ignore"):
        errors = [t["mean_error"].fillna(0) + np.log(t["sd_ratio"].fillna(1)).abs() for t in tables]
    # On wide data the worst ratios belong to coefficients too small to care about.
    is_effect = pd.notna(reference.inputs)
    candidates = list(np.flatnonzero(~is_effect))
    if is_effect.any():
        size = np.array([group[0].selection.sizes[x] for x in reference.inputs if x is not None])
        candidates = [*np.flatnonzero(is_effect)[np.argsort(-size)[:12]], *candidates]
    shown = sorted(candidates, key=lambda index: -np.max(errors, axis=0)[index])[:6]
    draws = [_evenly(Estimands.of(item.result).pooled[:, shown]) for item in group]
    ends = np.quantile(draws, [0.005, 0.995], axis=1)
    plots = az.plot_dist(
        {str(index): as_tree(values[None]) for index, values in enumerate(draws)},
        kind="ecdf" if group[0].result.setup.prior.point_mass and is_effect.any() else "kde",
        color=[colors[item.label] for item in group],
        aes={"color": ["model"]},
        visuals=dict.fromkeys(
            ("credible_interval", "point_estimate", "point_estimate_text"), False
        ),
        **panels(len(shown)),
    )
    figure = titled(plots, [reference.names[index] for index in shown])
    for axes, low, high in zip(figure.axes, ends[0].min(0), ends[1].max(0), strict=False):
        axes.set_xlim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        axes.locator_params(axis="x", nbins=5)
    add_legend(figure, {item.label: colors[item.label] for item in group})
    return figure


def shrinkage_by_column(
    items: list[Assessment], columns: list[str], colors: dict[str, Any]
) -> Figure:
    """The named columns, and beside them all columns in order if there are more."""
    factors = [
        dict(zip(x.result.setup.features.names, shrinkage(x.result), strict=True)) for x in items
    ]
    more = any(len(factor) > len(columns) for factor in factors)
    size = (WIDTH, 1.5 + 0.26 * max(len(columns), 6))
    figure, (axes,) = plt.subplots(1, 1 + more, figsize=size, squeeze=False)
    offsets = np.linspace(-0.25, 0.25, len(items) + 2)[1:-1]
    for item, factor, offset in zip(items, factors, offsets, strict=True):
        shown = [factor.get(name, np.nan) for name in columns]
        axes[0].plot(shown, np.arange(len(columns)) + offset, "o", ms=4, color=colors[item.label])
        if more:
            ranks = np.arange(1, len(factor) + 1)
            axes[1].plot(ranks, sorted(factor.values()), color=colors[item.label])
    axes[0].set_yticks(range(len(columns)), [shorten(name) for name in columns])
    axes[0].set(xlim=(-0.03, 1.03), ylim=(len(columns) - 0.5, -0.5), xlabel="shrinkage")
    axes[0].grid(axis="y", color="0.92")
    if more:
        axes[1].set(xscale="log", xlabel="all predictors, least shrunk first", ylabel="shrinkage")
        axes[1].xaxis.set_major_formatter("{x:,.0f}")
        axes[1].xaxis.set_minor_formatter("")
    add_legend(figure, {item.label: colors[item.label] for item in items})
    return figure
