"""The commands that write a report."""

import re
import textwrap
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from functools import partial
from itertools import product
from pathlib import Path

from shrinkzoo.analysis.comparison.loo import leave_one_out
from shrinkzoo.analysis.predict.new_rows import encode_to_score
from shrinkzoo.analysis.report.plain_text import in_plain_text
from shrinkzoo.analysis.report.verdicts import write_verdicts
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.choices import is_auto
from shrinkzoo.cli.options import Reading
from shrinkzoo.cli.table import Roles, dialect_of, read_new_rows
from shrinkzoo.cli.task import Task
from shrinkzoo.data.observations import Observations
from shrinkzoo.errors import InputError
from shrinkzoo.inference import METHODS
from shrinkzoo.runtime.devices import computing_on, find_mesh
from shrinkzoo.runtime.files import require_new
from shrinkzoo.runtime.parallel import run_all
from shrinkzoo.runtime.progress import notify, progress_bar
from shrinkzoo.workflow.comparison import Comparison, assess_all
from shrinkzoo.workflow.fit import Fit, load, result_of
from shrinkzoo.workflow.job import Job
from shrinkzoo.workflow.memory_estimate import count_side_by_side
from shrinkzoo.workflow.problem import Problem, announce, prior_for
from shrinkzoo.workflow.refit import Folds

_netcdf_lock = threading.Lock()  # xarray's reading and writing are not safe in threads
_OUTPUTS = "report.html", "comparison.csv"
_SHOWN = {
    "parameters": ",.0f",
    "seconds": ".1f",
    "r_hat": ".3f",
    "ess": ".0f",
    "divergences": ".0f",
    "k_hat": ".2f",
    "elpd": ".1f",
    "pareto_k": ".2f",
    "log_evidence": ".1f",
    "probability": ".3f",
}


def compare(
    task: Task,
    priors: list[str] | None,
    methods: list[str],
    out: Path,
    test: str | None,
    folds: Folds,
    n_jobs: int | None,
    progress: bool | None,
) -> None:
    jobs, failures = _plan(task, priors, methods)
    paths = dict(zip(jobs, _file_names(list(jobs), out / "fits"), strict=True))
    for path in (*(out / name for name in _OUTPUTS), *paths.values()):
        require_new(path, task.data, test or task.data)
    first = next(iter(jobs.values())).problem
    held_out = None
    if test is not None:
        held_out = read_new_rows(test, task.dialect, task.roles._replace(weights=None), first.setup)
        encode_to_score(first.setup, first.rows, held_out)  # refuses them before the fits
    folds.codes([(first.setup, first.rows)])  # and bad folds
    announce(job.problem for job in jobs.values())
    for label, reason in failures.items():
        notify(f"Left out {label}. {reason}")
    results = {}
    with computing_on(task.device), closing(_start(jobs, paths, n_jobs, progress)) as outcomes:
        for number, (label, (result, how)) in enumerate(zip(jobs, outcomes, strict=True), start=1):
            if result is None:
                failures[label] = how
                notify(f"[{number}/{len(jobs)}] {label}: FAILED. {how}")
                continue
            results[label] = result
            state = "converged" if result.run.checks.converged else "NOT converged"
            notify(f"[{number}/{len(jobs)}] {label}: {state}, {how}")
            _prepare_report(result, folds)
        if not results:
            raise _nothing_left(failures)
        _report(results, failures, out, held_out, folds, n_jobs, progress)


def _prepare_report(result: FitResult, folds: Folds) -> None:
    """The work on this fit alone, and Matplotlib's import, are done while later fits compile."""
    from shrinkzoo.analysis.report.gallery import draw_chains

    draw_chains(result)
    if folds.count is None:
        leave_one_out(result)


def _start(
    jobs: dict[str, Job], paths: dict[str, Path], n_jobs: int | None, progress: bool | None
) -> Generator[tuple[FitResult | None, str]]:
    tasks = [partial(_reuse_or_run, job, paths[label]) for label, job in jobs.items()]
    fits = [(job.method, job.problem.target) for job in jobs.values()]
    first = next(iter(jobs.values()))
    # Devices that share each minibatch must all be given the same work in the same order.
    threads = 1 if find_mesh(first.device) else count_side_by_side(fits, first.platform)
    return run_all(tasks, n_jobs, progress, threads)


