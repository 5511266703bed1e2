"""What each command does. Results go to standard output, and the rest to standard error."""

import json
import re
import sys
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from shrinkzoo.analysis import comparison
from shrinkzoo.analysis.fit import Fit, load
from shrinkzoo.analysis.report.findings import write_findings
from shrinkzoo.data.reading import read_table
from shrinkzoo.data.writing import to_csv
from shrinkzoo.errors import InputError, suggestion
from shrinkzoo.files import replacing, require_writable
from shrinkzoo.fitting import Job
from shrinkzoo.problem import Problem, pose
from shrinkzoo.progress import notify, progress_bar
from shrinkzoo.runtime import computing_on

_SHOWN = {
    "seconds": ".1f",
    "r_hat": ".3f",
    "ess": ".0f",
    "divergences": ".0f",
    "k_hat": ".2f",
    "elpd_loo": ".1f",
    "pareto_k": ".2f",
}


@dataclass(frozen=True)
class Task:
    """The options that `fit` and `compare` share."""

    data: str
    target: str
    drop: list[str] | None
    unshrunk: list[str] | None
    weights: str | None
    model: str
    likelihood: str
    standardize: bool
    seed: int
    device: str | None

    @cached_property
    def frame(self) -> pd.DataFrame:
        return read_table(self.data)

    def pose(self, prior: str | None) -> Problem:
        frame = self.frame
        removed = [self.target, *(self.drop or []), *([self.weights] if self.weights else [])]
        for name in removed:
            if name not in frame.columns:
                advice = suggestion(name, frame.columns)
                raise InputError(f"{self.data} has no column {name!r}. {advice}")
        return pose(
            frame.drop(columns=removed),
            frame[self.target],
            model=self.model,
            likelihood=self.likelihood,
            prior=prior,
            weights=frame[self.weights] if self.weights else None,
            unshrunk=self.unshrunk or (),
            standardize=self.standardize,
        )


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
    task: Task, priors: list[str] | None, methods: list[str], out: Path, progress: bool | None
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
    for notice in problem.setup.notices:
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
        _report(fits, out, progress)


def report(paths: list[Path], out: Path) -> None:
    require_writable(out / "report.html")
    distinct = len({path.stem for path in paths}) == len(set(paths))
    _report({path.stem if distinct else str(path): load(path) for path in paths}, out, None)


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
    path: Path, data: str, out: Path | None, prob: float, kind: str, device: str | None
) -> None:
    if out is not None:
        _require_new(out, data, path)
    saved = load(path)
    with computing_on(device):
        text = to_csv(saved.predict(read_table(data), prob=prob, kind=kind), index=False)
    if out is None:
        sys.stdout.write(text)
    else:
        with replacing(out) as temporary:
            temporary.write_text(text, encoding="utf-8")
    if not saved.diagnostics.trusted:
        _tell_diagnostics(saved)


def _report(fits: dict[str, Fit], out: Path, progress: bool | None) -> None:
    with progress_bar("report", progress) as advance:
        advance("comparing", 0, 2)
        result = comparison.compare(fits)
        advance("drawing", 1, 2)
        page = result.save_report(out)
        advance("written", 2, 2)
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
    figures = (
        f"R-hat {checks.r_hat:.3f}, ESS {checks.ess:.0f}, {checks.divergences} divergences"
        if checks.k_hat is None
        else f"{checks.steps:,} steps, PSIS k-hat {checks.k_hat:.2f}"
    )
    notify(f"This fit is {checks._state()} ({figures}).")
    if checks.trusted and checks.k_hat is not None:
        notify("k-hat can miss intervals that are too narrow. Compare with nuts to be sure.")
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
