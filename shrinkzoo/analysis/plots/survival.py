"""Survival curves of a fit, against Kaplan-Meier estimates."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from shrinkzoo.analysis.plots.style import palette, shorten
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import computing_on

_CHECKED_ROWS = 2000
_AVERAGED_ROWS = 128  # of each group, evenly spaced by risk
_DRAWS = 200
_TIMES = 40
_RISK_GROUPS = ("low risk", "middle risk", "high risk")


def kaplan_meier(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times, and the estimated chance of outliving each. SciPy's takes no weights."""
    times, place = np.unique(rows.response["y"], return_inverse=True)
    at_risk = np.bincount(place, rows.weights)[::-1].cumsum()[::-1]
    events = np.bincount(place, rows.weights * rows.response["events"])
    return times, np.cumprod(1 - events / at_risk)


def survival_figure(result: FitResult) -> Figure:
    """For each third of the rows by risk: the observed steps, and the fitted curve in its band."""
    figure, axes = plt.subplots(figsize=(5, 3.5))
    handles = draw_survival(axes, result)
    fitted = "fitted" if result.run.point else "fitted, 90% credible band"
    handles.append(Line2D([], [], color="0.3", linewidth=1, label="Kaplan-Meier"))
    handles.append(Line2D([], [], color="0.3", linestyle="--", linewidth=1.2, label=fitted))
    figure.legend(
        handles=handles, loc="outside upper center", ncols=2, fontsize=8, labelspacing=0.3
    )
    return figure


def draw_survival(axes: Axes, result: FitResult) -> list[Line2D]:
    """It gives the legend's entries for the groups."""
    rows = result.rows.thinned(_CHECKED_ROWS)
    predictive = Predictive.of(result).thinned(_DRAWS)
    risks = predictive.over(Mixture.mean, rows)[:, 0]
    thirds = np.searchsorted(np.quantile(risks, [1 / 3, 2 / 3]), risks)
    colors = palette(list(_RISK_GROUPS))
    last = _last_shown(rows)

    handles = []
    for third in np.unique(thirds):
        label = _RISK_GROUPS[third] if thirds.any() else "all rows"
        color = colors[_RISK_GROUPS[third]]
        members = np.flatnonzero(thirds == third)
        own = rows.take(members[np.argsort(risks[members])])
        ends, observed = kaplan_meier(own)
        axes.step([0, *ends], [1, *observed], where="post", color=color, linewidth=1)
        times = min(last, ends[-1]) * np.linspace(0, 1, _TIMES)[1:] ** 1.5
        curves = np.vstack([np.ones(predictive.num_draws), _mean_curves(predictive, own, times)])
        axes.plot([0, *times], curves.mean(1), color=color, linestyle="--", linewidth=1.2)
        if not result.run.point:
            band = np.quantile(curves, [0.05, 0.95], axis=1)
            axes.fill_between([0, *times], *band, color=color, alpha=0.2, linewidth=0)
        handles.append(Line2D([], [], color=color, linewidth=3, label=label))

    time = shorten(result.setup.origin.outcome or "time")
    axes.set(xlabel=time, ylabel="share surviving", xlim=(0, last), ylim=(0, 1.02))
    return handles


def _last_shown(rows: Rows) -> float:
    """A few very late times would squeeze the rest into a corner."""
    times = rows.response["y"]
    return float(min(times.max(), 1.5 * np.quantile(times, 0.95)))


def _mean_curves(predictive: Predictive, rows: Rows, times: np.ndarray) -> np.ndarray:
    """The share of these rows that outlive each time, as (times, draws)."""
    with computing_on():
        mixture = predictive.at(rows.by_weight(_AVERAGED_ROWS))
        return np.array([outliving(time, mixture).mean(0)[:, 0] for time in times])


def outliving(time: float, mixture: Mixture) -> np.ndarray:
    """Each draw's probability of that, as (rows, draws, 1)."""
    assert isinstance(mixture.law, Likelihood)
    count = mixture.predictor.shape[1]
    censored = {"y": np.full(count, time), "events": np.zeros(count)}
    bounds = mixture.law.rank_bounds(replace(mixture, response=censored))
    assert bounds is not None
    return 1 - bounds[..., :1]
