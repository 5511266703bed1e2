"""Gathers the findings, tables and plots, and fills in the template."""

from collections.abc import Mapping

import jinja2
import numpy as np
import pandas as pd

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.pruning.survivors import survivors
from shrinkzoo.analysis.report import gallery
from shrinkzoo.analysis.report.findings import witnesses, write_findings
from shrinkzoo.version import __version__
from shrinkzoo.workflow.fit import Fit
from shrinkzoo.workflow.frontier import Scored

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
    held_out: dict[Fit, Scored] | None,
) -> str:
    columns = _by_importance(items)
    outputs = max(
        x.fit._setup.layout.num_outputs if x.fit._setup.model.identified else 1 for x in items
    )
    shown = columns[: max(2, _MAX_ROWS // outputs)]
    networks = [item for item in items if not item.fit._setup.model.identified]
    return template(__package__, "report.html.jinja").render(
        version=__version__,
        num_rows=len(items[0].fit._training.y),
        num_columns=len(columns),
        num_shown=len(shown),
        findings=write_findings(items),
        notices=list(dict.fromkeys(notice for item in items for notice in item.fit.notices)),
        fits=list(zip(items, table[: len(items)].to_dict("records"), strict=True)),
        failures=failures,
        coefficients=[_coefficients(item, columns) for item in witnesses(items)],
        pictures=gallery.draw(items, shown, held_out),
        validation=next(iter(table["validation"].dropna()), None),
        held_out=bool(held_out),
        survivors={x.label: survivors(x.fit) for x in networks},
    )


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


def _number(value: float, style: str = ".2f") -> str:
    if pd.isna(value):
        return "–"
    return "∞" if value == np.inf else format(value, style).replace("-", "−")
