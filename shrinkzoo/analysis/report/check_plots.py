"""Plots that check a fit: its chains, its optimizer and its predictions."""

from typing import Any

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shrinkzoo.analysis.assessment import Assessment
from shrinkzoo.analysis.fit import Fit
from shrinkzoo.analysis.report.coefficient_plots import as_tree, panels, titled
from shrinkzoo.analysis.report.drawing import WIDTH, add_legend, shorten

_CHECKED_ROWS = 2000


def traces(fit: Fit) -> Figure:
    """The three coefficients that mixed worst."""
    assert fit._mixing is not None
    coefficients = fit._coefficients
    shown = np.argsort(np.nan_to_num(fit._mixing.ess, nan=np.inf))[:3]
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
    axes.set(xscale="log", xlabel="step", ylabel="negative ELBO above its last value")
    axes.set_yscale("symlog", linthresh=10)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter("")
    add_legend(figure, {item.label: colors[item.label] for item in items})
    return figure


def predictive_check(item: Assessment) -> Figure:
    """Simulated against observed y; for classes, predicted against observed frequencies."""
    fit, rng = item.fit, np.random.default_rng(0)
    (inputs, y, weights), outcome = fit._training, fit._setup.outcome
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
        plots = az.plot_ppc_dist(
            tree, kind="kde" if np.ptp(observed) else "ecdf", num_samples=20, **options
        )
    return titled(plots, [item.label])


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
