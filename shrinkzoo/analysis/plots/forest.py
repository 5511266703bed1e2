"""The forest plot: coefficients with their credible intervals, in one fit or several."""

import textwrap
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from shrinkzoo.analysis.plots.style import WIDTH, add_legend, shorten
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection.sizes import LinearSizes
from shrinkzoo.data.design.factors import CATEGORICAL

MOST_ROWS = 18
_MOST_CLASSES = 10


def forest(
    results: Mapping[str, FitResult], names: list[str], colors: Mapping[str, Any], prob: float
) -> Figure:
    """Medians with 50% and wider intervals, for one sd of each of these encoded predictors."""
    setups = [result.setup for result in results.values()]
    labels = list(dict.fromkeys(x for setup in setups for x in setup.output_labels))
    rows = [(name, label) for name in names for label in labels[:_MOST_CLASSES]]
    ratios = {setup.likelihood.ratio for setup in setups}
    units = {setup.likelihood.predictor_name(setup.encoding) for setup in setups}
    ratio = ratios.pop() if len(ratios) == len(units) == len(labels) == 1 else None

    height = 0.9 + 0.2 * (len(results) // 2) + len(rows) * (0.15 + 0.065 * len(results))
    figure, axes = plt.subplots(figsize=(WIDTH if len(results) > 1 else 0.75 * WIDTH, height))
    offsets = np.linspace(-0.45, 0.45, len(results) + 2)[1:-1]
    levels = [(1 - prob) / 2, 0.25, 0.5, 0.75, (1 + prob) / 2]
    for (label, result), offset in zip(results.items(), offsets, strict=True):
        ends = _quantiles(result, rows, levels)
        lower, low, median, high, upper = np.exp(ends.clip(-300, 300)) if ratio else ends
        places = np.arange(len(rows)) + offset
        axes.hlines(places, lower, upper, color=colors[label], linewidth=1)
        axes.hlines(places, low, high, color=colors[label], linewidth=2.5)
        axes.plot(median, places, "o", ms=4, mfc="white", color=colors[label])

    lines = {smooth.of for setup in setups for smooth in setup.features.smooths}
    axes.set_yticks(range(len(rows)), [_row_label(*row, row[0] in lines) for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.axvline(1 if ratio else 0, color="0.6", linewidth=0.8, zorder=0)
    if ratio:
        _as_ratio_axis(axes)
    unit = (
        shorten(setups[0].predictor_name, 48)
        if len(units) == 1
        else "each fit's own linear predictor"
    )
    first = next(iter(results.values()))
    shown = [place for place, name in enumerate(setups[0].features.names) if name in names]
    levelled = ", or between two levels" if any(_two_level_step(first, x) for x in shown) else ""
    label = f"{ratio or f'change in {unit}'} for one sd of the predictor{levelled}"
    axes.set_xlabel(textwrap.fill(label, 70))
    add_legend(figure, {label: colors[label] for label in results})
    return figure


def _quantiles(result: FitResult, rows: list[tuple[str, Any]], levels: list[float]) -> np.ndarray:
    """As (levels, rows), with NaN for a row that this fit does not have."""
    sizes = LinearSizes(result)
    places = {name: place for place, name in enumerate(result.setup.features.names)}
    outputs = result.setup.output_labels
    own = [index for index, (name, x) in enumerate(rows) if name in places and x in outputs]
    quantiles = np.full((len(levels), len(rows)), np.nan)
    if own:
        inputs = [places[rows[index][0]] for index in own]
        classes = [outputs.index(rows[index][1]) for index in own]
        draws = sizes.coefficients(inputs)[:, range(len(own)), classes]
        steps = [_two_level_step(result, x) or np.sqrt(sizes.variances[x]) for x in inputs]
        quantiles[:, own] = np.quantile(draws * steps, levels, axis=0)
    return quantiles


def _two_level_step(result: FitResult, place: int) -> float | None:
    """Between the encoded values of an indicator, or of any predictor with just two."""
    features = result.setup.features
    roles = set(features.recipe.terms[features.terms[place]].values())
    if roles <= set(CATEGORICAL):
        return 1 / features.scale[place]
    counted = result.rows.weights > 0
    values = np.unique(result.rows.inputs.columns([place])[counted])
    return float(np.ptp(values)) if len(values) == 2 else None


def _row_label(name: str, label: Any, is_line: bool) -> str:
    text = shorten(name, 28) + " (its line)" * is_line
    return text if label is None else f"{text} [{shorten(str(label), 12)}]"


def _as_ratio_axis(axes: Any) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    if high / low < 300:
        steps = (1, 2, 5) if high / low > 8 else (1, 1.2, 1.5, 2, 3, 4, 5, 6, 7, 8, 9)
        ticks = [x for x in np.outer(10.0 ** np.arange(-3, 4), steps).flat if low <= x <= high]
        is_enough = len(ticks) >= 3
        axes.set_xticks(ticks if is_enough else MaxNLocator(5).tick_values(low, high)[1:-1])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
