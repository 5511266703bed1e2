"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[
    str, typer.Argument(help="A text, Excel or Parquet file; or diabetes, iris, musk1 or penguins.")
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

Category = Annotated[
    list[str] | None, typer.Option(help="A column of codes to take as categories. Repeatable.")
]
Formula = Annotated[str | None, typer.Option(help="The terms, such as 'a * b + poly(c, 2)'.")]
Missing = Annotated[str, typer.Option(help="For a gap in a feature: impute, drop or error.")]

# How a file is read. Each is worked out from the file unless it is given.
Separator = Annotated[
    str | None, typer.Option(help="Of a file's cells: a character, tab or space.")
]
Decimal = Annotated[str | None, typer.Option(help="A file's decimal mark: . or ,")]
Encoding = Annotated[str | None, typer.Option(help="Of a text file, such as cp1250.")]
Sheet = Annotated[str | None, typer.Option(help="Of a workbook, by name or by number from 1.")]
Header = Annotated[
    bool | None, typer.Option("--header/--no-header", help="Whether a file's table has names.")
]
Skip = Annotated[int | None, typer.Option(help="The number of rows above a file's table.")]
Gaps = Annotated[
    list[str] | None, typer.Option(help="A spelling of missing, in place of the usual. Repeatable.")
]

PRIOR_HELP = (
    "A name, or such as 'horseshoe(expected_nonzero=10)'. By default regularized-horseshoe, or "
    "ard for a network."
)
Jobs = Annotated[int | None, typer.Option(help="How many fits to run at once; -1 for all cores.")]
