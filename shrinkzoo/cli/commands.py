"""What each command does. Results go to standard output, and the rest to standard error."""

import json
import re
import sys
import textwrap
from pathlib import Path
from typing import Any

import pandas as pd

from shrinkzoo.analysis import comparison
from shrinkzoo.analysis.fit import Fit, load
from shrinkzoo.analysis.folds import check_folds
from shrinkzoo.analysis.report.findings import write_findings
from shrinkzoo.analysis.rows import encode_rows
from shrinkzoo.analysis.survivors import survivors
from shrinkzoo.cli.task import Table, Task
from shrinkzoo.data.writing import to_csv
from shrinkzoo.errors import InputError
from shrinkzoo.files import replacing, require_writable
from shrinkzoo.job import Job
from shrinkzoo.progress import notify, progress_bar
from shrinkzoo.runtime import computing_on

_SHOWN = {
    "parameters": ",.0f",
    "seconds": ".1f",
    "r_hat": ".3f",
    "ess": ".0f",
    "divergences": ".0f",
    "k_hat": ".2f",
    "elpd": ".1f",
    "pareto_k": ".2f",
}


def fit(task: Task, prior: str | None, method: str, out: Path, progress: bool | None) -> None:
    _require_new(out, task.data)
    job = Job.check(task.pose(prior), method, task.seed, task.device)
    for notice in job.problem.setup.notices:
        notify(notice)
    result = job.run(progress)
    result.save(out)
    print(_format_summary(result.summary()))
    _tell_diagnostics(result)
    notify(f"Saved {out}.")


def compare(
    task: Task,
    priors: list[str] | None,
    methods: list[str],
    out: Path,
    test: str | None,
    folds: int | None,
    progress: bool | None,
) -> None:
    jobs = {}
    for prior in priors or [""]:
        problem = task.pose(prior if priors else None)
        for method in methods:
            label = f"{prior.strip() or problem.target.prior.name}/{method.strip()}"
            jobs[label] = Job.check(problem, method, task.seed, task.device)
    paths = dict(zip(jobs, _file_names(list(jobs), out / "fits"), strict=True))
    for path in (out / "report.html", out / "comparison.csv", *paths.values()):
        _require_new(path, task.data)
    setup, training = problem.setup, problem.training
    if held := _held_out(test, task.target, task.bag, task.offset):  # refuse them before the fits
        rows = encode_rows(setup, training, held["X"], held["bags"])
        rows = rows.shifted(setup, training, held["offset"], held["X"])
        setup.outcome.encode(rows.column(held["y"], held["X"]))
    if folds is not None:
        check_folds(training, folds)
    for notice in dict.fromkeys(x for job in jobs.values() for x in job.problem.setup.notices):
        notify(notice)
    fits = {}
    for number, (label, job) in enumerate(jobs.items(), start=1):
        try:
            fits[label] = job.run(progress)
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        fits[label].save(paths[label])
        state = "converged" if fits[label].diagnostics.converged else "NOT converged"
        notify(f"[{number}/{len(jobs)}] {label}: {state}, {fits[label].diagnostics.seconds:.0f} s")
    with computing_on(task.device):
        _report(fits, out, held, folds, progress)


def report(
    paths: list[Path],
    out: Path,
    test: str | None,
    target: str | None,
    bag: str | None,
    offset: str | None,
    folds: int | None,
) -> None:
    require_writable(out / "report.html")
    distinct = len({path.stem for path in paths}) == len(set(paths))
    fits = {path.stem if distinct else str(path): load(path) for path in paths}
    if test and not target:
        raise InputError("--test needs --target, the column to predict.")
    for saved in fits.values():
        bag, offset = bag or saved._setup.bag_column, offset or saved._setup.offset_column
    held = _held_out(test, target, bag, offset)
    _report(fits, out, held, folds, None)


def prune(
    path: Path, out: Path, sigmas: float | None, tolerance: float | None, keep: int | None
) -> None:
    _require_new(out, path)
    saved = load(path)
    pruned = saved.prune(sigmas=sigmas, tolerance=tolerance, keep=keep)
    pruned.save(out)
    print(f"Kept {pruned.num_parameters:,} of {saved.num_parameters:,} parameters.")
    for layer in survivors(pruned):
        print(
            f"  {layer.name}: {layer.weights:,} of {layer.all_weights:,} weights, "
            f"reading {layer.reads:,} of {layer.all_reads:,} inputs"
        )
    notify(f"Saved {out}.")


