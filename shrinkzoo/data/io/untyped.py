"""Tables whose cells are all text at first: delimited files and the sheets of workbooks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shrinkzoo.data.io.cells import interpret
from shrinkzoo.data.io.columns import Table, distinct_names, tidy, without_codes
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.grid import arrange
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
    heading, row_numbers, columns = arrange(records, dialect, may_split_numbers)
    names = distinct_names(heading.names or [""] * len(columns))
    by_name = dict(zip(names, columns, strict=True))
    values, decimal = interpret(by_name, row_numbers, dialect, separator)
    frame = without_codes(tidy(values, heading.names, heading.row_names), dialect)
    if _ends_in_sums(frame):
        notify(f"Skipped row {row_numbers[-1]}, which holds the sums of the columns.")
        frame = frame.iloc[:-1]
        row_numbers = row_numbers[:-1]
    return Table(frame, row_numbers, heading.names is not None, decimal)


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
