"""The evidence behind the checks of a model against its data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from scipy.stats import binom

from shrinkzoo.analysis.checking.calibration import class_probabilities, reliability
from shrinkzoo.analysis.checking.checks import findings, typical_residuals
from shrinkzoo.analysis.checking.hazards import schoenfeld
from shrinkzoo.analysis.checking.residuals import Residuals
from shrinkzoo.analysis.plots.style import WIDTH, shorten
from shrinkzoo.analysis.plots.survival import draw_survival
from shrinkzoo.analysis.result import FitResult

_Z = 1.645  # of a 90% band
_BINS = 25  # of the outcome
_CDF_CELLS = 600_000  # rows × draws × bins
_FEWEST_DRAWS = 4
_POINTS = 1000
_OBSERVED = "0.75"
_FITTED = "C0"
_TREND = "C4"
_REFERENCE: dict[str, Any] = {"color": "0.4", "linestyle": "--", "linewidth": 0.8}


def check_figure(result: FitResult) -> Figure:
    """The predictive distribution, its calibration, and the residuals where they look worst."""
    residuals = typical_residuals(result)
    likelihood = residuals.likelihood
    found = findings(result)
    faults = (found.get(name) for name in ("curvature", "calibration"))
    place = next((x.input for x in faults if x and x.input is not None), None)
    hazards = found.get("proportional hazards")

    panels: list[Callable[[Axes, Residuals], None]] = []
    if likelihood.classifies:
        panels = [_class_shares, _reliability]
    elif residuals.rank_bounds is not None:
        panels = [_survival if likelihood.censored else _outcome_shares, _ranks]
    if hazards and hazards.input is not None and (place is None or not hazards.passed):
        panels.append(partial(_against_time, place=hazards.input))
    else:
        panels.append(partial(_against_predictor, place=place))

    size = WIDTH * len(panels) / 3, 2.8
    figure, grid = plt.subplots(1, len(panels), figsize=size, squeeze=False)
    for axes, panel in zip(grid[0], panels, strict=True):
        panel(axes, residuals)
    return figure


# The predictive distribution.


def _survival(axes: Axes, residuals: Residuals) -> None:
    handles = draw_survival(axes, residuals.result)
    axes.legend(handles=handles, fontsize=7, labelspacing=0.2, handlelength=1)
    axes.set_title("Kaplan-Meier; fit dashed")


def _outcome_shares(axes: Axes, residuals: Residuals) -> None:
    sample = residuals.sample
    y = residuals.mixture.response["y"]
    edges = _edges(y, residuals.likelihood.whole_numbers)
    mixture = residuals.mixture.thinned(max(_FEWEST_DRAWS, _CDF_CELLS // (len(y) * len(edges))))
    # An edge lies halfway between two whole numbers.
    limits = np.floor(edges) if residuals.likelihood.whole_numbers else edges
    below = [
        residuals.likelihood.cdf(np.full((1, 1), limit), mixture.predictor, mixture.by_draw)
        for limit in limits
    ]
    chances = np.diff(np.stack(below, axis=-1))
    expected, margin = _expected_shares(chances, residuals)
    observed = np.histogram(y, edges, weights=sample.shares)[0]

    middles = (edges[1:] + edges[:-1]) / 2
    bars = axes.bar(middles, observed, 0.92 * np.diff(edges), color=_OBSERVED)
    (line,) = axes.plot(middles, expected, color=_FITTED, linewidth=1.3, marker="o", markersize=2)
    low = np.maximum(expected - margin, 0)
    band = axes.fill_between(middles, low, expected + margin, color=_FITTED, alpha=0.25, lw=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=residuals.likelihood.whole_numbers))
    _label_shares(axes, residuals, [bars, (band, line)])


def _class_shares(axes: Axes, residuals: Residuals) -> None:
    chances = class_probabilities(residuals)
    places = np.arange(chances.shape[-1])
    expected, margin = _expected_shares(chances, residuals)
    observed = np.bincount(residuals.mixture.response["y"], residuals.sample.shares, len(places))
    bars = axes.bar(places, observed, 0.7, color=_OBSERVED)
    points = axes.errorbar(places, expected, margin, fmt="o", markersize=3, color=_FITTED)
    labels = [shorten(str(x), 14) for x in residuals.result.setup.encoding.labels or places]
    step = 1 + len(places) // 15
    is_crowded = sum(map(len, labels[::step])) > 30
    axes.set_xticks(places[::step], labels[::step], rotation=45 * is_crowded)
    _label_shares(axes, residuals, [bars, points])


def _expected_shares(chances: np.ndarray, residuals: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """From chances as (draws, rows, bins): each bin's share in replicated data, and its margin."""
    shares = residuals.sample.shares
    by_draw = shares @ chances
    noise = np.mean(shares @ (chances * (1 - chances)), axis=0) / residuals.sample.size
    return by_draw.mean(0), _Z * np.sqrt(by_draw.var(0) + np.maximum(noise, 0))


def _label_shares(axes: Axes, residuals: Residuals, handles: list[Any]) -> None:
    axes.legend(handles, ["observed", "predicted, 90%"], fontsize=7, labelspacing=0.2)
    axes.set(
        title="Predictive distribution",
        xlabel=shorten(residuals.result.setup.origin.outcome or "outcome"),
        ylabel="share of rows",
        ylim=(0, 1.18 * axes.get_ylim()[1]),
    )


