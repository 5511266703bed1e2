"""Effect curves: the mean prediction as one column changes."""

import textwrap
from functools import partial
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkzoo.analysis.phrases import value_of
from shrinkzoo.analysis.plots.style import WIDTH, add_legend, legend_entries, palette, shorten
from shrinkzoo.analysis.plots.survival import outliving
from shrinkzoo.analysis.predict.effects import curve
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.predict.scenarios import Scenarios
from shrinkzoo.analysis.result import FitResult

MOST_PANELS = 6
_MOST_LEVELS = 20  # in an overview
_MOST_SERIES = 6
_RUG = 300
_FIGURES = ["value", "mean", "sd", "lower", "upper"]


class Panel(NamedTuple):
    column: str
    table: pd.DataFrame  # as `effects` gives it
    observed: pd.Series | None  # for a rug
    quantity: str

    @classmethod
    def of(cls, scenarios: Scenarios, table: pd.DataFrame) -> "Panel":
        setup = scenarios.setup
        has_rug = scenarios.has_observed and not scenarios.category
        quantity = setup.likelihood.regression_name(shorten(setup.outcome), setup.encoding)
        return cls(scenarios.column, table, scenarios.observed if has_rug else None, quantity)


def overview(result: FitResult, columns: dict[str, str | None], prob: float) -> list[Panel]:
    """Of these columns, each perhaps split by another. It takes a sample of rows and draws.

    A median time is often far beyond the follow-up, so survival is shown by its probability.
    """
    predictive = Predictive.of(result).thinned(Scenarios.DISPLAY_DRAWS).placed()
    time = None
    if result.setup.likelihood.censored:
        time = float(f"{np.median(result.rows.counted().response['y']):.2g}")
    panels = []
    for column, by in list(columns.items())[:MOST_PANELS]:
        scenarios = Scenarios.of(result, column)
        values = scenarios.values()
        if scenarios.category:
            commonest = np.argsort(scenarios.category.shares)[::-1][:_MOST_LEVELS]
            values = [values[place] for place in sorted(commonest)]
        few = scenarios.sampled()
        subgroups = few.subgroups(by, coarse=True)
        if len(subgroups.levels) * predictive.num_outputs > _MOST_SERIES:
            subgroups = few.subgroups()
        predict = partial(outliving, time) if time else None
        panel = Panel.of(scenarios, curve(few, predictive, values, subgroups, prob, predict))
        quantity = (
            f"probability of no event by {shorten(result.setup.outcome, 16)} = {value_of(time)}"
        )
        panels.append(panel._replace(quantity=quantity) if time else panel)
    return panels


def effects_figure(result: FitResult, panels: list[Panel]) -> Figure:
    """Posterior means with credible bands, on one scale."""
    across = 2 if len(panels) == 4 else min(3, len(panels))
    down = -(-len(panels) // across)
    size = (0.6 * WIDTH, 3.2) if len(panels) == 1 else (WIDTH, 0.4 + 2.2 * down)
    figure, grid = plt.subplots(down, across, figsize=size, sharey=True, squeeze=False)
    palettes = [palette(list(_series(panel.table))) for panel in panels]
    is_shared = all(colors == palettes[0] for colors in palettes)
    for axes, panel, colors in zip(grid.flat, panels, palettes, strict=False):
        _draw(axes, panel, colors)
        if len(colors) > 1 and not is_shared:
            axes.legend(*legend_entries(colors), fontsize=7, handlelength=1)
    if is_shared:
        add_legend(figure, palettes[0])
    for axes in grid.flat[len(panels) :]:
        axes.set_axis_off()
    for axes in grid[:, 0]:
        axes.set_ylabel(textwrap.fill(shorten(panels[0].quantity, 64), 28))
    ends = panels[0].table
    if result.setup.likelihood.censored and ends["upper"].max() > 20 * max(ends["lower"].min(), 1):
        grid[0, 0].set_yscale("log")
        grid[0, 0].yaxis.set_major_formatter("{x:g}")
        grid[0, 0].yaxis.set_minor_formatter("")
    return figure


def _series(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rows of each subgroup and label, by their name in a legend."""
    keys = [name for name in table if name not in _FIGURES]
    if not keys:
        return {"": table}

    def name(levels: tuple[Any, ...]) -> str:
        pairs = zip(keys, map(value_of, levels), strict=True)
        return ", ".join(level if key == "label" else f"{key}: {level}" for key, level in pairs)

    return {name(levels): rows for levels, rows in table.groupby(keys, sort=False)}


def _draw(axes: Axes, panel: Panel, colors: dict[str, Any]) -> None:
    series = _series(panel.table)
    values = next(iter(series.values()))["value"]
    is_curve = values.dtype.kind == "f" and len(values) > 2
    offsets = np.linspace(-0.3, 0.3, len(series) + 2)[1:-1]
    for (name, rows), offset in zip(series.items(), offsets, strict=True):
        if is_curve:
            rows = rows.sort_values("value")
            axes.plot(rows["value"], rows["mean"], color=colors[name])
            band = rows["value"], rows["lower"], rows["upper"]
            axes.fill_between(*band, color=colors[name], alpha=0.2, linewidth=0)
        else:
            places = np.arange(len(rows)) + offset
            axes.vlines(places, rows["lower"], rows["upper"], color=colors[name])
            axes.plot(places, rows["mean"], "o", ms=4, color=colors[name])
    axes.set_xlabel(shorten(panel.column))
    if not is_curve:
        labels = [shorten(value_of(x), 14) for x in values]
        slant: Any = {"rotation": 45, "ha": "right"} if len("  ".join(labels)) > 28 else {}
        axes.set_xticks(range(len(labels)), labels, **slant)
        axes.set_xlim(-0.5, len(labels) - 0.5)
    elif panel.observed is not None:
        inside = panel.observed[panel.observed.between(values.min(), values.max())]
        rug = inside.sample(min(_RUG, len(inside)), random_state=0)
        along = axes.get_xaxis_transform()
        axes.plot(rug, np.full(len(rug), 0.015), "|", ms=5, color="0.3", alpha=0.4, transform=along)
        axes.locator_params(axis="x", nbins=5)
