"""The commands on one fit. Results go to standard output, and the rest to standard error."""

import json
import sys
from pathlib import Path

import pandas as pd

from shrinkzoo.analysis.pruning.survivors import survivors
from shrinkzoo.cli.task import Table, Task
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.writing import to_csv, write_csv
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.runtime.files import require_new
from shrinkzoo.runtime.progress import notify
from shrinkzoo.workflow.fit import Fit, load
from shrinkzoo.workflow.job import Job
from shrinkzoo.workflow.problem import prior_for


def fit(
    task: Task,
    prior: str | None,
    method: str,
    out: Path,
    checkpoint: Path | None,
    progress: bool | None,
) -> None:
    require_new(out, task.data)
    job = Job.check(task.pose(prior_for(method, prior), method), method, task.seed, task.device)
    for notice in job.problem.setup.notices:
        notify(notice)
    _finish(job.run(progress, checkpoint), out)


def update(
    path: Path,
    data: str,
    dialect: Dialect,
    bag: str | None,
    weights: str | None,
    offset: str | None,
    out: Path,
    refit: bool,
    progress: bool | None,
) -> None:
    require_new(out, data, path)
    table = Table.read(data, dialect, (saved := load(path))._setup)
    names = (
        dialect.target,
        bag or saved._setup.bag_column,
        weights,
        offset or saved._setup.offset_column,
    )
    y, bags, counts, shift = map(table.column, names)
    X = table.inputs(saved._setup)
    _finish(
        saved.update(X, y, bags, weights=counts, offset=shift, refit=refit, progress=progress), out
    )


def _finish(result: Fit, out: Path) -> None:
    result.save(out)
    print(_format_summary(result.summary()))
    _tell_diagnostics(result)
    notify(f"Saved {out}.")


def prune(
    path: Path, out: Path, sigmas: float | None, tolerance: float | None, keep: int | None
) -> None:
    require_new(out, path)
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
    require_new(out, path)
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
    dialect: Dialect,
    bag: str | None,
    offset: str | None,
    out: Path | None,
    prob: float,
    kind: str,
    device: str | None,
) -> None:
    if out is not None:
        require_new(out, data, path)
    table = Table.read(data, dialect, (saved := load(path))._setup)
    bags = table.column(bag or saved._setup.bag_column)
    shift = table.column(offset or saved._setup.offset_column)
    with computing_on(device):
        predicted = saved.predict(table.inputs(saved._setup), bags, prob, offset=shift, kind=kind)
    if out is None:
        sys.stdout.write(to_csv(predicted, index=bags is not None))
    else:
        write_csv(predicted, out, index=bags is not None)
    if not saved.diagnostics.trusted:
        _tell_diagnostics(saved)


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
