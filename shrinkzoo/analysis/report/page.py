"""Gathers the findings, tables and plots, and fills in the template."""

from collections.abc import Mapping
from functools import cache

import jinja2
import numpy as np
import pandas as pd

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.pruning.pruner import Pruner
from shrinkzoo.analysis.pruning.survivors import survivors
from shrinkzoo.analysis.report import gallery
from shrinkzoo.analysis.report.findings import witnesses, write_findings
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.summary import summarize, summary_inputs
from shrinkzoo.models.rows import Rows
from shrinkzoo.version import __version__

_MAX_ROWS = 18  # of a plot with a row per coefficient
_MAX_TABLE_ROWS = 60


def template(package: str, name: str) -> jinja2.Template:
    """A page of that package, which may include the report's head."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(x, ".") for x in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    return environment.get_template(name)


def render(
    items: list[Assessment],
    failures: Mapping[str, str],
    table: pd.DataFrame,
    held_out: dict[FitResult, Rows] | None,
) -> str:
    columns = _by_importance(items)
    with_coefficients = [x.result.setup for x in items if x.result.setup.has_coefficients]
    outputs = max((setup.layout.num_outputs for setup in with_coefficients), default=1)
    shown = columns[: max(2, _MAX_ROWS // outputs)]
    pruner_of = cache(Pruner)  # the frontier and the survivors share one pruning

    def pruned(result: FitResult) -> FitResult:
        return result if result.provenance.pruning else pruner_of(result).by_default

    networks = [item for item in items if not item.result.setup.has_coefficients]
    return template(__package__, "report.html.jinja").render(
        version=__version__,
        num_rows=len(items[0].result.rows),
        num_columns=len(columns),
        num_shown=len(shown),
        findings=write_findings(items),
        notices=list(dict.fromkeys(x for item in items for x in item.result.setup.notices)),
        fits=list(zip(items, table[: len(items)].to_dict("records"), strict=True)),
        failures=failures,
        coefficients=[_coefficients(item, columns) for item in witnesses(items)],
        pictures=gallery.draw(items, shown, held_out, pruner_of),
        validation=next((x.validation.name for x in items if x.validation.label), None),
        held_out=bool(held_out),
        survivors={x.label: survivors(pruned(x.result)) for x in networks},
    )


def _by_importance(items: list[Assessment]) -> list[str]:
    """Predictors that matter in any fit, then the rest; within each, by their largest effect."""
    sizes = pd.DataFrame([item.selection.sizes for item in items]).max()
    matter = {name for item in items for name in item.selection.columns}
    return sorted(sizes.index, key=lambda name: (name not in matter, -sizes[name]))


def _coefficients(item: Assessment, columns: list[str]) -> tuple[str, pd.DataFrame, int]:
    """A fit's label, its summary in the order of `columns`, and how many rows were left out."""
    table = summarize(item.result)
    position = {name: index for index, name in enumerate(columns)}
    inputs = summary_inputs(item.result)
    effects = sorted((position[name], row) for row, name in enumerate(inputs) if name is not None)
    rows = [row for _, row in effects[:_MAX_TABLE_ROWS]]
    rows += [row for row, name in enumerate(inputs) if name is None]
    return item.label, table.iloc[rows], len(table) - len(rows)


def _number(value: float, style: str = ".2f") -> str:
    if pd.isna(value):
        return "–"
    return "∞" if value == np.inf else format(value, style).replace("-", "−")
