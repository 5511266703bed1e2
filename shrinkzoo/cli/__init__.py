"""The command line. Commands import JAX only once they run, so that --help is instant."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from shrinkzoo import __version__
from shrinkzoo.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[
    str, typer.Argument(help="A CSV file, or a bundled table: diabetes, iris or musk1.")
]
Saved = Annotated[Path, typer.Argument(help="A saved fit.")]
Target = Annotated[str, typer.Option(help="The column to predict.")]
Drop = Annotated[list[str] | None, typer.Option(help="A column to leave out. Repeatable.")]
Unshrunk = Annotated[list[str] | None, typer.Option(help="A column not to shrink. Repeatable.")]
Weights = Annotated[str | None, typer.Option(help="The column that holds row weights.")]
Offset = Annotated[
    str | None, typer.Option(help="The column to add to the predictor, such as a log exposure.")
]
Folds = Annotated[
    int | None, typer.Option(help="Rank by this many refits, where leave-one-out is unreliable.")
]
Bag = Annotated[str | None, typer.Option(help="The column that holds each row's bag id.")]
Model = Annotated[
    str | None, typer.Option(help="linear, mlp or mil. By default linear, or mil with --bag.")
]
Test = Annotated[str | None, typer.Option(help="Held-out rows, for the frontier and calibration.")]
Likelihood = Annotated[str, typer.Option(help="See 'shrinkzoo list'. auto chooses from y.")]
Standardize = Annotated[bool, typer.Option(help="State the prior's scales in standardized units.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same fit.")]
Device = Annotated[str | None, typer.Option(help="cpu, gpu or such as gpu:1. By default, JAX's.")]
Progress = Annotated[
    bool | None, typer.Option("--progress/--no-progress", help="By default, bars on a terminal.")
]
Prob = Annotated[float, typer.Option(help="The probability that each interval holds.")]
Folder = Annotated[Path, typer.Option(help="The folder to write to.")]

_PRIOR_HELP = (
    "A name, or such as 'horseshoe(expected_nonzero=10)'. By default regularized-horseshoe, or "
    "ard for a network."
)


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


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
def compare(
    data: Data,
    target: Target,
    out: Folder,
    prior: Annotated[list[str] | None, typer.Option(help=f"{_PRIOR_HELP} Repeatable.")] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="Repeatable. By default nuts, svi and vadam.")
    ] = None,
    bag: Bag = None,
    model: Model = None,
    likelihood: Likelihood = "auto",
    drop: Drop = None,
    unshrunk: Unshrunk = None,
    weights: Weights = None,
    offset: Offset = None,
    standardize: Standardize = True,
    likelihood_weight: Annotated[float, typer.Option(help="Tempers the whole likelihood.")] = 1.0,
    test: Test = None,
    folds: Folds = None,
    seed: Seed = 0,
    device: Device = None,
    progress: Progress = None,
) -> None:
    """Fit every prior with every method, and write a report."""
    from shrinkzoo.cli import commands
    from shrinkzoo.cli.task import Task

    task = Task(
        data,
        target,
        bag,
        drop,
        unshrunk,
        weights,
        offset,
        model,
        likelihood,
        standardize,
        likelihood_weight,
        seed,
        device,
    )
    commands.compare(task, prior, method or ["nuts", "svi", "vadam"], out, test, folds, progress)


@app.command()
def fit(
    data: Data,
    target: Target,
    out: Annotated[Path, typer.Option(help="The netCDF file to write.")],
    prior: Annotated[str | None, typer.Option(help=_PRIOR_HELP)] = None,
    method: Annotated[str, typer.Option(help="See 'shrinkzoo list'.")] = "auto",
    bag: Bag = None,
    model: Model = None,
    likelihood: Likelihood = "auto",
    drop: Drop = None,
    unshrunk: Unshrunk = None,
    weights: Weights = None,
    offset: Offset = None,
    standardize: Standardize = True,
    likelihood_weight: Annotated[
        float | None,
        typer.Option(
            help="Tempers the whole likelihood. By default 1, or validated for a network."
        ),
    ] = None,
    seed: Seed = 0,
    device: Device = None,
    progress: Progress = None,
) -> None:
    """Fit one model and save it."""
    from shrinkzoo.cli import commands
    from shrinkzoo.cli.task import Task

    task = Task(
        data,
        target,
        bag,
        drop,
        unshrunk,
        weights,
        offset,
        model,
        likelihood,
        standardize,
        likelihood_weight,
        seed,
        device,
    )
    commands.fit(task, prior, method, out, progress)


@app.command()
def summary(
    fit: Saved,
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format.TABLE,
    prob: Prob = 0.9,
) -> None:
    """Print a saved fit's coefficients, or the relevance of a network's inputs."""
    from shrinkzoo.cli import commands

    commands.summary(fit, format, prob)


@app.command()
def predict(
    fit: Saved,
    data: Data,
    out: Annotated[Path | None, typer.Option(help="By default, standard output.")] = None,
    bag: Annotated[
        str | None, typer.Option(help="The column of bag ids, if it has a new name.")
    ] = None,
    offset: Annotated[
        str | None, typer.Option(help="The column of offsets, if it has a new name.")
    ] = None,
    prob: Prob = 0.9,
    kind: Annotated[
        str, typer.Option(help="observation, or mean to leave out the noise.")
    ] = "observation",
    device: Device = None,
) -> None:
    """Predict each row or bag of a table, as CSV."""
    from shrinkzoo.cli import commands

    commands.predict(fit, data, bag, offset, out, prob, kind, device)


@app.command()
def prune(
    fit: Saved,
    out: Annotated[Path, typer.Option(help="The netCDF file to write.")],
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
def export(fit: Saved, out: Annotated[Path, typer.Option(help="The ONNX file to write.")]) -> None:
    """Write a saved fit's mean network as an ONNX model."""
    from shrinkzoo.cli import commands

    commands.export(fit, out)


@app.command()
def report(
    fits: Annotated[list[Path], typer.Argument(help="Saved fits.")],
    out: Folder,
    test: Test = None,
    target: Annotated[str | None, typer.Option(help="The column of --test to predict.")] = None,
    bag: Bag = None,
    offset: Offset = None,
    folds: Folds = None,
) -> None:
    """Compare saved fits, and write a report."""
    from shrinkzoo.cli import commands

    commands.report(fits, out, test, target, bag, offset, folds)


@app.command(name="list")
def list_choices() -> None:
    """Show the choices, what combines with what, and the devices found."""
    from shrinkzoo.cli.catalogue import catalogue

    print(catalogue())


def main() -> None:
    try:
        app(prog_name="shrinkzoo")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
