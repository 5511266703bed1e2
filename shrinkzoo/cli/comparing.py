"""The commands that write a report."""

import re
import textwrap
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from shrinkzoo.analysis.predict.new_rows import encode_rows
from shrinkzoo.analysis.report.findings import write_findings
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.cli.task import Table, Task
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.errors import InputError
from shrinkzoo.inference import METHODS
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.runtime.files import require_new
from shrinkzoo.runtime.parallel import run_all
from shrinkzoo.runtime.progress import notify, progress_bar
from shrinkzoo.workflow import comparison
from shrinkzoo.workflow.fit import Fit, load
from shrinkzoo.workflow.folds import check_folds
from shrinkzoo.workflow.job import Job
from shrinkzoo.workflow.problem import Problem, is_auto, prior_for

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
    folds: int | None,
    n_jobs: int | None,
    progress: bool | None,
) -> None:
    jobs, failures = _plan(task, priors, methods)
    paths = dict(zip(jobs, _file_names(list(jobs), out / "fits"), strict=True))
    for path in (*(out / name for name in _OUTPUTS), *paths.values()):
        require_new(path, task.data, test or task.data)
    setup, training = (problem := next(iter(jobs.values())).problem).setup, problem.training
    held = _held_out(test, task.dialect, [setup], task.target, task.bag, task.offset)
    if held:  # refuse them before the fits
        rows = encode_rows(setup, training, held["X"], held["bags"])
        rows.shifted(setup, training, held["offset"], held["X"]).scored(setup, held["y"], held["X"])
    if folds is not None:
        check_folds(training, folds)
    for notice in dict.fromkeys(x for job in jobs.values() for x in job.problem.setup.notices):
        notify(notice)
    for label, reason in failures.items():
        notify(f"Left out {label}. {reason}")
    fits = {}
    tasks = [partial(_reuse_or_run, job, paths[label]) for label, job in jobs.items()]
    outcomes = zip(jobs, run_all(tasks, n_jobs, progress), strict=True)
    for number, (label, (fit, how)) in enumerate(outcomes, start=1):
        if fit is None:
            failures[label], how = how, f"FAILED. {how}"
        else:
            fits[label] = fit
            how = f"{'converged' if fit.diagnostics.converged else 'NOT converged'}, {how}"
        notify(f"[{number}/{len(jobs)}] {label}: {how}")
    if not fits:
        raise _nothing_left(failures)
    with computing_on(task.device):
        _report(fits, failures, out, held, folds, n_jobs, progress)


def _plan(
    task: Task, priors: list[str] | None, methods: list[str]
) -> tuple[dict[str, Job], dict[str, str]]:
    """The jobs, and why the other pairs of a prior and a method cannot work."""
    for method in methods:  # a slip in an option is no such pair
        if not is_auto(method):
            METHODS.resolve(method)
    jobs, failures, problems = {}, {}, dict[str | None, Problem]()
    wanted: list[str | None] = [*priors] if priors else [None]
    for given, method in product(wanted, methods):
        if (prior := prior_for(method, given)) not in problems:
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
    if len(reasons := set(failures.values())) == 1:
        return InputError(reasons.pop())
    return InputError("\n".join(["No fit is left.", *(f"{x}: {failures[x]}" for x in failures)]))


def _reuse_or_run(job: Job, path: Path, progress: bool | None) -> tuple[Fit | None, str]:
    """The fit and how it was had, or else why it failed."""
    with suppress(InputError):
        if job.would_repeat(saved := load(path)):
            return saved, f"reused from {path}"
    try:
        (fit := job.run(progress)).save(path)
    except Exception as error:  # whatever it is, the other fits are still worth having
        return None, str(error) if isinstance(
            error, InputError
        ) else f"{type(error).__name__}: {error}"
    return fit, f"{fit.diagnostics.seconds:.0f} s"


def report(
    paths: list[Path],
    out: Path,
    test: str | None,
    dialect: Dialect,
    target: str | None,
    bag: str | None,
    offset: str | None,
    folds: int | None,
    n_jobs: int | None,
) -> None:
    for name in _OUTPUTS:
        require_new(out / name, *paths, *filter(None, [test]))
    distinct = len({path.stem for path in paths}) == len(set(paths))
    fits = {path.stem if distinct else str(path): load(path) for path in paths}
    if test and not target:
        raise InputError("--test needs --target, the column to predict.")
    for setup in (setups := [fit._setup for fit in fits.values()]):
        bag, offset = bag or setup.bag_column, offset or setup.offset_column
    _report(
        fits, {}, out, _held_out(test, dialect, setups, target, bag, offset), folds, n_jobs, None
    )


def _held_out(
    test: str | None, dialect: Dialect, setups: list[Setup], *columns: str | None
) -> dict[str, Any]:
    """`columns` name the target, the bag ids and the offset."""
    if test is None:
        return {}
    table = Table.read(test, dialect, *setups)
    named = dict(zip(("y", "bags", "offset"), map(table.column, columns), strict=True))
    return {"X": table.inputs(*setups)} | named


def _report(
    fits: dict[str, Fit],
    failures: dict[str, str],
    out: Path,
    held_out: dict[str, Any],
    folds: int | None,
    n_jobs: int | None,
    progress: bool | None,
) -> None:
    assessments = comparison.compare(
        fits, folds=folds, n_jobs=n_jobs, progress=progress
    )._assessments
    result = comparison.Comparison(assessments, failures)
    with progress_bar("report", progress) as advance:
        advance("drawing", 0, 1)
        page = result.save_report(out, **held_out)
        advance("written", 1, 1)
    formats = {name: f"{{:{style}}}".format for name, style in _SHOWN.items()}
    table = result.table[["verdict", *_SHOWN]].rename_axis(None)
    if table["log_evidence"].isna().all():
        table = table.drop(columns=["log_evidence", "probability"])
    print(table.to_string(formatters=formats, na_rep="-"), end="\n\n")
    findings = write_findings(assessments)
    reasons = [f"{x.label}: {x.reason}." for x in assessments if x.verdict != "reference"]
    reasons += [f"{label} failed: {reason}" for label, reason in failures.items()]
    advice = [f"{labels}: {text}" for labels, text in findings.advice]
    for sentences in filter(None, (findings.columns, findings.trust, reasons, advice)):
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
