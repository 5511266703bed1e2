"""Compact HTML for notebooks."""

from collections.abc import Iterable
from html import escape

import pandas as pd

_FORMATS = {"r_hat": "{:.3f}".format, "ess": "{:,.0f}".format, "ess_tail": "{:,.0f}".format}


def card(title: str, table: pd.DataFrame | None, notes: Iterable[str]) -> str:
    """All text is escaped, and the classes keep MathJax from reading a $ in it."""
    parts = [f"<p><b>{escape(title)}</b></p>"]
    if table is not None:
        parts.append(table.to_html(formatters=_FORMATS, float_format="{:.4g}".format, na_rep="–"))
    parts += [f'<p style="font-size: 90%; margin: .2em 0">{escape(note)}</p>' for note in notes]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
