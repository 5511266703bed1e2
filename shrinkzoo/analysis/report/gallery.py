"""Which pictures a report has."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from matplotlib.figure import Figure

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.plots import checks, coefficients, sparsity
from shrinkzoo.analysis.plots.effects import effects_figure, overview
from shrinkzoo.analysis.plots.forest import forest
from shrinkzoo.analysis.plots.kinds import colors_of
from shrinkzoo.analysis.plots.model_checks import check_figure
from shrinkzoo.analysis.plots.selection import selection_figure
from shrinkzoo.analysis.plots.style import WIDTH, drawing, embed
from shrinkzoo.analysis.pruning.frontier import score_sizes
from shrinkzoo.analysis.pruning.members import AnyPruner
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.analysis.selection.predictors import PROB
from shrinkzoo.analysis.selection.tables import FDR
from shrinkzoo.models.rows import Rows

_SCORED_ROWS = 1000  # of the training rows
_SCORED_DRAWS = 250


class Picture(NamedTuple):
    caption: str
    url: str | None  # None if the draws were too degenerate to plot
    share: float = 1.0  # of the page's width


def draw_findings(lead: Assessment, columns: dict[str, str | None]) -> dict[str, list[Picture]]:
    """Of the leading fit, by section. `columns` are as for `overview`."""
    result = lead.result
    pictures = {"checks": [_picture("Model checks", check_figure, result)]}
    if lead.discoveries and len(lead.discoveries.names) > 1:
        caption = "Probability of an effect"
        pictures["selection"] = [_picture(caption, selection_figure, lead.discoveries, FDR)]
    if columns:
        curves = _picture(
            "Effect curves", lambda: effects_figure(result, overview(result, columns, PROB))
        )
        pictures["effects"] = [curves]
    return pictures


def draw_comparison(
    items: list[Assessment],
    columns: list[str],
    held_out: dict[FitResult, Rows] | None,
    pruner_of: Callable[[FitResult], AnyPruner],
) -> dict[str, list[Picture]]:
    """By section. One that does not apply has no picture."""
    colors = colors_of(items)
    pictures: dict[str, list[Picture]] = defaultdict(list)

    def add(section: str, caption: str, plot: Callable[..., Figure], *arguments: object) -> None:
        pictures[section].append(_picture(caption, plot, *arguments))

    linear = {item.label: item.result for item in items if item.result.setup.has_coefficients}
    if linear and columns:
        add("forest", "Coefficients", forest, linear, columns, colors, PROB)
    shrunk = [item for item in items if item.result.has_coefficient_posterior]
    if shrunk and len(columns) > 1:
        plot = coefficients.shrinkage_by_column
        add("shrinkage", "Shrinkage per predictor", plot, shrunk, columns, colors)
    networks = {x.label: x.selection for x in items if not x.result.setup.has_coefficients}
    if networks:
        add("relevance", "Relevance of the inputs", sparsity.relevance, networks, columns, colors)

    sized = items if held_out else _judged_by_size(items)
    if sized:
        rows = held_out or {x.result: x.result.rows.thinned(_SCORED_ROWS) for x in sized}
        series = {item.label: item.result for item in sized}
        scores = score_sizes(series, rows, pruner_of, None if held_out else _SCORED_DRAWS)
        add("frontier", "Loss against size", sparsity.frontier, scores, colors)
        add("calibration", "Calibration", checks.calibration, sized, rows, colors)

    for group in coefficients.judged_groups(items):
        caption = f"Marginals against {group[0].label}"
        add("marginals", caption, coefficients.marginals, group, colors)
    for item in items:
        chains = draw_chains(item.result)
        pictures["chains"] += [x._replace(caption=f"{x.caption} of {item.label}") for x in chains]

    optimizers = {item.label: item.result for item in items if item.result.run.loss}
    if optimizers:
        add("optimizers", "Learning curves", checks.convergence, optimizers, colors)
    if sum(item.standing is not None for item in items) > 1:
        add("ranking", "Ranking by cross-validation", checks.ranking, items)
    return pictures


@once_per_result
def draw_chains(result: FitResult) -> list[Picture]:
    """They need no other fit and are kept, so can be drawn early."""
    if not (result.run.sampled and result.is_posterior):
        return []
    pictures = [_picture("Traces", checks.traces, result)]
    if "energy" in result.statistics:
        pictures.append(_picture("Energy", checks.energy, result))
    return pictures


def _judged_by_size(items: list[Assessment]) -> list[Assessment]:
    """Networks, pruned fits and point estimates, whose losses can be compared."""
    found = [item for item in items if not item.result.has_coefficient_posterior]
    measures = [item.result.setup.likelihood.measure for item in found]
    return [item for item, measure in zip(found, measures, strict=True) if measure == measures[0]]


def _picture(caption: str, plot: Callable[..., Figure], *arguments: object) -> Picture:
    try:
        with drawing():
            figure = plot(*arguments)
            return Picture(caption, embed(figure), figure.get_figwidth() / WIDTH)
    except (ValueError, ArithmeticError):  # a stuck chain has no density, but deserves its report
        return Picture(caption, None)
