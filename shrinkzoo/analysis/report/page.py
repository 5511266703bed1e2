"""Gathers the findings, tables and plots, and fills in the template."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shrinkzoo import __version__
from shrinkzoo.analysis.assessment import Assessment
from shrinkzoo.analysis.fit import Fit
from shrinkzoo.analysis.frontier import Frontier, Scored
from shrinkzoo.analysis.report import check_plots, coefficient_plots, sparsity_plots
from shrinkzoo.analysis.report.drawing import drawing, embed, palette
from shrinkzoo.analysis.report.findings import witnesses, write_findings
from shrinkzoo.analysis.survivors import survivors

_MAX_ROWS = 18  # of a plot with a row per coefficient
_MAX_TABLE_ROWS = 60
_SCORED_ROWS = 2000


class Picture(NamedTuple):
    caption: str
    url: str | None  # None if the draws were too degenerate to plot


def render(items: list[Assessment], table: pd.DataFrame, held_out: dict[Fit, Scored] | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shrinkzoo.analysis.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    columns = _by_importance(items)
    outputs = max(
        x.fit._setup.layout.num_outputs if x.fit._setup.model.identified else 1 for x in items
    )
    shown = columns[: max(2, _MAX_ROWS // outputs)]
    colors = palette([item.label for item in items])
    sized = [
        x for x in items if held_out or not (x.fit._setup.model.identified and x.fit._is_posterior)
    ]
    sized = [
        x
        for x in sized
        if x.fit._setup.likelihood.labelled == sized[0].fit._setup.likelihood.labelled
    ]
    rows = held_out or {item.fit: _training_rows(item.fit) for item in sized}
    frontier = Frontier({item.label: item.fit for item in sized}, rows) if sized else None
    with drawing():
        pictures = _draw(items, shown, colors)
        if frontier:
            pictures["frontier"] = [
                _picture("Loss against size", sparsity_plots.frontier, frontier, colors)
            ]
            pictures["calibration"] = [
                _picture("Calibration", check_plots.calibration, sized, rows, colors)
            ]
    return environment.get_template("report.html.jinja").render(
        version=__version__,
        num_rows=len(items[0].fit._training.y),
        num_columns=len(columns),
        num_shown=len(shown),
        findings=write_findings(items),
        notices=list(dict.fromkeys(notice for item in items for notice in item.fit.notices)),
        fits=list(zip(items, table.to_dict("records"), strict=True)),
        coefficients=[_coefficients(item, columns) for item in witnesses(items)],
        pictures=pictures,
        has_loo=table["elpd_loo"].notna().any(),
        held_out=bool(held_out),
        frontier=frontier,
        survivors={x.label: survivors(x.fit) for x in sized if not x.fit._setup.model.identified},
    )


def _training_rows(fit: Fit) -> Scored:
    rows = fit._training.spread(_SCORED_ROWS)
    return fit._training.inputs[rows], fit._outcome[rows]


def _by_importance(items: list[Assessment]) -> list[str]:
    """Columns that matter in any fit, then the rest; within each, by their largest effect."""
    sizes = pd.DataFrame([item.selection.sizes for item in items]).max()
    matter = {name for item in items for name in item.selection.columns}
    return sorted(sizes.index, key=lambda name: (name not in matter, -sizes[name]))


def _coefficients(item: Assessment, columns: list[str]) -> tuple[str, pd.DataFrame, int]:
    """A fit's label, its summary in the order of `columns`, and how many rows were left out."""
    table = item.fit.summary()
    count = item.fit._coefficients.num_weights if item.fit._setup.model.identified else len(table)
    position, names = {name: i for i, name in enumerate(columns)}, item.fit._setup.features.names
    keys = np.repeat([position[name] for name in names], count // max(1, len(names)))
    rows = [*np.argsort(keys, kind="stable")[:_MAX_TABLE_ROWS], *range(count, len(table))]
    return item.label, table.iloc[rows], len(table) - len(rows)


def _draw(
    items: list[Assessment], columns: list[str], colors: dict[str, Any]
) -> dict[str, list[Picture]]:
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
        "frontier": [],
        "calibration": [],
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
        ],
        "optimizers": [("Learning curves", check_plots.convergence, optimizers, colors)],
        "predictive": [
            (f"Predictive check of {x.label}", check_plots.predictive_check, x) for x in items
        ],
        "ranking": [("Leave-one-out ranking", check_plots.ranking, items)],
    }
    ranked = sum(item.standing is not None for item in items) > 1
    wanted = {
        "forest": linear and columns,
        "relevance": networks,
        "shrinkage": shrunk and columns,
        "optimizers": optimizers,
        "ranking": ranked,
    }
    return {
        name: [_picture(*plan) for plan in group] if wanted.get(name, True) else []
        for name, group in plans.items()
    }


def _picture(caption: str, plot: Callable[..., Figure], *arguments: Any) -> Picture:
    try:
        return Picture(caption, embed(plot(*arguments)))
    except (ValueError, ArithmeticError):  # a stuck chain has no density, but deserves its report
        return Picture(caption, None)


def _number(value: float, style: str = ".2f") -> str:
    if pd.isna(value):
        return "–"
    return "∞" if value == np.inf else format(value, style).replace("-", "−")
