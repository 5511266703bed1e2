"""Plots that check a fit: its chains, its optimizer and its predictions."""

import warnings
from collections.abc import Mapping
from typing import Any

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.plots.coefficients import as_tree, panels, titled
from shrinkzoo.analysis.plots.style import WIDTH, add_legend, shorten
from shrinkzoo.analysis.predict import intervals
from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.models.bags import Inputs
from shrinkzoo.workflow.fit import Fit
from shrinkzoo.workflow.frontier import Scored

_CHECKED_ROWS = 2000


def traces(fit: Fit) -> Figure:
    """The three coefficients, or predictions of a network, that mixed worst."""
    assert fit._mixing is not None
    coefficients = fit._coefficients
    shown = np.argsort(np.nan_to_num(fit._mixing.ess[: len(coefficients.names)], nan=np.inf))[:3]
    draws = coefficients.draws[:, :, shown]
    tree = as_tree(draws)
    tree["sample_stats"] = az.dict_to_dataset({"diverging": fit._statistics["diverging"]})
    plots = az.plot_trace(
        tree, visuals={"trace": {"width": 0.5, "alpha": 0.7}}, **panels(len(shown))
    )
    figure = titled(plots, [coefficients.names[index] for index in shown])
    for line in (line for axes in figure.axes for line in axes.lines):
        line.set_rasterized(True)
    return figure


def energy(fit: Fit) -> Figure:
    tree = az.from_dict({"sample_stats": {"energy": fit._statistics["energy"]}})
    plots = az.plot_energy(tree, backend="matplotlib", figure_kwargs={"figsize": (WIDTH, 2.2)})
    return plots.viz["figure"].item()


def convergence(items: list[Assessment], colors: dict[str, Any]) -> Figure:
    figure, axes = plt.subplots(figsize=(WIDTH, 3.2))
    for item in items:
        steps, loss = np.array(item.fit._source.run.loss).T
        axes.plot(steps, loss - loss[-1], color=colors[item.label], linewidth=1.2)
    axes.set(xscale="log", xlabel="step", ylabel="loss above its last value")
    axes.set_yscale("symlog", linthresh=10)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter("")
    add_legend(figure, {item.label: colors[item.label] for item in items})
    return figure


def predictive_check(item: Assessment) -> Figure:
    """Simulated against observed y; for classes, predicted against observed frequencies."""
    fit, rng = item.fit, np.random.default_rng(0)
    (_, y, weights, *_), inputs, outcome = fit._training, fit._training.rows, fit._setup.outcome
    rows = rng.permutation(len(y))[:_CHECKED_ROWS]
    if np.ptp(weights) > 0:
        rows = rng.choice(len(y), len(rows), p=weights / weights.sum())
    simulated, observed = fit._predictive.simulate(inputs[rows], 400, seed=0), y[rows]
    if outcome.labels and len(outcome.labels) > 2:  # every class against the rest, pooled
        classes = np.eye(len(outcome.labels), dtype=np.int8)
        simulated, observed = classes[simulated].reshape(400, -1), classes[observed].ravel()
    simulated = simulated if outcome.labels else outcome.decode(simulated)
    tree = az.from_dict(
        {"posterior_predictive": {"y": simulated[None]}, "observed_data": {"y": observed}}
    )
    options = {"backend": "matplotlib", "figure_kwargs": {"figsize": (WIDTH / 3, 2.4)}}
    if outcome.labels:
        plots = az.plot_ppc_pava(tree, ci_prob=0.9, **options)
        plots.viz["figure"].item().axes[0].set(
            xlabel="predicted probability", ylabel="observed frequency"
        )
    else:
        smooth = fit._setup.likelihood.gaussian and np.ptp(observed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that y is discrete
            plots = az.plot_ppc_dist(
                tree, kind="kde" if smooth else "ecdf", num_samples=20, **options
            )
        if not smooth:  # far-out draws would squeeze the rest into a corner
            low, high = np.quantile(observed, [0.005, 0.995])
            margin = 0.1 * (high - low) or 1.0
            plots.viz["figure"].item().axes[0].set_xlim(low - margin, high + margin)
    return titled(plots, [item.label])


def calibration(
    items: list[Assessment], rows: Mapping[Fit, Scored], colors: dict[str, Any]
) -> Figure:
    """Stated against observed frequencies: of labels, or of y falling in central intervals."""
    figure, axes = plt.subplots(figsize=(WIDTH, 3.8))
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
    for item in items:
        axes.plot(*_frequencies(item.fit, *rows[item.fit]), "o-", ms=4, color=colors[item.label])
    if items[0].fit._setup.likelihood.labelled:
        axes.set(xlabel="predicted probability", ylabel="observed frequency")
    else:
        axes.set(xlabel="probability of the central interval", ylabel="share of rows inside it")
    axes.set_aspect(0.6)
    add_legend(figure, {item.label: colors[item.label] for item in items})
    return figure


def _frequencies(fit: Fit, inputs: Inputs, outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not fit._setup.likelihood.labelled:
        levels = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
        ranks = fit._predictive.over(intervals.rank, inputs, outcome)
        return levels, np.mean(np.abs(2 * ranks - 1)[:, None] <= levels, axis=0)
    stated = fit._predictive.over(prediction.expectation, inputs)
    shown = slice(-fit._setup.layout.num_outputs, None)
    happened = np.eye(stated.shape[1])[outcome][:, shown].ravel()
    bins = int(np.clip(np.sqrt(len(outcome)) / 2, 3, 10))
    observed, stated = calibration_curve(happened, stated[:, shown].ravel().clip(0, 1), n_bins=bins)
    return stated, observed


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
    figure.axes[0].set(xlabel="elpd below the best fit", ylim=(0.5, len(table) + 0.5))
    return figure
