"""Progress and notices, on standard error."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rich.console import Console

from shrinkzoo.runtime.parallel import stop_if_abandoned

if TYPE_CHECKING:
    from rich.progress import Progress

type Report = Callable[[str, int, int], None]  # the stage, the steps done, and those planned

FIRST_LINE = 10  # seconds of work before redirected output gets a line of progress
LATER_LINES = 30

notify = logging.getLogger("shrinkzoo").warning  # Python prints this level without any setup


@contextmanager
def progress_bar(title: str, show: bool | None) -> Iterator[Report]:
    """By default a bar on a terminal or in a notebook, and elsewhere an occasional plain line."""
    console = Console(stderr=True)
    if console.is_jupyter and not find_spec("ipywidgets"):  # without which Rich can only warn
        console = Console(stderr=True, force_jupyter=False, force_terminal=False)
    is_live = console.is_terminal or console.is_jupyter
    with ExitStack() as stack:
        reports = []
        if show or (show is None and is_live):
            reports.append(stack.enter_context(_bars.one_more(title, console)))
        if (show or show is None) and not is_live:
            reports.append(stack.enter_context(_plain_lines(title)))

        def report_to_all(stage: str, done: int, planned: int) -> None:
            stop_if_abandoned()
            for report in reports:
                report(stage, done, planned)

        yield report_to_all


class _Bars:
    """Work in several threads shares one display, since two would draw over each other."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._display: Progress | None = None
        self._users = 0

    @contextmanager
    def one_more(self, title: str, console: Console) -> Iterator[Report]:
        with self._lock:
            display = self._display = self._display or _start_display(console)
            task = display.add_task(f"{title}: preparing", total=None)
            self._users += 1
        try:
            yield lambda stage, done, planned: display.update(
                task, description=f"{title}: {stage}", completed=done, total=planned
            )
        finally:
            with self._lock:
                self._users -= 1
                if self._users:
                    display.remove_task(task)
                else:
                    self._display = None
                    display.stop()


_bars = _Bars()


def _start_display(console: Console) -> "Progress":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    display = Progress(*columns, TimeElapsedColumn(), console=console, redirect_stdout=False)
    display.start()
    return display


@contextmanager
def _plain_lines(title: str) -> Iterator[Report]:
    """A thread writes them, so that they go on while compiled code or a compiler is at work."""
    status = "preparing"
    finished = threading.Event()

    def report(stage: str, done: int, planned: int) -> None:
        nonlocal status
        status = f"{stage}, {done:,} of {planned:,}"

    def write_lines() -> None:
        for seconds in _times_for_lines(finished):
            with suppress(AttributeError, OSError, ValueError):  # it is absent, full or closed
                sys.stderr.write(f"{title}: {status} ({seconds // 60}:{seconds % 60:02})\n")
                sys.stderr.flush()

    writer = threading.Thread(target=write_lines, daemon=True)
    writer.start()
    try:
        yield report
    finally:
        finished.set()
        writer.join()


def _times_for_lines(finished: threading.Event) -> Iterator[int]:
    """The seconds so far, whenever a line is due."""
    seconds = 0
    pause = FIRST_LINE
    while not finished.wait(pause):
        seconds += pause
        yield seconds
        pause = LATER_LINES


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
