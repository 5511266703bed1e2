"""The look of all figures, and how they are embedded or saved."""

import base64
import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from shrinkzoo.errors import InputError
from shrinkzoo.runtime.files import PathLike, replacing, require_writable
from shrinkzoo.runtime.parallel import ignoring_warnings

WIDTH = 7.5  # inches: about that of a journal's page
FAINT = 0.3  # the opacity of a fit that is not to be relied on
_FORMATS = (".png", ".pdf", ".svg")
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7f5539", "#6a4c93")
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=_COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "savefig.dpi": 300,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "shrinkzoo",
    "text.parse_math": False,  # a $ in a column's name is a $
}


def styled() -> AbstractContextManager[None]:
    return plt.style.context(["default", _STYLE])


@contextmanager
def drawing() -> Iterator[None]:
    """Our style, leaving the caller's settings and open figures as they were."""
    before = set(plt.get_fignums())
    try:
        # The warnings are of constant draws, and of glyphs that only the browser has.
        with ignoring_warnings(), styled(), plt.ioff():
            yield
    finally:
        for number in set(plt.get_fignums()) - before:
            plt.close(number)


def palette(labels: list[str]) -> dict[str, Any]:
    colors = _COLORS if len(labels) <= len(_COLORS) else plt.get_cmap("tab20")(range(20)).tolist()
    return {label: colors[index % len(colors)] for index, label in enumerate(labels)}


def faded(color: Any) -> Any:
    """As a solid color, which ArviZ takes too."""
    return to_hex(1 - FAINT * (1 - np.array(to_rgb(color))))


def shorten(text: str, most: int = 32) -> str:
    text = "".join(char if char.isprintable() else " " for char in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def add_legend(figure: Figure, colors: dict[str, Any]) -> None:
    """One entry alone needs none."""
    if len(colors) < 2:
        return
    handles, labels = legend_entries(colors)
    across = 13 * figure.get_figwidth() // (max(map(len, labels)) + 8)
    figure.legend(
        handles, labels, loc="outside upper center", ncols=int(np.clip(across, 1, len(colors)))
    )


def legend_entries(colors: dict[str, Any]) -> tuple[list[Line2D], list[str]]:
    handles = [Line2D([], [], color=color, linewidth=3) for color in colors.values()]
    return handles, [f" {shorten(label, 44)}" for label in colors]  # a leading _ would hide one


def embed(figure: Figure) -> str:
    """The figure as a data URL."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    plt.close(figure)
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def standalone(plot: Callable[[], Figure], path: PathLike | None) -> Figure:
    """A figure for the user, which pyplot does not hold. It is also saved, if there is a path."""
    kind = None if path is None else format_of(path)
    with drawing():
        figure = plot()
        figure.set_dpi(150)
        figure.draw_without_rendering()  # ticks are made late, and take their style only then
    if path is not None:
        with styled(), replacing(path) as temporary:
            figure.savefig(temporary, format=kind)
    return figure


def format_of(path: PathLike) -> str:
    """Of a file that can be written."""
    suffix = require_writable(path).suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(f"A plot's file must end in .png, .pdf or .svg, unlike {str(path)!r}.")
    return suffix[1:]
