"""Effect curves: the mean prediction as one column changes."""

import textwrap
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkzoo.analysis.phrases import value_of
from shrinkzoo.analysis.plots.style import WIDTH, add_legend, palette, shorten
from shrinkzoo.analysis.predict.effects import curve
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.predict.scenarios import Scenarios
from shrinkzoo.analysis.result import FitResult

MOST_PANELS = 6
_MOST_LEVELS = 20  # in an overview
_RUG = 300
_FIGURES = ["value", "mean", "sd", "lower", "upper"]


class Panel(NamedTuple):
    column: str
    table: pd.DataFrame  # as `effects` gives it
    observed: pd.Series | None  # for a rug

    @classmethod
    def of(cls, scenarios: Scenarios, table: pd.DataFrame) -> "Panel":
        has_rug = scenarios.has_observed and not scenarios.category
        return cls(scenarios.column, table, scenarios.observed if has_rug else None)


def overview(result: FitResult, columns: list[str], prob: float) -> list[Panel]:
    """Quickly, from a sample of the rows and of the draws."""
    predictive = Predictive.of(result).thinned(Scenarios.DISPLAY_DRAWS).placed()
    panels = []
    for column in columns[:MOST_PANELS]:
        scenarios = Scenarios.of(result, column)
        values = scenarios.values()
        if scenarios.category:
            commonest = np.argsort(scenarios.category.shares)[::-1][:_MOST_LEVELS]
            values = [values[place] for place in sorted(commonest)]
        panels.append(
            Panel.of(scenarios, curve(scenarios.sampled(), predictive, values, None, prob))
        )
    return panels


def effects_figure(result: FitResult, panels: list[Panel]) -> Figure:
    """Posterior means with credible bands, on one scale."""
    setup = result.setup
    across = 2 if len(panels) == 4 else min(3, len(panels))
    down = -(-len(panels) // across)
    size = (0.6 * WIDTH, 3.2) if len(panels) == 1 else (WIDTH, 0.4 + 2.2 * down)
    figure, grid = plt.subplots(down, across, figsize=size, sharey=True, squeeze=False)
    colors = palette(list(_series(panels[0].table)))
    for axes, panel in zip(grid.flat, panels, strict=False):
        _draw(axes, panel, colors)
    for axes in grid.flat[len(panels) :]:
        axes.set_axis_off()
    name = setup.likelihood.regression_name(shorten(setup.outcome), setup.encoding)
    for axes in grid[:, 0]:
        axes.set_ylabel(textwrap.fill(shorten(name, 64), 32))
    ends = pd.concat([panel.table for panel in panels])[["lower", "upper"]]
    if setup.likelihood.censored and ends["upper"].max() > 20 * ends["lower"].min():
        grid[0, 0].set_yscale("log")
        grid[0, 0].yaxis.set_major_formatter("{x:g}")
        grid[0, 0].yaxis.set_minor_formatter("")
    add_legend(figure, colors)
    return figure


def _series(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rows of each subgroup and label, by their name in a legend."""
    keys = [name for name in table if name not in _FIGURES]
    if not keys:
        return {"": table}

    def name(levels: tuple[Any, ...]) -> str:
        pairs = zip(keys, map(value_of, levels), strict=True)
        return ", ".join(level if key == "label" else f"{key} = {level}" for key, level in pairs)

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
        labels = [shorten(f"{x:.3g}" if isinstance(x, float) else x, 14) for x in values]
        slant: Any = {"rotation": 45, "ha": "right"} if len("  ".join(labels)) > 28 else {}
        axes.set_xticks(range(len(labels)), labels, **slant)
        axes.set_xlim(-0.5, len(labels) - 0.5)
    elif panel.observed is not None:
        inside = panel.observed[panel.observed.between(values.min(), values.max())]
        rug = inside.sample(min(_RUG, len(inside)), random_state=0)
        along = axes.get_xaxis_transform()
        axes.plot(rug, np.full(len(rug), 0.015), "|", ms=5, color="0.3", alpha=0.4, transform=along)
        axes.locator_params(axis="x", nbins=5)