def _edges(y: np.ndarray, whole_numbers: bool) -> np.ndarray:
    """Far-out values are left out, as they would squeeze the rest into a corner."""
    low, high = np.quantile(y, [0.02, 0.98], method="nearest")
    reach = (high - low) / 4
    low = max(y.min(), low - reach)
    high = min(y.max(), high + reach)
    count = int(np.clip(1.5 * np.sqrt(len(y)), 5, _BINS))
    if whole_numbers:
        width = np.ceil((high - low + 1) / _BINS)
        return np.arange(np.floor(low), high + 1 + width, width) - 0.5
    return np.linspace(low, high, count + 1) if high > low else low + np.linspace(-1, 1, 6)


# Calibration.


def _ranks(axes: Axes, residuals: Residuals) -> None:
    sample = residuals.sample
    size = max(1, round(sample.size))
    count = int(np.clip(np.sqrt(size), 4, 20))
    weights = np.broadcast_to(sample.shares, residuals.ranks.shape)
    heights, edges = np.histogram(residuals.ranks, count, (0, 1), weights=weights, density=True)
    axes.bar(edges[:-1] + 0.5 / count, heights, 0.92 / count, color=_OBSERVED)
    low, high = binom.interval(0.9, size, 1 / count)
    axes.axhspan(low * count / size, high * count / size, color=_FITTED, alpha=0.2, linewidth=0)
    axes.axhline(1, color=_FITTED, linewidth=1.3)
    axes.set(
        title="Calibration, 90% band",
        xlabel="probability integral transform",
        ylabel="density",
        xlim=(0, 1),
    )


def _reliability(axes: Axes, residuals: Residuals) -> None:
    stated, observed, counts = reliability(residuals)
    margins = _Z * np.sqrt(stated * (1 - stated) / np.maximum(counts, 1))
    top = min(1.0, 1.1 * max(stated.max(), observed.max()))
    axes.plot([0, top], [0, top], **_REFERENCE)
    axes.fill_between(stated, stated - margins, stated + margins, color=_FITTED, alpha=0.2, lw=0)
    axes.plot(stated, observed, "o-", color=_FITTED, markersize=3.5, linewidth=1.2, clip_on=False)
    axes.set(
        title="Calibration, 90% band",
        xlabel="predicted probability",
        ylabel="observed frequency",
        xlim=(0, top),
        ylim=(0, top),
    )


# Residuals.


def _against_predictor(axes: Axes, residuals: Residuals, place: int | None) -> None:
    """The points are under one draw, so that a flexible fit is not flattered."""
    draw = len(residuals.scores) // 2
    has_ranks = residuals.rank_bounds is not None
    if place is None:
        values = residuals.fitted_values(np.array([draw]), -1)[0]
        name = "linear predictor"
    else:
        values = _own_units(residuals, place)
        name = shorten(residuals.result.setup.features.names[place])

    if has_ranks:
        errors = residuals.quantile_residuals
        label = "quantile residual"
    elif residuals.likelihood.classifies:
        output = -1 if place is None else _most_curved(values, residuals)
        errors = residuals.scores[..., output]
        labels = residuals.result.setup.encoding.labels or [""]
        label = f"residual of class {shorten(str(labels[output]), 14)}"
    else:
        errors = residuals.scores[..., -1] / residuals.information[..., -1].mean() ** 0.5
        label = "score residual"
    _scatter(axes, values, errors[draw])
    averaged = errors[draw] if place is None else errors.mean(0)
    _binned_means(axes, values, averaged, residuals.sample.weights)
    axes.set(title="Residuals, binned", xlabel=name, ylabel=label)


def _against_time(axes: Axes, residuals: Residuals, place: int) -> None:
    values = _own_units(residuals, place)
    found = schoenfeld(residuals, len(residuals.scores) // 2, values[None] - values.mean())
    times = residuals.mixture.response["y"][found.rows]
    errors = found.residuals[0] / found.variances.mean()
    _scatter(axes, times, errors)
    _binned_means(axes, times, errors, residuals.sample.weights[found.rows])
    if times.max() > 5 * np.median(times):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(numticks=4))
        axes.xaxis.set_major_formatter("{x:,g}")  # the default is in TeX, which the style turns off
        axes.xaxis.set_minor_formatter("")
    setup = residuals.result.setup
    axes.set(
        title=f"Effect of {shorten(setup.features.names[place], 16)}",
        xlabel=shorten(setup.origin.outcome or "time"),
        ylabel="scaled Schoenfeld residual",
    )


def _scatter(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    step = 1 + len(x) // _POINTS
    axes.plot(x[::step], y[::step], ".", color="0.55", alpha=0.5, markersize=4, markeredgewidth=0)
    axes.axhline(0, **_REFERENCE)


def _binned_means(axes: Axes, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
    """In bins of about equal size, with their 90% intervals."""
    count = int(np.clip(np.sqrt(len(x)) / 1.5, 1, 15))
    edges = np.quantile(x, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    shares = weights / np.bincount(bins, weights)[bins]
    means = np.bincount(bins, shares * y)
    margins = _Z * np.sqrt(np.bincount(bins, (shares * (y - means[bins])) ** 2))
    places = np.bincount(bins, shares * x)
    axes.errorbar(places, means, margins, fmt="o-", color=_TREND, markersize=3, linewidth=1.1)


def _most_curved(values: np.ndarray, residuals: Residuals) -> int:
    """The output whose residuals bend the most along these values."""
    scores = residuals.scores.mean(0)
    if scores.shape[1] == 1:
        return -1
    distances = np.abs(values - np.median(values))
    return int(np.abs((distances - distances.mean()) @ scores).argmax())


def _own_units(residuals: Residuals, place: int) -> np.ndarray:
    features = residuals.result.setup.features
    encoded = residuals.sample.rows.inputs.columns([place])[:, 0]
    return features.centre[place] + features.scale[place] * np.asarray(encoded, float)
