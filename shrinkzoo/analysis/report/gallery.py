"""Which pictures a report has."""

from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.plots import checks as check_plots
from shrinkzoo.analysis.plots import coefficients as coefficient_plots
from shrinkzoo.analysis.plots import sparsity as sparsity_plots
from shrinkzoo.analysis.plots.style import drawing, embed, palette
from shrinkzoo.workflow.fit import Fit
from shrinkzoo.workflow.frontier import Frontier, Scored

_SCORED_ROWS = 2000


class Picture(NamedTuple):
    caption: str
    url: str | None  # None if the draws were too degenerate to plot


def draw(
    items: list[Assessment], columns: list[str], held_out: dict[Fit, Scored] | None
) -> dict[str, list[Picture]]:
    """By section, with no picture for a section that does not apply."""
    colors = palette([item.label for item in items])
    sized = items if held_out else _judged_by_size(items)
    rows = held_out or {item.fit: _training_rows(item.fit) for item in sized}
    frontier = Frontier({item.label: item.fit for item in sized}, rows) if sized else None
    linear = [item for item in items if item.fit._setup.model.identified]
    networks = [item for item in items if not item.fit._setup.model.identified]
    shrunk = [item for item in linear if item.fit._is_posterior]
    samplers = [item for item in items if item.fit._source.run.sampled and item.fit._is_posterior]
    optimizers = [item for item in items if item.fit._source.run.loss]
    groups = [
        [item, *(other for other in items if other.agreement and other.reference == item.label)]
        for item in items
        if item.verdict == "reference"
    ]
    plans: dict[str, list[tuple[Any, ...]]] = {
        "forest": [("Effects in every fit", coefficient_plots.forest, linear, columns, colors)],
        "relevance": [
            ("Relevance of the inputs", sparsity_plots.relevance, networks, columns, colors)
        ],
        "frontier": [("Loss against size", sparsity_plots.frontier, frontier, colors)],
        "calibration": [("Calibration", check_plots.calibration, sized, rows, colors)],
        "shrinkage": [
            ("Shrinkage per column", coefficient_plots.shrinkage_by_column, shrunk, columns, colors)
        ],
        "marginals": [
            (f"Marginals against {group[0].label}", coefficient_plots.marginals, group, colors)
            for group in groups
            if len(group) > 1
        ],
        "chains": [
            (f"{what} of {item.label}", plot, item.fit)
            for item in samplers
            for what, plot in (("Traces", check_plots.traces), ("Energy", check_plots.energy))
            if what == "Traces" or "energy" in item.fit._statistics
        ],
        "optimizers": [("Learning curves", check_plots.convergence, optimizers, colors)],
        "predictive": [
            (f"Predictive check of {x.label}", check_plots.predictive_check, x) for x in items
        ],
        "ranking": [("Ranking by cross-validation", check_plots.ranking, items)],
    }
    ranked = sum(item.standing is not None for item in items) > 1
    wanted = {
        "forest": linear and columns,
        "relevance": networks,
        "frontier": sized,
        "calibration": sized,
        "shrinkage": shrunk and columns,
        "optimizers": optimizers,
        "ranking": ranked,
    }
    with drawing():
        return {
            name: [_picture(*plan) for plan in group] if wanted.get(name, True) else []
            for name, group in plans.items()
        }


def _judged_by_size(items: list[Assessment]) -> list[Assessment]:
    """Networks, pruned fits and point estimates, whose losses are of one kind."""
    found = [x for x in items if not (x.fit._setup.model.identified and x.fit._is_posterior)]
    kinds = [item.fit._setup.likelihood.kind for item in found]
    return [item for item, kind in zip(found, kinds, strict=True) if kind == kinds[0]]


def _training_rows(fit: Fit) -> Scored:
    rows = fit._training.spread(_SCORED_ROWS)
    return fit._training.rows[rows], fit._outcome[rows]


def _picture(caption: str, plot: Callable[..., Figure], *arguments: Any) -> Picture:
    try:
        return Picture(caption, embed(plot(*arguments)))
    except (ValueError, ArithmeticError):  # a stuck chain has no density, but deserves its report
        return Picture(caption, None)
