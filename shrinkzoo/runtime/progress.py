"""Progress bars and notices, on standard error."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

notify = logging.getLogger("shrinkzoo").warning  # Python prints this level without any setup


@contextmanager
def progress_bar(title: str, show: bool | None) -> Iterator[Callable[[str, int, int], None]]:
    """A callback (stage, done, planned). By default it draws on a terminal or in a notebook."""
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter if show is None else show):
        yield lambda stage, done, planned: None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, TimeElapsedColumn(), console=console, redirect_stdout=False) as bar:
        task = bar.add_task(f"{title}: preparing", total=None)
        yield lambda stage, done, planned: bar.update(
            task, description=f"{title}: {stage}", completed=done, total=planned
        )


@contextmanager
def muted() -> Iterator[None]:
    """Give no notices from this thread."""
    own = threading.get_ident()

    def of_others(record: logging.LogRecord) -> bool:
        return threading.get_ident() != own

    logger = logging.getLogger("shrinkzoo")
    logger.addFilter(of_others)
    try:
        yield
    finally:
        logger.removeFilter(of_others)
