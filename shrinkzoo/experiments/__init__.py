"""The experiments of the thesis and the lecture.

Each is a script on shrinkzoo's public interface, whose `run` yields the sections of its page.
"""

import warnings
from importlib import import_module
from pathlib import Path

from shrinkzoo.choices import among
from shrinkzoo.errors import ConvergenceWarning
from shrinkzoo.runtime.files import replacing, require_writable
from shrinkzoo.runtime.progress import muted, progress_bar

NAMES = ("priors", "linear", "iris", "musk", "polynomial", "uncertainty")


def reproduce(name: str, folder: Path, progress: bool | None) -> Path:
    """Write NAME.html in the folder, and return its path."""
    name = among("The experiment", name, NAMES)
    path = require_writable(folder / f"{name}.html")
    from matplotlib import rc_context

    from shrinkzoo.analysis.plots.style import drawing
    from shrinkzoo.experiments.page import render

    script = import_module(f"{__name__}.{name}")
    sections = []
    # No text here is a user's, and logarithmic axes are labelled in mathematics.
    with (
        drawing(),
        rc_context({"text.parse_math": True}),
        muted(),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),  # many stop early
        progress_bar(name, progress) as report,
    ):
        for section in script.run():
            sections.append(section)
            report(section.title, len(sections), len(sections) + 1)
        text = render(script, sections)
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
    return path
