"""Each term's probability of an effect, with its credible set."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkzoo.analysis.plots.style import WIDTH, palette, shorten
from shrinkzoo.analysis.selection.tables import Discoveries

_MOST_NAMED = 30  # terms, beyond which they go by their positions
_MOST_LABELS = 12
_MOST_COLORED = 7  # sets of several terms
_LABEL = "probability of an effect"


def selection_figure(found: Discoveries, fdr: float) -> Figure:
    """A selected term is filled. Each credible set of several terms has a color."""
    count = len(found.names)
    is_named = count <= _MOST_NAMED
    size = (0.75 * WIDTH, 1.2 + 0.2 * count) if is_named else (WIDTH, 3.0)
    figure, axes = plt.subplots(figsize=size)
    order = np.argsort(-found.probabilities, kind="stable") if is_named else np.arange(count)
    places = np.argsort(order)

    def mark(terms: np.ndarray, label: str, **style: Any) -> None:
        if len(terms):
            points = places[terms] + 1, found.probabilities[terms]
            where = points[::-1] if is_named else points
            axes.plot(
                *where, "o", label=label, rasterized=len(terms) > 2000, clip_on=False, **style
            )

    selected = found.selected(fdr)
    mark(np.flatnonzero(~selected), "not selected", color="0.65", ms=4 if is_named else 2.5)
    mark(np.flatnonzero(selected), f"selected at FDR {fdr:g}", color="0.1", ms=4.5)
    several = {x: s for x, s in enumerate(found.sets, start=1) if len(s.members) > 1}
    labels = {f"set {x} ({len(s.members)} terms)": s.members for x, s in several.items()}
    colors = palette(list(labels)[:_MOST_COLORED])
    for label, members in labels.items():
        style = {"color": colors.get(label, "0.4"), "mfc": "none", "ms": 8}
        mark(np.array(members), label if label in colors else "", **style)

    if is_named:
        axes.set_yticks(range(1, count + 1), [shorten(found.names[x]) for x in order])
        axes.set(xlabel=_LABEL, xlim=(-0.03, 1.03), ylim=(count + 0.6, 0.4))
        axes.grid(axis="y", color="0.93")
    else:
        axes.set(xlabel="predictor, by position", ylabel=_LABEL, ylim=(-0.03, 1.12))
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
        leaders = [*np.flatnonzero(selected), *(s.members[0] for s in several.values())]
        _name_points(axes, found, leaders)
    figure.legend(loc="outside upper center", ncols=4 if size[0] == WIDTH else 3)
    return figure


def _name_points(axes: Axes, found: Discoveries, terms: list[int]) -> None:
    """The most probable first, and none where it would cover another."""
    taken: list[tuple[float, float]] = []
    for term in sorted(set(terms), key=lambda x: -found.probabilities[x])[:_MOST_LABELS]:
        across = term / len(found.names)
        for lift in (5, -12):
            height = found.probabilities[term] + lift / 150
            if all(abs(across - x) > 0.09 or abs(height - y) > 0.07 for x, y in taken):
                taken.append((across, height))
                point = term + 1, found.probabilities[term]
                name = shorten(found.names[term], 12)
                axes.annotate(
                    name, point, (0, lift), textcoords="offset points", ha="center", size=8
                )
                break
