"""Which pictures a report has."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from matplotlib.figure import Figure

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.plots import checks, coefficients, sparsity, survival
from shrinkzoo.analysis.plots.style import drawing, embed, palette
from shrinkzoo.analysis.pruning.frontier import score_sizes
from shrinkzoo.analysis.pruning.pruner import Pruner
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.models.rows import Rows

_SCORED_ROWS = 2000


class Picture(NamedTuple):
    caption: str
    url: str | None  # None if the draws were too degenerate to plot


def draw(
    items: list[Assessment],
    columns: list[str],
    held_out: dict[FitResult, Rows] | None,
    pruner_of: Callable[[FitResult], Pruner],
) -> dict[str, list[Picture]]:
    """By section. One that does not apply has no picture."""
    colors = palette([item.label for item in items])
    pictures: dict[str, list[Picture]] = defaultdict(list)

    def add(section: str, caption: str, plot: Callable[..., Figure], *arguments: object) -> None:
        pictures[section].append(_picture(caption, plot, *arguments))

    linear = [item for item in items if item.result.setup.has_coefficients]
    if linear and columns:
        add("forest", "Effects in every fit", coefficients.forest, linear, columns, colors)
    shrunk = [item for item in items if item.result.has_coefficient_posterior]
    if shrunk and columns:
        plot = coefficients.shrinkage_by_column
        add("shrinkage", "Shrinkage per predictor", plot, shrunk, columns, colors)
    networks = [item for item in items if not item.result.setup.has_coefficients]
    if networks:
        add("relevance", "Relevance of the inputs", sparsity.relevance, networks, columns, colors)

    sized = items if held_out else _judged_by_size(items)
    if sized:
        rows = held_out or {x.result: x.result.rows.thinned(_SCORED_ROWS) for x in sized}
        scores = score_sizes({item.label: item.result for item in sized}, rows, pruner_of)
        add("frontier", "Loss against size", sparsity.frontier, scores, colors)
        add("calibration", "Calibration", checks.calibration, sized, rows, colors)

    for item in items:
        judged = [x for x in items if x.agreement and x.reference == item.label]
        if judged:
            group = [item, *judged]
            add(
                "marginals",
                f"Marginals against {item.label}",
                coefficients.marginals,
                group,
                colors,
            )
        for section, picture in draw_alone(item.result, item.label):
            pictures[section].append(picture)

    optimizers = [item for item in items if item.result.run.loss]
    if optimizers:
        add("optimizers", "Learning curves", checks.convergence, optimizers, colors)
    if sum(item.standing is not None for item in items) > 1:
        add("ranking", "Ranking by cross-validation", checks.ranking, items)
    return pictures


def draw_alone(result: FitResult, label: str) -> list[tuple[str, Picture]]:
    """Those that need no other fit, with their sections. They are kept, so can be drawn early."""
    drawn = _drawn_by_label(result)
    if label not in drawn:
        pictures = []
        if result.run.sampled and result.is_posterior:
            pictures.append(("chains", _picture(f"Traces of {label}", checks.traces, result)))
            if "energy" in result.statistics:
                pictures.append(("chains", _picture(f"Energy of {label}", checks.energy, result)))
        if result.setup.likelihood.censored:
            caption = f"Kaplan-Meier check of {label}"
            check = "survival", _picture(caption, survival.kaplan_meier_check, result, label)
        else:
            caption = f"Predictive check of {label}"
            check = "predictive", _picture(caption, checks.predictive_check, result, label)
        drawn[label] = [*pictures, check]
    return drawn[label]


@once_per_result
def _drawn_by_label(result: FitResult) -> dict[str, list[tuple[str, Picture]]]:
    return {}


def _judged_by_size(items: list[Assessment]) -> list[Assessment]:
    """Networks, pruned fits and point estimates, whose losses can be compared."""
    found = [item for item in items if not item.result.has_coefficient_posterior]
    measures = [item.result.setup.likelihood.measure for item in found]
    return [item for item, measure in zip(found, measures, strict=True) if measure == measures[0]]


def _picture(caption: str, plot: Callable[..., Figure], *arguments: object) -> Picture:
    try:
        with drawing():
            return Picture(caption, embed(plot(*arguments)))
    except (ValueError, ArithmeticError):  # a stuck chain has no density, but deserves its report
        return Picture(caption, None)
