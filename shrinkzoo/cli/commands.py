"""The commands that make a fit, or apply one."""

import sys
from pathlib import Path

from shrinkzoo.analysis.predict import tables
from shrinkzoo.analysis.pruning.survivors import survivors
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.cli.options import Reading
from shrinkzoo.cli.printing import format_table, tell_diagnostics
from shrinkzoo.cli.table import Roles, dialect_of, read_new_rows
from shrinkzoo.cli.task import Task
from shrinkzoo.data.io.writing import to_csv, write_csv
from shrinkzoo.data.observations import Observations
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.runtime.files import require_new
from shrinkzoo.runtime.progress import notify
from shrinkzoo.workflow import updating
from shrinkzoo.workflow.fit import Fit, load, result_of, warn_unless_converged
from shrinkzoo.workflow.job import Job
from shrinkzoo.workflow.problem import announce, prior_for

_PIXELS_SHOWN = 10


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
    task.forget_table()
    announce([job.problem])
    _finish(Fit(job.run(progress, checkpoint)), out)


def update(
    path: Path,
    data: str,
    reading: Reading,
    roles: Roles,
    out: Path,
    refit: bool,
    progress: bool | None,
) -> None:
    require_new(out, data, path)
    earlier = result_of(load(path))
    given = _new_rows(data, reading, roles, earlier)
    result = updating.update(earlier, given, refit, progress)
    warn_unless_converged(result, stacklevel=1)
    _finish(Fit(result), out)


def _new_rows(data: str, reading: Reading, roles: Roles, result: FitResult) -> Observations:
    setup = result.setup
    return read_new_rows(data, dialect_of(reading, roles), roles.or_as_in(setup), setup)


def _finish(fitted: Fit, out: Path) -> None:
    fitted.save(out)
    summary = fitted.summary()
    if result_of(fitted).setup.model.image and len(summary) > _PIXELS_SHOWN:
        notify(f"These are the {_PIXELS_SHOWN} most relevant pixels. shrinkzoo summary lists all.")
        summary = summary.nlargest(_PIXELS_SHOWN, "relevance")
    print(format_table(summary))
    tell_diagnostics(fitted.diagnostics)
    notify(f"Saved {out}.")


def prune(
    path: Path, out: Path, sigmas: float | None, tolerance: float | None, keep: int | None
) -> None:
    require_new(out, path)
    saved = load(path)
    pruned = saved.prune(sigmas=sigmas, tolerance=tolerance, keep=keep)
    pruned.save(out)
    print(f"Kept {pruned.num_parameters:,} of {saved.num_parameters:,} parameters.")
    result = result_of(pruned)
    if pruned.multiply_adds is not None and not result.setup.has_coefficients:
        print(f"That leaves {pruned.multiply_adds:,} of {saved.multiply_adds:,} multiply-adds.")
    if result.num_members > 1:
        print(f"Summed over the {result.num_members} members of the mixture:")
    for layer in survivors(result):
        print(
            f"  {layer.name}: {layer.weights:,} of {layer.all_weights:,} weights, "
            f"reading {layer.reads:,} of {layer.all_reads:,} {layer.read}"
        )
    notify(f"Saved {out}.")


def export(path: Path, out: Path) -> None:
    require_new(out, path)
    load(path).to_onnx(out)
    notify(f"Wrote {out}.")


def predict(
    path: Path,
    data: str,
    reading: Reading,
    roles: Roles,
    out: Path | None,
    prob: float,
    kind: str,
    times: list[float],
    device: str | None,
) -> None:
    if out is not None:
        require_new(out, data, path)
    saved = load(path)
    given = _new_rows(data, reading, roles, result_of(saved))
    with computing_on(device):
        predicted = tables.predict([result_of(saved)], given, prob, kind)
        if times:
            chances = tables.survival(result_of(saved), given, list(dict.fromkeys(times)))
            predicted = predicted.join(chances.rename(columns="survival({:.15g})".format))
    if out is None:
        sys.stdout.write(to_csv(predicted, index=given.bags is not None))
    else:
        write_csv(predicted, out, index=given.bags is not None)
    if not saved.diagnostics.trusted:
        tell_diagnostics(saved.diagnostics)
