"""The commands that ask a saved fit a question."""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from shrinkzoo.analysis.phrases import counted, figure
from shrinkzoo.analysis.predict.scenarios import Scenarios
from shrinkzoo.analysis.selection.tables import Discoveries, as_asked
from shrinkzoo.cli.printing import format_table, print_table, tell_diagnostics
from shrinkzoo.errors import InputError, positive
from shrinkzoo.runtime.files import require_new
from shrinkzoo.runtime.progress import muted, notify
from shrinkzoo.workflow.fit import Fit, load, result_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TERMS = 30  # in a table for the eye, besides those that are selected or in a set


def summary(path: Path, style: str, prob: float, groups: bool, **options: bool) -> None:
    if groups and any(options.values()):
        raise InputError("--groups takes none of --detail, --exponentiate and --per-sd.")
    saved = load(path)
    table = saved.group_effects(prob) if groups else saved.summary(prob, **options)
    for notice in saved.notices:
        notify(notice)
    print_table(table, style)
    tell_diagnostics(saved.diagnostics)


def select(
    path: Path,
    fdr: float,
    negligible: float | None,
    coverage: float,
    purity: float,
    only_sets: bool,
    style: str,
    plot: Path | None,
) -> None:
    fdr = positive("fdr", fdr, below=1)
    found = as_asked(result_of(_load(path, plot)), negligible, coverage, purity)
    if plot:
        from shrinkzoo.analysis.plots.selection import selection_figure

        _draw(lambda: selection_figure(found, fdr), plot)
    table = found.table(fdr)
    threshold = figure(table.attrs["negligible"])
    notify(f"An effect is negligible up to {'about ' * (negligible is None)}{threshold} per sd.")
    if style == "table":
        if not only_sets:
            _print_terms(found, fdr)
        _print_sets(found, coverage)
    elif only_sets:
        sets = found.sets_table()
        print_table(sets.explode("columns") if style == "csv" else sets, style)
    else:
        print_table(table, style)


def effects(
    path: Path,
    column: str,
    values: list[str] | None,
    contrast: tuple[str, str] | None,
    by: str | None,
    prob: float,
    style: str,
    plot: Path | None,
) -> None:
    if contrast and values:
        raise InputError("Give --value or --contrast, not both.")
    saved = _load(path, plot)
    if contrast:
        table = saved.contrast(column, *contrast, by, prob)
    else:
        table = saved.effects(column, values or None, by, prob)
    if plot:
        from shrinkzoo.analysis.plots.effects import Panel, effects_figure

        with muted():  # the table has had any notices
            drawn = saved.effects(column, contrast, by, prob) if contrast else table
        panel = Panel.of(Scenarios.of(result_of(saved), column), drawn)
        _draw(lambda: effects_figure(result_of(saved), [panel]), plot)
    print_table(table, style, index=False)
    if not saved.diagnostics.trusted:
        tell_diagnostics(saved.diagnostics)


def check(path: Path, style: str, plot: Path | None) -> None:
    saved = _load(path, plot)
    table = saved.check()
    if plot:
        saved.plot("check", path=plot)
        notify(f"Wrote {plot}.")
    if style == "table":
        for name, passed, detail in table.itertuples():
            _print_wrapped(f"{name}: {'passed' if passed else 'FAILED'}. {detail}")
    else:
        print_table(table, style)
    notify("These checks are of the model. Whether the fit is trusted is about the computation.")


def _load(path: Path, plot: Path | None) -> Fit:
    """A plot's file is refused before any work."""
    if plot:
        from shrinkzoo.analysis.plots.style import format_of

        require_new(plot, path)
        format_of(plot)
    return load(path)


def _draw(plot: "Callable[[], Figure]", path: Path) -> None:
    from shrinkzoo.analysis.plots.style import standalone

    standalone(plot, path)
    notify(f"Wrote {path}.")


def _print_terms(found: Discoveries, fdr: float) -> None:
    table = found.table(fdr).sort_values("probability", ascending=False, kind="stable")
    is_shown = table["selected"] | table["set"].notna()
    is_shown.iloc[:_MOST_TERMS] = True
    print(format_table(table[is_shown].astype({"set": float})))
    if not is_shown.all():
        print(f"and {counted(sum(~is_shown), 'less probable term')}; --format csv gives all.")
    print()


def _print_sets(found: Discoveries, coverage: float) -> None:
    if not found.sets:
        print(f"There is no {100 * coverage:g}% credible set.")
    for number, columns, probability, purity in found.sets_table().itertuples():
        figures = f"probability {probability:.3f}" + f", purity {purity:.2f}" * (len(columns) > 1)
        _print_wrapped(f"Set {number} ({figures}): {', '.join(columns)}")


def _print_wrapped(text: str) -> None:
    print(textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False))
