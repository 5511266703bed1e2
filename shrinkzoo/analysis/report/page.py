"""Gathers the findings, tables and plots, and fills in the template."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

import jinja2
import numpy as np
import pandas as pd

from shrinkzoo.analysis import phrases
from shrinkzoo.analysis.checking.checks import check_model
from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.plots.kinds import by_importance, leading, rejected
from shrinkzoo.analysis.predict.scenarios import Scenarios, holds_its_table
from shrinkzoo.analysis.pruning.compact import count_multiply_adds
from shrinkzoo.analysis.pruning.members import pruner_for
from shrinkzoo.analysis.pruning.survivors import survivors
from shrinkzoo.analysis.report import gallery
from shrinkzoo.analysis.report.estimates import (
    Described,
    Scale,
    describe,
    describe_variation,
    varied_and_split,
)
from shrinkzoo.analysis.report.findings import write_findings
from shrinkzoo.analysis.report.labels import with_short_labels
from shrinkzoo.analysis.report.methods import write_methods
from shrinkzoo.analysis.report.question import write_question
from shrinkzoo.analysis.report.sensitivity import (
    differ_in_prior_alone,
    probabilities_by_fit,
    write_sensitivity,
)
from shrinkzoo.analysis.report.verdicts import labels_of, witnesses, write_verdicts
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.summary import summarize, summary_inputs
from shrinkzoo.models.rows import Rows
from shrinkzoo.version import __version__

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
    environment.filters |= {
        "number": _number,
        "probability": phrases.probability,
        "rounded": phrases.rounded,
    }
    return environment.get_template(name)


def render(
    items: list[Assessment],
    failures: Mapping[str, str],
    table: pd.DataFrame,
    held_out: dict[FitResult, Rows] | None,
) -> str:
    full_labels = [item.label for item in items]
    items = with_short_labels(items)
    basis = witnesses(items)
    lead = basis[0]
    described = describe(lead)
    columns = _by_importance(items, described)
    shown = leading([item.result for item in items], columns)
    pruner_of = cache(pruner_for)  # the frontier and the survivors share one pruning

    def pruned(result: FitResult) -> FitResult:
        return result if result.provenance.pruning else pruner_of(result).by_default

    networks = {x.label: pruned(x.result) for x in items if not x.result.setup.has_coefficients}
    pictures = gallery.draw_comparison(items, shown, held_out, pruner_of)
    pictures |= gallery.draw_findings(lead, _curves(lead.result, described))
    return template(__package__, "report.html.jinja").render(
        version=__version__,
        lead=lead,
        question=write_question(lead, held_out[lead.result] if held_out else None),
        checks={item.label: check_model(item.result) for item in basis},
        findings=write_findings(items),
        described=described,
        scale=Scale.of(lead.result),
        variation=describe_variation(lead.result),
        sensitivity=write_sensitivity(items),
        is_of_priors=differ_in_prior_alone(basis),
        probabilities=probabilities_by_fit(basis) if len(basis) > 1 else None,
        methods=write_methods(basis),
        verdicts=write_verdicts(items),
        num_columns=len(columns),
        num_shown=len(shown),
        notices=_notices(items),
        fits=list(zip(items, table[: len(items)].to_dict("records"), strict=True)),
        full_labels=full_labels,
        figures_known=table.columns[table.notna().any()],
        failures=failures,
        coefficients=[_coefficients(item, columns) for item in basis],
        pictures=pictures,
        faint=labels_of(rejected(items)),
        validation=next((x.validation.name for x in items if x.validation.label), None),
        held_out=bool(held_out),
        survivors={label: survivors(result) for label, result in networks.items()},
        multiply_adds={label: count_multiply_adds(result) for label, result in networks.items()},
        sampled_rows=Scenarios.display_rows(lead.result.setup),
    )


def _by_importance(items: list[Assessment], described: list[Described]) -> list[str]:
    """Encoded predictors, with the most probable term of each finding first."""
    names = witnesses(items)[0].result.setup.features.names
    first = {names[place] for row in described for place in row.finding.terms[0].places}
    return sorted(by_importance([item.selection for item in items]), key=lambda x: x not in first)


def _curves(result: FitResult, described: list[Described]) -> dict[str, str | None]:
    """Columns, each with any that it interacts with. No one member of a set shows its effect."""
    if not holds_its_table(result):
        return {}
    curves: dict[str, str | None] = {}
    for finding in (row.finding for row in described):
        for term in finding.terms:
            if len(term.columns) > 1:
                varied, by = varied_and_split(result, term)
                curves[varied] = curves.get(varied) or by
            elif len(finding.terms) == 1:
                curves.setdefault(term.columns[0], None)
    return curves


def _notices(items: list[Assessment]) -> list[str]:
    """One that not every fit has names those that have it."""
    owners = defaultdict(list)
    for item in items:
        for notice in dict.fromkeys(item.result.setup.notices):
            owners[notice].append(item)
    return [x if len(own) == len(items) else f"{labels_of(own)}: {x}" for x, own in owners.items()]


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