def export(path: Path, out: Path) -> None:
    _require_new(out, path)
    load(path).to_onnx(out)
    notify(f"Wrote {out}.")


def summary(path: Path, style: str, prob: float) -> None:
    saved = load(path)
    table = saved.summary(prob)
    for notice in saved.notices:
        notify(notice)
    if style == "csv":
        sys.stdout.write(to_csv(table))
    elif style == "json":
        records = table.astype(object).where(table.abs() < float("inf"), None).reset_index()
        print(json.dumps(records.to_dict("records"), indent=2))
    else:
        print(_format_summary(table))
    _tell_diagnostics(saved)


def predict(
    path: Path,
    data: str,
    bag: str | None,
    offset: str | None,
    out: Path | None,
    prob: float,
    kind: str,
    device: str | None,
) -> None:
    if out is not None:
        _require_new(out, data, path)
    saved, table = load(path), Table.read(data)
    bags = table.column(bag or saved._setup.bag_column)
    shift = table.column(offset or saved._setup.offset_column)
    with computing_on(device):
        predicted = saved.predict(table.frame, bags, prob, offset=shift, kind=kind)
    text = to_csv(predicted, index=bags is not None)
    if out is None:
        sys.stdout.write(text)
    else:
        with replacing(out) as temporary:
            temporary.write_text(text, encoding="utf-8")
    if not saved.diagnostics.trusted:
        _tell_diagnostics(saved)


def _held_out(
    test: str | None, target: str | None, bag: str | None, offset: str | None
) -> dict[str, Any]:
    if test is None:
        return {}
    table = Table.read(test)
    return {
        "X": table.frame,
        "y": table.column(target),
        "bags": table.column(bag),
        "offset": table.column(offset),
    }


def _report(
    fits: dict[str, Fit],
    out: Path,
    held_out: dict[str, Any],
    folds: int | None,
    progress: bool | None,
) -> None:
    result = comparison.compare(fits, folds=folds, progress=progress)
    with progress_bar("report", progress) as advance:
        advance("drawing", 0, 1)
        page = result.save_report(out, **held_out)
        advance("written", 1, 1)
    formats = {name: f"{{:{style}}}".format for name, style in _SHOWN.items()}
    table = result.table[["verdict", *_SHOWN]].rename_axis(None)
    print(table.to_string(formatters=formats, na_rep="-"), end="\n\n")
    findings = write_findings(result._assessments)
    reasons = [f"{x.label}: {x.reason}." for x in result._assessments if x.verdict != "reference"]
    advice = [f"{labels}: {text}" for labels, text in findings.advice]
    for sentences in filter(None, (findings.columns, findings.trust, reasons, advice)):
        print(
            "\n".join(textwrap.fill(text, 100, subsequent_indent="  ") for text in sentences),
            end="\n\n",
        )
    notify(f"Wrote {page}.")


def _format_summary(table: pd.DataFrame) -> str:
    formats = {"r_hat": "{:.3f}".format, "ess": "{:.0f}".format, "inclusion": "{:.2f}".format}
    return table.rename_axis(None).to_string(
        formatters=formats, float_format="{:.4g}".format, na_rep="-"
    )


def _tell_diagnostics(result: Fit) -> None:
    checks = result.diagnostics
    figures = f"{checks.steps:,} steps" if checks.steps else "in closed form"
    if checks.r_hat is not None:
        figures = (
            f"R-hat {checks.r_hat:.3f}, ESS {checks.ess:.0f}, {checks.divergences} divergences"
        )
    elif checks.k_hat is not None:
        figures += f", PSIS k-hat {checks.k_hat:.2f}"
    notify(f"This fit is {checks._state()} ({figures}).")
    if checks.trusted and checks.k_hat is not None:
        notify("k-hat can miss intervals that are too narrow. Compare with a sampler to be sure.")
    for problem in checks.problems:
        notify(problem)


def _file_names(labels: list[str], folder: Path) -> list[Path]:
    """A file per label, distinct even where the file system ignores case."""
    stems: list[str] = []
    for label in labels:
        stem = re.sub(r"[^a-z0-9.]+", "-", label.lower()).strip("-")[:120]
        stems.append(f"{stem}_{len(stems) + 1}" if stem in stems else stem)
    return [folder / f"{stem}.nc" for stem in stems]


def _require_new(out: Path, *inputs: str | Path) -> None:
    require_writable(out)
    if any(out.exists() and Path(path).exists() and out.samefile(path) for path in inputs):
        raise InputError(
            f"Writing {out} would overwrite this command's input. Choose another --out."
        )
