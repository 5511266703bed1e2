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

Data = Annotated[str, typer.Argument(help="A CSV file, or a bundled table: diabetes or iris.")]
Saved = Annotated[Path, typer.Argument(help="A saved fit.")]
Target = Annotated[str, typer.Option(help="The column to predict.")]
Drop = Annotated[list[str] | None, typer.Option(help="A column to leave out. Repeatable.")]
Unshrunk = Annotated[list[str] | None, typer.Option(help="A column not to shrink. Repeatable.")]
Weights = Annotated[str | None, typer.Option(help="The column that holds row weights.")]
Model = Annotated[str, typer.Option(help="See 'shrinkzoo list'.")]
Likelihood = Annotated[
    str, typer.Option(help="normal, bernoulli or categorical; auto chooses from y.")
]
Standardize = Annotated[bool, typer.Option(help="State the prior's scales in standardized units.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same fit.")]
Device = Annotated[str | None, typer.Option(help="cpu, gpu or such as gpu:1. By default, JAX's.")]
Progress = Annotated[
    bool | None, typer.Option("--progress/--no-progress", help="By default, bars on a terminal.")
]
Prob = Annotated[float, typer.Option(help="The probability that each interval holds.")]
Folder = Annotated[Path, typer.Option(help="The folder to write to.")]

_PRIOR_HELP = (
    "A name, or such as 'horseshoe(expected_nonzero=10)'. By default regularized-horseshoe."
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
    model: Model = "linear",
    likelihood: Likelihood = "auto",
    drop: Drop = None,
    unshrunk: Unshrunk = None,
    weights: Weights = None,
    standardize: Standardize = True,
    seed: Seed = 0,
    device: Device = None,
    progress: Progress = None,
) -> None:
    """Fit every prior with every method, and write a report."""
    from shrinkzoo.cli import commands

    task = commands.Task(
        data, target, drop, unshrunk, weights, model, likelihood, standardize, seed, device
    )
    commands.compare(task, prior, method or ["nuts", "svi", "vadam"], out, progress)


@app.command()
def fit(
    data: Data,
    target: Target,
    out: Annotated[Path, typer.Option(help="The netCDF file to write.")],
    prior: Annotated[str | None, typer.Option(help=_PRIOR_HELP)] = None,
    method: Annotated[str, typer.Option(help="nuts, svi or vadam; auto is nuts.")] = "auto",
    model: Model = "linear",
    likelihood: Likelihood = "auto",
    drop: Drop = None,
    unshrunk: Unshrunk = None,
    weights: Weights = None,
    standardize: Standardize = True,
    seed: Seed = 0,
    device: Device = None,
    progress: Progress = None,
) -> None:
    """Fit one model and save it."""
    from shrinkzoo.cli import commands

    task = commands.Task(
        data, target, drop, unshrunk, weights, model, likelihood, standardize, seed, device
    )
    commands.fit(task, prior, method, out, progress)


@app.command()
def summary(
    fit: Saved,
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format.TABLE,
    prob: Prob = 0.9,
) -> None:
    """Print a saved fit's coefficients."""
    from shrinkzoo.cli import commands

    commands.summary(fit, format, prob)


@app.command()
def predict(
    fit: Saved,
    data: Data,
    out: Annotated[Path | None, typer.Option(help="By default, standard output.")] = None,
    prob: Prob = 0.9,
    kind: Annotated[
        str, typer.Option(help="observation, or mean to leave out the noise.")
    ] = "observation",
    device: Device = None,
) -> None:
    """Predict each row of a table, as CSV."""
    from shrinkzoo.cli import commands

    commands.predict(fit, data, out, prob, kind, device)


@app.command()
def report(fits: Annotated[list[Path], typer.Argument(help="Saved fits.")], out: Folder) -> None:
    """Compare saved fits, and write a report."""
    from shrinkzoo.cli import commands

    commands.report(fits, out)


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
