"""The options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    str,
    Argument(
        help="A text, Excel, Parquet, Stata, ARFF or libsvm file; a folder of Parquet files; "
        "or diabetes, iris, musk1 or penguins."
    ),
]
Saved = Annotated[Path, Argument(help="A saved fit.")]
NewFit = Annotated[Path, Option(help="The netCDF file to write.")]
Folder = Annotated[Path, Option(help="The folder to write to.")]
Target = Annotated[str, Option(help="The column of the outcome.")]
Bag = Annotated[str | None, Option(help="The column that holds each row's bag id.")]
Weights = Annotated[str | None, Option(help="The column that holds row weights.")]
Offset = Annotated[
    str | None, Option(help="The column to add to the linear predictor, such as a log exposure.")
]
Event = Annotated[
    str | None, Option(help="The column that is 1 for an observed time, and 0 for a censored one.")
]
Trials = Annotated[str | None, Option(help="The column that holds the number of trials.")]
FoldGroups = Annotated[
    str | None, Option(help="A grouping factor of the formula, whose groups --folds keeps whole.")
]
Test = Annotated[str | None, Option(help="Held-out rows, for the frontier and calibration.")]
Folds = Annotated[
    int | None, Option(help="Rank by this many refits, where leave-one-out is unreliable.")
]
Jobs = Annotated[
    int | None,
    Option(
        help="How many fits to run at once, in processes of their own; -1 for all cores. By "
        "default a thread for each core, as memory allows."
    ),
]
Seed = Annotated[int, Option(help="The same seed gives the same fit.")]
Device = Annotated[str | None, Option(help="cpu, gpu or such as gpu:1. By default, JAX's.")]
Progress = Annotated[
    bool | None,
    Option(
        "--progress/--no-progress",
        help="By default, bars on a terminal, and elsewhere an occasional line.",
    ),
]
Prob = Annotated[float, Option(help="The probability that each interval holds.")]

PRIOR_HELP = (
    "A name, or such as 'horseshoe(expected_nonzero=10)'. By default regularized-horseshoe, or "
    "ard for a network."
)


@dataclass(frozen=True)
class Modelling:
    """What `fit` and `compare` are to make of a table."""

    bag: Bag = None
    model: Annotated[
        str | None, Option(help="linear, mlp, cnn or mil. By default linear, or mil with --bag.")
    ] = None
    likelihood: Annotated[
        str, Option(help="See 'shrinkzoo list'. auto chooses from the outcome.")
    ] = "auto"
    drop: Annotated[list[str] | None, Option(help="A column to leave out. Repeatable.")] = None
    category: Annotated[
        list[str] | None, Option(help="A column of codes to take as categories. Repeatable.")
    ] = None
    formula: Annotated[str | None, Option(help="The terms, such as 'a * b + s(c) + (1 | g)'.")] = (
        None
    )
    missing: Annotated[
        str, Option(help="For a missing value in a predictor: impute, drop or error.")
    ] = "impute"
    unshrunk: Annotated[list[str] | None, Option(help="A predictor not to shrink. Repeatable.")] = (
        None
    )
    weights: Weights = None
    offset: Offset = None
    event: Event = None
    trials: Trials = None
    column_group: Annotated[
        list[str] | None, Option(help="Columns that share a scale, as name=a,b,c. Repeatable.")
    ] = None
    standardize: Annotated[bool, Option(help="State the prior's scales in standardized units.")] = (
        True
    )


@dataclass(frozen=True)
class Reading:
    """How a file is read. Each is worked out from the file unless it is given."""

    separator: Annotated[
        str | None, Option(help="Of a file's cells: a character, tab or space.")
    ] = None
    decimal: Annotated[str | None, Option(help="A file's decimal mark: . or ,")] = None
    encoding: Annotated[str | None, Option(help="Of a text file, such as cp1250.")] = None
    sheet: Annotated[str | None, Option(help="Of a workbook, by name or by number from 1.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether a file's table has names.")
    ] = None
    skip: Annotated[int | None, Option(help="The number of rows above a file's table.")] = None
    gaps: Annotated[
        list[str] | None,
        Option(help="A code for a missing value, in place of the usual ones. Repeatable."),
    ] = None
