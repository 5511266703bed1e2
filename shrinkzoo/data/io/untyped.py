"""Tables whose cells are all text at first: delimited files and the sheets of workbooks."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from shrinkzoo.data.io.cells import interpret
from shrinkzoo.data.io.columns import Table, distinct_names, tidy, without_codes
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.grid import Grid, arrange
from shrinkzoo.data.io.heading import Record
from shrinkzoo.runtime.progress import notify

_ROWS_FOR_SUMS = 5


def untyped_table(
    records: Iterator[Record],
    dialect: Dialect,
    separator: str | None = None,
    may_split_numbers: bool = False,
) -> Table:
    """`may_split_numbers` says whether the separator could as well be a decimal comma."""
    return without_sums(
        interpreted(arrange(records, dialect, may_split_numbers), dialect, separator)
    )


def cells_by_name(grid: Grid) -> dict[str, pa.Array]:
    names = distinct_names(grid.heading.names or [""] * len(grid.columns))
    return dict(zip(names, grid.columns, strict=True))


def interpreted(grid: Grid, dialect: Dialect, separator: str | None) -> Table:
    heading = grid.heading
    values, decimal = interpret(cells_by_name(grid), grid.row_numbers, dialect, separator)
    frame = without_codes(tidy(values, heading.names, heading.row_names), dialect)
    return Table(frame, grid.row_numbers, heading.names is not None, decimal)


def without_sums(table: Table, earlier: Sequence[pd.DataFrame] = ()) -> Table:
    """Less a last row of sums. `earlier` has the sums of any pieces of the file before this one."""
    if not _ends_in_sums(pd.concat([*earlier, table.frame]) if earlier else table.frame):
        return table
    notify(f"Skipped row {table.row_numbers[-1]}, which holds the sums of the columns.")
    return table._replace(frame=table.frame.iloc[:-1], row_numbers=table.row_numbers[:-1])


def _ends_in_sums(frame: pd.DataFrame) -> bool:
    """Whether the last row has two numbers or more, and each is the sum of those above it."""
    numbers = frame.select_dtypes("number")
    last = numbers.iloc[-1].dropna()
    if len(frame) < _ROWS_FOR_SUMS or len(last) < 2:
        return False
    above = numbers[last.index].iloc[:-1]
    if not (last > above.max()).all():
        return False
    return np.allclose(list(last), list(above.sum()), rtol=1e-6, atol=0)
