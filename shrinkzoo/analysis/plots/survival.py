"""Survival curves of a fit, against Kaplan-Meier estimates."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from shrinkzoo.analysis.plots.style import WIDTH, add_legend, palette, shorten
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows

_CHECKED_ROWS = 2000
_DRAWS = 200
_TIMES = 60
_RISK_GROUPS = ("low", "middle", "high risk")


def kaplan_meier(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times, and the estimated chance of outliving each. SciPy's takes no weights."""
    times, place = np.unique(rows.response["y"], return_inverse=True)
    at_risk = np.bincount(place, rows.weights)[::-1].cumsum()[::-1]
    events = np.bincount(place, rows.weights * rows.response["events"])
    return times, np.cumprod(1 - events / at_risk)


def kaplan_meier_check(result: FitResult, label: str) -> Figure:
    """For each third of the rows by risk: the mean predicted curve, and the observed steps."""
    rows = result.rows.take(np.flatnonzero(result.rows.weights)).thinned(_CHECKED_ROWS)
    predictive = Predictive.of(result).thinned(_DRAWS)
    times = np.linspace(0, rows.response["y"].max(), _TIMES)
    curves = predictive.over(lambda mixture: predictive.likelihood.survival(mixture, times), rows)
    risks = predictive.over(Mixture.mean, rows)[:, 0]
    thirds = np.searchsorted(np.quantile(risks, [1 / 3, 2 / 3]), risks)

    figure, axes = plt.subplots(figsize=(WIDTH / 3, 2.8))
    colors = palette(list(_RISK_GROUPS))
    for third in np.unique(thirds):
        own = thirds == third
        color = colors[_RISK_GROUPS[third]]
        ends, observed = kaplan_meier(rows.take(np.flatnonzero(own)))
        axes.step([0, *ends], [1, *observed], where="post", color=color, linewidth=1)
        predicted = np.average(curves[own], axis=0, weights=rows.weights[own])
        axes.plot(times, predicted, color=color, linestyle="--")

    concordance = predictive.likelihood.errors(risks[:, None], rows.response)["concordance"]
    title = f"{shorten(label)}\nconcordance {concordance:.3f}"
    axes.set(title=title, xlabel="time", ylabel="share surviving", ylim=(0, 1.02))
    add_legend(figure, colors)
    return figure
