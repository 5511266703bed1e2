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
from shrinkzoo.analysis.selection.predictors import shrinkage
from shrinkzoo.analysis.summary import Estimands
from shrinkzoo.errors import InputError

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


def judged_groups(items: list[Assessment]) -> list[list[Assessment]]:
    """Each reference posterior that judges any fits, followed by those."""
    groups = [
        [item, *(x for x in items if x.agreement and x.reference == item.label)] for item in items
    ]
    return [group for group in groups if len(group) > 1]


def with_same_estimands(items: list[Assessment]) -> list[Assessment]:
    """As the first posterior among them, which then leads."""
    posteriors = [item for item in items if not item.result.run.point]
    if not posteriors:
        raise InputError("A point estimate has no marginal distributions.")
    posteriors.sort(key=lambda item: item.verdict != "reference")
    names = [Estimands.of(item.result).names for item in posteriors]
    return [item for item, own in zip(posteriors, names, strict=True) if own == names[0]]


def marginals(group: list[Assessment], colors: dict[str, Any]) -> Figure:
    """Among the largest effects, the marginals in which the others differ most from the first."""
    reference = Estimands.of(group[0].result)
    # On wide data the worst ratios belong to coefficients too small to care about.
    is_effect = pd.notna(reference.inputs)
    size = np.array([group[0].selection.sizes[x] for x in reference.inputs if x is not None])
    largest = np.flatnonzero(is_effect)[np.argsort(-size)[:12]]
    candidates = np.append(largest, np.flatnonzero(~is_effect))
    each = np.array([_evenly(Estimands.of(item.result).pooled[:, candidates]) for item in group])
    means = each.mean(1)
    sds = each.std(1)
    errors = np.abs(means - means[0]) / sds[0] + np.abs(np.log(sds / sds[0]))
    worst = np.argsort(-np.nan_to_num(errors).max(0), kind="stable")[:6]
    shown = candidates[worst]
    draws = each[:, :, worst]
    has_atoms = any(x.result.setup.prior.point_mass or x.result.provenance.pruning for x in group)
    has_atoms &= bool(is_effect.any())
    ends = np.quantile(draws, [0.005, 0.995], axis=1)
    plots = az.plot_dist(
        {str(index): as_tree(values[None]) for index, values in enumerate(draws)},
        kind="ecdf" if has_atoms else "kde",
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
    figure.supxlabel("value, in the data's units", size="medium")
    figure.supylabel("cumulative probability" if has_atoms else "posterior density", size="medium")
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
    size = (WIDTH, 1.0 + 0.2 * max(len(columns), 6))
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