def _plan(
    task: Task, priors: list[str] | None, methods: list[str]
) -> tuple[dict[str, Job], dict[str, str]]:
    """The jobs, and why the other pairs of a prior and a method cannot work."""
    for method in methods:  # a slip in an option is no such pair
        if not is_auto(method):
            METHODS.resolve(method)
    jobs = {}
    failures = {}
    problems = dict[str | None, Problem]()
    wanted: list[str | None] = [*priors] if priors else [None]
    for given, method in product(wanted, methods):
        prior = prior_for(method, given)
        if prior not in problems:
            problem = task.pose(prior)
            problems[prior] = problem.sharing_rows(next(iter(problems.values()), problem))
        label = f"{(prior or problems[prior].target.prior.name).strip()}/{method.strip()}"
        try:
            jobs[label] = Job.check(problems[prior], method, task.seed, task.device)
        except InputError as error:
            failures[label] = str(error)
    if not jobs:
        raise _nothing_left(failures)
    return jobs, failures


def _nothing_left(failures: dict[str, str]) -> InputError:
    reasons = set(failures.values())
    if len(reasons) == 1:
        return InputError(reasons.pop())
    return InputError("\n".join(["No fit is left.", *(f"{x}: {failures[x]}" for x in failures)]))


def _reuse_or_run(job: Job, path: Path, progress: bool | None) -> tuple[FitResult | None, str]:
    """The result and how it was had, or else why it failed."""
    with _netcdf_lock, suppress(InputError):
        saved = result_of(load(path))
        if job.would_repeat(saved):
            return saved, f"reused from {path}"
    try:
        result = job.run(progress)
    except InputError as error:
        return None, str(error)
    except Exception as error:  # whatever it is, the other fits are still worth having
        return None, f"{type(error).__name__}: {error}"
    with _netcdf_lock:
        Fit(result).save(path)  # a full disk would fail the later fits too, so it ends the command
    return result, f"{result.provenance.seconds:.0f} s"


def report(
    paths: list[Path],
    out: Path,
    test: str | None,
    reading: Reading,
    roles: Roles,
    folds: Folds,
    n_jobs: int | None,
) -> None:
    dialect = dialect_of(reading, roles)
    for name in _OUTPUTS:
        require_new(out / name, *paths, *filter(None, [test]))
    distinct = len({path.stem for path in paths}) == len(set(paths))
    results = {path.stem if distinct else str(path): result_of(load(path)) for path in paths}
    if test and not roles.target:
        raise InputError("--test needs --target, the column of the outcome.")
    setups = [result.setup for result in results.values()]
    held_out = read_new_rows(test, dialect, roles.or_as_in(*setups), *setups) if test else None
    _report(results, {}, out, held_out, folds, n_jobs, None)


def _report(
    results: dict[str, FitResult],
    failures: dict[str, str],
    out: Path,
    held_out: Observations | None,
    folds: Folds,
    n_jobs: int | None,
    progress: bool | None,
) -> None:
    assessments = assess_all(results, folds, n_jobs, progress)
    comparison = Comparison(assessments, failures)
    given = held_out or Observations(None)
    with progress_bar("report", progress) as advance:
        advance("drawing", 0, 1)
        page = comparison.save_report(
            out, given.X, bags=given.bags, offset=given.offset, **given.response
        )
        advance("written", 1, 1)
    formats = {name: f"{{:{style}}}".format for name, style in _SHOWN.items()}
    table = comparison.table[["verdict", *_SHOWN]].rename_axis(None)
    unreliable = [item.label for item in assessments if not item.validation.reliable]
    table = table.assign(elpd=table["elpd"].mask(table.index.isin(unreliable)))
    if table["log_evidence"].isna().all():
        table = table.drop(columns=["log_evidence", "probability"])
    print(table.to_string(formatters=formats, na_rep="-"), end="\n\n")
    verdicts = write_verdicts(assessments)
    reasons = [f"{x.label}: {x.reason}." for x in assessments if x.verdict != "reference"]
    reasons += [f"{label} failed: {reason}" for label, reason in failures.items()]
    advice = [f"{labels}: {text}" for labels, text in verdicts.advice]
    for sentences in filter(None, (*in_plain_text(assessments), verdicts.trust, reasons, advice)):
        print(
            "\n".join(textwrap.fill(text, 100, subsequent_indent="  ") for text in sentences),
            end="\n\n",
        )
    notify(f"Wrote {page}.")


def _file_names(labels: list[str], folder: Path) -> list[Path]:
    """A file per label, distinct even where the file system ignores case."""
    stems: list[str] = []
    for label in labels:
        stem = re.sub(r"[^a-z0-9.]+", "-", label.lower()).strip("-")[:120]
        stems.append(f"{stem}_{len(stems) + 1}" if stem in stems else stem)
    return [folder / f"{stem}.nc" for stem in stems]
