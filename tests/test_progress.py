"""Progress on redirected output, and work that runs in threads."""

import threading
from concurrent.futures import CancelledError
from contextlib import closing

import joblib
import numpy as np
import pytest

from shrinkzoo.inference import Nuts
from shrinkzoo.runtime import progress
from shrinkzoo.runtime.parallel import run_all
from shrinkzoo.runtime.progress import progress_bar
from shrinkzoo.workflow import memory_estimate
from tests.problems import pose

PATIENCE = 60  # seconds, after which a test that hangs gives up


def test_a_line_is_due_after_ten_seconds_and_then_every_thirty():
    pauses = []

    class FinishedAtTheFourthWait:
        def wait(self, seconds):
            pauses.append(seconds)
            return len(pauses) == 4

    assert list(progress._times_for_lines(FinishedAtTheFourthWait())) == [10, 40, 70]
    assert pauses == [10, 30, 30, 30]


@pytest.mark.parametrize("show", [None, True, False])
def test_redirected_output_gets_plain_lines_unless_refused(show, monkeypatch, capsys):
    def once_it_is_over(finished):
        finished.wait(PATIENCE)
        yield 70

    monkeypatch.setattr(progress, "_times_for_lines", once_it_is_over)
    with progress_bar("horseshoe, nuts", show) as report:
        report("sampling", 1200, 4000)
    output, errors = capsys.readouterr()
    line = "horseshoe, nuts: sampling, 1,200 of 4,000 (1:10)\n"
    assert not output
    assert line in errors if show else errors == (line if show is None else "")


def test_short_work_gets_no_line(capsys):
    with progress_bar("quick", None) as report:
        report("sampling", 1, 2)
    assert capsys.readouterr() == ("", "")


def test_tasks_in_threads_overlap_and_share_one_display(capsys):
    together = threading.Barrier(2, timeout=PATIENCE)

    def task(show):
        with progress_bar("fit", show):
            together.wait()
            display = progress._bars._display
            together.wait()
        return display

    first, second = run_all([task, task], None, True, threads=2)
    assert first is second
    assert not first.live.is_started


def test_n_jobs_and_joblibs_settings_come_before_threads():
    tasks = [lambda _: threading.get_ident()] * 2
    assert set(run_all(tasks, 1, None, threads=2)) == {threading.get_ident()}
    with joblib.parallel_config(n_jobs=1):
        assert set(run_all(tasks, None, None, threads=2)) == {threading.get_ident()}


def test_a_task_that_nobody_waits_for_stops_at_its_next_report():
    started, abandoned, stopped = (threading.Event() for _ in range(3))

    def long(show):
        started.set()
        abandoned.wait(PATIENCE)
        with progress_bar("long", show) as report, pytest.raises(CancelledError):
            report("sampling", 1, 2)
        stopped.set()

    with closing(run_all([lambda _: started.wait(PATIENCE), long], None, False, 2)) as results:
        assert next(results)
    abandoned.set()
    assert stopped.wait(PATIENCE)


def test_fits_run_side_by_side_only_as_far_as_cores_and_memory_allow(monkeypatch):
    X = np.random.default_rng(0).normal(size=(20, 3))
    fits = [(Nuts(), pose(X, X[:, 0] + X[:, 1] ** 2).target)] * 6
    monkeypatch.setattr(memory_estimate, "count_cores", lambda: 4)
    monkeypatch.setattr(Nuts, "memory", lambda *_: 1e9)
    for gigabytes, expected in (("100", 4), ("6", 2), ("2", 1)):
        monkeypatch.setenv("SHRINKZOO_MEMORY_GB", gigabytes)
        assert memory_estimate.count_side_by_side(fits, "cpu") == expected
    monkeypatch.setenv("SHRINKZOO_MEMORY_GB", "100")
    assert memory_estimate.count_side_by_side(fits, "gpu") == 1
