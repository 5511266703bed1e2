"""An experiment's page."""

from types import ModuleType
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from shrinkzoo.analysis.plots.style import embed
from shrinkzoo.analysis.report.page import template
from shrinkzoo.version import __version__


class Section(NamedTuple):
    title: str
    text: str  # what was done
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    paper: str = ""  # what the paper found
    ours: str = ""  # what this run found, and why that differs


def render(script: ModuleType, sections: list[Section]) -> str:
    """The first line of the script's docstring is the title, and the rest leads in."""
    title, _, lead = (script.__doc__ or "").partition("\n")
    return template("shrinkzoo.experiments", "page.html.jinja").render(
        title=title.removesuffix("."),
        lead=lead,
        script=f"{script.__name__.replace('.', '/')}.py",
        version=__version__,
        sections=[(x, x.figure and embed(x.figure), _cells(x.table)) for x in sections],
    )


def _cells(table: pd.DataFrame | None) -> pd.DataFrame | None:
    def text(value: object) -> str:
        if isinstance(value, float):
            style = ",.0f" if abs(value) >= 1000 else ".3g"
            return "–" if pd.isna(value) else format(value, style).replace("-", "−")
        return {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)

    return None if table is None else table.astype(object).map(text)
