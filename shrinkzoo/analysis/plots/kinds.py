"""The figures of a fit and of a comparison, by name. The report draws with the same functions."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.plots import checks, coefficients, sparsity
from shrinkzoo.analysis.plots.effects import Panel, effects_figure, overview
from shrinkzoo.analysis.plots.forest import MOST_ROWS, forest
from shrinkzoo.analysis.plots.model_checks import check_figure
from shrinkzoo.analysis.plots.selection import selection_figure
from shrinkzoo.analysis.plots.style import faded, palette, standalone
from shrinkzoo.analysis.plots.survival import survival_figure
from shrinkzoo.analysis.predict.effects import effects
from shrinkzoo.analysis.predict.scenarios import Scenarios
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection import tables
from shrinkzoo.analysis.selection.predictors import PROB, Selection, select
from shrinkzoo.analysis.selection.terms import named_terms
from shrinkzoo.choices import among
from shrinkzoo.errors import InputError, listing, positive, whole
from shrinkzoo.runtime.files import PathLike

type Drawing = Callable[[], Figure]


def plot_fit(
    result: FitResult, kind: str, options: Mapping[str, Any], path: PathLike | None
) -> Figure:
    return _plot(_OF_A_FIT, result, kind, options, path)


def plot_comparison(
    items: list[Assessment], kind: str, options: Mapping[str, Any], path: PathLike | None
) -> Figure:
    return _plot(_OF_A_COMPARISON, items, kind, options, path)


def rejected(items: list[Assessment]) -> list[Assessment]:
    """Those that a reference contradicts or that have not converged, unless that is all."""
    found = [x for x in items if x.verdict == "disagrees" or not x.diagnostics.converged]
    return found if len(found) < len(items) else []


def colors_of(items: list[Assessment]) -> dict[str, Any]:
    colors = palette([item.label for item in items])
    return colors | {item.label: faded(colors[item.label]) for item in rejected(items)}


def by_importance(selections: list[Selection]) -> list[str]:
    """Encoded predictors that matter in any fit, then the rest; each by their largest effect."""
    sizes = pd.DataFrame([selection.sizes for selection in selections]).max().to_dict()
    matter = {name for selection in selections for name in selection.columns}
    return sorted(sizes, key=lambda name: (name not in matter, -sizes[name]))


def leading(results: list[FitResult], ranked: list[str], top: int = MOST_ROWS) -> list[str]:
    """As many as fill so many rows of a forest plot."""
    setups = [result.setup for result in results if result.setup.has_coefficients]
    outputs = max((len(setup.output_labels) for setup in setups), default=1)
    return ranked[: max(min(2, top), top // outputs)]


def _columns_behind(result: FitResult, ranked: list[str]) -> list[str]:
    """The columns behind these encoded predictors, in their order."""
    names = result.setup.features.names
    owners = {names[place]: term.columns for term in named_terms(result) for place in term.places}
    return list(dict.fromkeys(column for name in ranked for column in owners.get(name, ())))


def _plot(
    kinds: Mapping[str, Callable[..., Drawing]],
    subject: object,
    kind: str,
    options: Mapping[str, Any],
    path: PathLike | None,
) -> Figure:
    """Options are checked and tables made first, since drawing hides warnings."""
    prepare = kinds[among("kind", kind, tuple(kinds))]
    given = {name: value for name, value in options.items() if value is not None}
    known = list(signature(prepare).parameters)[1:]
    for name in given.keys() - known:
        takes = f" It takes {listing(known)}." if known else ""
        raise InputError(f"The {kind} plot has no option {name!r}.{takes}")
    return standalone(prepare(subject, **given), path)


def _coefficients(result: FitResult, top: int = MOST_ROWS, prob: float = PROB) -> Drawing:
    selection = select(result)
    names = leading([result], by_importance([selection]), whole("top", top))
    colors = palette([""])
    if not result.setup.has_coefficients:
        return partial(sparsity.relevance, {"": selection}, names, colors)
    return partial(forest, {"": result}, names, colors, positive("prob", prob, below=1))


def _selection(
    result: FitResult, fdr: float = tables.FDR, negligible: float | None = None
) -> Drawing:
    fdr = positive("fdr", fdr, below=1)
    return partial(selection_figure, tables.as_asked(result, negligible, stacklevel=5), fdr)


def _effects(
    result: FitResult,
    column: object = None,
    values: Any = None,
    by: object = None,
    prob: float = PROB,
) -> Drawing:
    if column is not None:
        panel = Panel.of(Scenarios.of(result, column), effects(result, column, values, by, prob))
        return partial(effects_figure, result, [panel])
    columns = _columns_behind(result, by_importance([select(result)]))
    if values is not None or by is not None or not columns:
        raise InputError('Name the column to vary, as in plot("effects", "dose").')
    return partial(
        effects_figure, result, overview(result, dict.fromkeys(columns), positive("prob", prob, 1))
    )


def _check(result: FitResult) -> Drawing:
    return partial(check_figure, result)


def _trace(result: FitResult) -> Drawing:
    """An optimizer has no chains, so its trace is of the loss."""
    if result.run.sampled:
        return partial(checks.traces, result)
    if not result.run.loss:
        raise InputError("This fit was computed in closed form, so it has no trace.")
    return partial(checks.convergence, {"": result}, palette([""]))


def _survival(result: FitResult) -> Drawing:
    if not result.setup.likelihood.censored:
        name = result.setup.likelihood.name
        raise InputError(f"The survival plot is for a fit with events; this one is {name}.")
    return partial(survival_figure, result)


def _all_coefficients(items: list[Assessment], top: int = MOST_ROWS, prob: float = PROB) -> Drawing:
    """Networks have none, so among those alone it is of their inputs' relevance."""
    linear = [item for item in items if item.result.setup.has_coefficients]
    results = {item.label: item.result for item in linear}
    selections = {item.label: item.selection for item in linear or items}
    ranked = by_importance(list(selections.values()))
    names = leading(list(results.values()), ranked, whole("top", top))
    if not linear:
        return partial(sparsity.relevance, selections, names, colors_of(items))
    return partial(forest, results, names, colors_of(items), positive("prob", prob, below=1))


def _marginals(items: list[Assessment]) -> Drawing:
    group = coefficients.with_same_estimands(items)
    return partial(coefficients.marginals, group, colors_of(items))


def _scores(items: list[Assessment]) -> Drawing:
    if not any(item.standing for item in items):
        raise InputError(
            "No fit has a reliable cross-validated score. Compare converged fits with folds=10."
        )
    return partial(checks.ranking, items)


_OF_A_FIT: dict[str, Callable[..., Drawing]] = {
    "coefficients": _coefficients,
    "selection": _selection,
    "effects": _effects,
    "check": _check,
    "trace": _trace,
    "survival": _survival,
}
_OF_A_COMPARISON: dict[str, Callable[..., Drawing]] = {
    "coefficients": _all_coefficients,
    "marginals": _marginals,
    "scores": _scores,
}
