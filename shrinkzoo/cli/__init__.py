"""The command line. Commands import JAX only once they run, so that --help is instant."""

import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from shrinkzoo.cli import options
from shrinkzoo.cli.cache import CACHE_FAILURE, keep_compiled_code, mend_cache
from shrinkzoo.cli.garbage import collect_garbage_rarely
from shrinkzoo.cli.groups import with_option_groups
from shrinkzoo.cli.interrupt import promptly_interruptible
from shrinkzoo.cli.streams import checked_streams, tell
from shrinkzoo.errors import InputError
from shrinkzoo.runtime.gpu_settings import prepare_own_process
from shrinkzoo.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


Style = Annotated[Format, typer.Option(case_sensitive=False)]
Plot = Annotated[Path | None, typer.Option(help="Also draw it, as a PNG, PDF or SVG file.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"shrinkzoo {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Sparse Bayesian models: swap shrinkage priors by name, and check approximations with NUTS."""


@app.command()
@with_option_groups
def compare(
    *,
    data: options.Data,
    target: options.Target,
    out: options.Folder,
    prior: Annotated[
        list[str] | None, typer.Option(help=f"{options.PRIOR_HELP} Repeatable.")
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="Repeatable. By default nuts, svi and vadam.")
    ] = None,
    modelling: options.Modelling,
    likelihood_weight: Annotated[float, typer.Option(help="Tempers the whole likelihood.")] = 1.0,
    test: options.Test = None,
    folds: options.Folds = None,
    fold_groups: options.FoldGroups = None,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    progress: options.Progress = None,
    reading: options.Reading,
) -> None:
    """Fit every prior with every method, and write a report."""
    from shrinkzoo.cli import comparing
    from shrinkzoo.cli.task import Task
    from shrinkzoo.workflow.refit import Folds

    task = Task(data, target, modelling, reading, likelihood_weight, seed, device)
    methods = method or ["nuts", "svi", "vadam"]
    comparing.compare(task, prior, methods, out, test, Folds(folds, fold_groups), jobs, progress)


@app.command()
@with_option_groups
def fit(
    *,
    data: options.Data,
    target: options.Target,
    out: options.NewFit,
    prior: Annotated[str | None, typer.Option(help=options.PRIOR_HELP)] = None,
    method: Annotated[str, typer.Option(help="See 'shrinkzoo list'.")] = "auto",
    modelling: options.Modelling,
    likelihood_weight: Annotated[
        float | None,
        typer.Option(
            help="Tempers the whole likelihood. By default 1, or validated for a network."
        ),
    ] = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(help="A folder for the progress, from which a second run goes on."),
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    progress: options.Progress = None,
    reading: options.Reading,
) -> None:
    """Fit one model and save it."""
    from shrinkzoo.cli import commands
    from shrinkzoo.cli.task import Task

    task = Task(data, target, modelling, reading, likelihood_weight, seed, device)
    commands.fit(task, prior, method, out, checkpoint, progress)


@app.command()
def summary(
    fit: options.Saved,
    format: Style = Format.TABLE,
    prob: options.Prob = 0.9,
    groups: Annotated[
        bool, typer.Option("--groups", help="Print each group's effects instead.")
    ] = False,
    detail: Annotated[
        bool, typer.Option("--detail", help="Add the median, p_direction, ess_tail and mcse.")
    ] = False,
    exponentiate: Annotated[
        bool, typer.Option("--exponentiate", help="Give odds, rate, hazard or time ratios.")
    ] = False,
    per_sd: Annotated[bool, typer.Option("--per-sd", help="For one sd of each predictor.")] = False,
) -> None:
    """Print a saved fit's coefficients, or the relevance of a network's inputs."""
    from shrinkzoo.cli import answers

    answers.summary(
        fit, format, prob, groups, detail=detail, exponentiate=exponentiate, per_sd=per_sd
    )


@app.command()
def select(
    fit: options.Saved,
    fdr: Annotated[float, typer.Option(help="The Bayesian false discovery rate.")] = 0.1,
    negligible: Annotated[
        float | None,
        typer.Option(
            help="The largest effect that does not count, on the linear predictor for one sd of a "
            "predictor. By default half a standard error or more, as the prior needs."
        ),
    ] = None,
    sets: Annotated[bool, typer.Option("--sets", help="Print the credible sets instead.")] = False,
    coverage: Annotated[float, typer.Option(help="The probability of each set.")] = 0.95,
    purity: Annotated[float, typer.Option(help="The least correlation within a set.")] = 0.5,
    format: Style = Format.TABLE,
    plot: Plot = None,
) -> None:
    """Print each predictor's probability of an effect, and the credible sets."""
    from shrinkzoo.cli import answers

    answers.select(fit, fdr, negligible, coverage, purity, sets, format, plot)


@app.command()
def effects(
    fit: options.Saved,
    column: Annotated[str, typer.Argument(help="The column to vary.")],
    value: Annotated[
        list[str] | None, typer.Option(help="Repeatable. By default its levels, or its range.")
    ] = None,
    contrast: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Print the difference instead: at B, less at A."),
    ] = None,
    by: Annotated[str | None, typer.Option(help="A column by whose levels to split.")] = None,
    prob: options.Prob = 0.9,
    format: Style = Format.TABLE,
    plot: Plot = None,
) -> None:
    """Print the mean prediction with one column set to each value, and the others as observed."""
    from shrinkzoo.cli import answers

    answers.effects(fit, column, value, contrast, by, prob, format, plot)


@app.command()
def check(fit: options.Saved, format: Style = Format.TABLE, plot: Plot = None) -> None:
    """Check a saved fit's model against its data."""
    from shrinkzoo.cli import answers

    answers.check(fit, format, plot)


@app.command()
@with_option_groups
def predict(
    *,
    fit: options.Saved,
    data: options.Data,
    out: Annotated[Path | None, typer.Option(help="By default, standard output.")] = None,
    bag: Annotated[
        str | None, typer.Option(help="The column of bag ids, if it has a new name.")
    ] = None,
    offset: Annotated[
        str | None, typer.Option(help="The column of offsets, if it has a new name.")
    ] = None,
    trials: Annotated[
        str | None, typer.Option(help="The column of trials, for a binomial fit. By default one.")
    ] = None,
    time: Annotated[
        list[float] | None,
        typer.Option(help="Add the probability of surviving beyond this time. Repeatable."),
    ] = None,
    prob: options.Prob = 0.9,
    kind: Annotated[
        str, typer.Option(help="observation, or mean to leave out the noise.")
    ] = "observation",
    device: options.Device = None,
    reading: options.Reading,
) -> None:
    """Predict each row or bag of a table, as CSV."""
    from shrinkzoo.cli import commands
    from shrinkzoo.cli.table import Roles

    roles = Roles(bag=bag, offset=offset, trials=trials)
    commands.predict(fit, data, reading, roles, out, prob, kind, time or [], device)


@app.command()
def prune(
    fit: options.Saved,
    out: options.NewFit,
    sigmas: Annotated[
        float | None, typer.Option(help="Drop weights within this many sds of zero.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="Drop standardized weights smaller than this.")
    ] = None,
    keep: Annotated[int | None, typer.Option(help="Keep at most this many parameters.")] = None,
) -> None:
    """Prune a saved fit; with no level given, as far as its predictions allow."""
    from shrinkzoo.cli import commands

    commands.prune(fit, out, sigmas, tolerance, keep)


@app.command()
@with_option_groups
def update(
    *,
    fit: options.Saved,
    data: options.Data,
    target: options.Target,
    out: options.NewFit,
    bag: options.Bag = None,
    weights: options.Weights = None,
    offset: options.Offset = None,
    event: options.Event = None,
    trials: options.Trials = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="Fit them together with the rows that the fit holds.")
    ] = False,
    progress: options.Progress = None,
    reading: options.Reading,
) -> None:
    """Let a saved fit learn from more rows."""
    from shrinkzoo.cli import commands
    from shrinkzoo.cli.table import Roles

    roles = Roles(target, bag, weights, offset, event, trials)
    commands.update(fit, data, reading, roles, out, refit, progress)


@app.command()
def export(
    fit: options.Saved, out: Annotated[Path, typer.Option(help="The ONNX file to write.")]
) -> None:
    """Write a saved fit's mean network as an ONNX model."""
    from shrinkzoo.cli import commands

    commands.export(fit, out)


@app.command()
@with_option_groups
def report(
    *,
    fits: Annotated[list[Path], typer.Argument(help="Saved fits.")],
    out: options.Folder,
    test: options.Test = None,
    target: Annotated[str | None, typer.Option(help="The outcome's column in --test.")] = None,
    bag: options.Bag = None,
    offset: options.Offset = None,
    event: options.Event = None,
    trials: options.Trials = None,
    folds: options.Folds = None,
    fold_groups: options.FoldGroups = None,
    jobs: options.Jobs = None,
    reading: options.Reading,
) -> None:
    """Compare saved fits, and write a report."""
    from shrinkzoo.cli import comparing
    from shrinkzoo.cli.table import Roles
    from shrinkzoo.workflow.refit import Folds

    roles = Roles(target, bag, offset=offset, events=event, trials=trials)
    comparing.report(fits, out, test, reading, roles, Folds(folds, fold_groups), jobs)


@app.command()
def reproduce(
    experiment: Annotated[
        str, typer.Argument(help="priors, linear, iris, musk, polynomial or uncertainty.")
    ],
    out: options.Folder,
    progress: options.Progress = None,
) -> None:
    """Run an experiment of the thesis or the lecture, and write a page of figures and tables."""
    from shrinkzoo import experiments

    print(experiments.reproduce(experiment, out, progress))


@app.command(name="list")
def list_choices() -> None:
    """Show the choices, what combines with what, and the devices found."""
    from shrinkzoo.cli.catalogue import catalogue

    print(catalogue())


def main() -> None:
    keep_compiled_code()
    if "jax" not in sys.modules:
        prepare_own_process()
    collect_garbage_rarely()
    try:
        with checked_streams(), promptly_interruptible(), warnings.catch_warnings():
            warnings.filterwarnings("always", CACHE_FAILURE)
            warnings.showwarning = _show_warning
            app(prog_name="shrinkzoo")
    except (InputError, OSError) as error:
        tell(f"Error: {error}")
        sys.exit(2)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    if not mend_cache(str(message)):
        tell(f"Warning: {message}")
