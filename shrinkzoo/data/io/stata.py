"""Stata's .dta files, through pandas."""

import io
from collections import Counter
from typing import Any

import pandas as pd

from shrinkzoo.data.io.columns import Table, without_codes
from shrinkzoo.data.io.dialect import Dialect, option
from shrinkzoo.data.io.formats import decoding
from shrinkzoo.data.io.typed import typed_table
from shrinkzoo.errors import listing
from shrinkzoo.runtime.memory import require_room_for_table
from shrinkzoo.runtime.progress import notify


def read_stata(data: bytes, dialect: Dialect) -> Table:
    """Dates become datetimes, and all of Stata's missing values, . and .a to .z, become NaN."""
    reader: Any
    with (
        decoding("a Stata file", quiet=True),
        pd.read_stata(io.BytesIO(data), iterator=True) as reader,
    ):
        names = list(reader.variable_labels())
        # pandas has no public way to the number of rows, or to each variable's set of labels.
        require_room_for_table(reader._nobs, len(names), besides=3 * len(data))
        frame = reader.read(convert_categoricals=False, preserve_dtypes=False)
        label_sets = reader.value_labels()
        labels = dict(zip(names, map(label_sets.get, reader._lbllist), strict=True))
    frame = without_codes(frame, dialect)
    for name in frame.select_dtypes("number"):
        if labels[name]:
            frame[name] = _labelled(frame[name], labels[name], dialect)
    return typed_table(frame, dialect)


def _labelled(codes: pd.Series, labels: dict[int, str], dialect: Dialect) -> pd.Series:
    """Categories, if every value has a label. An age whose 99 is "refused" stays a number."""
    labels = {code: label.strip() for code, label in labels.items()}
    codes = codes.mask(codes.isin([x for x in labels if labels[x] in (dialect.gaps or ())]))
    found = sorted(codes.dropna().unique())
    labelled = [code for code in found if labels.get(code)]
    if len(labelled) < len(found):
        if labelled:
            shown = listing(f"{code:g} for {labels[code]!r}" for code in labelled)
            notify(
                f"Read {codes.name!r} as numbers, as only some have labels: {shown}. If one means "
                f"a missing value, give it as in {option('gaps', f'{labelled[-1]:g}')}."
            )
        return codes
    uses = Counter(labels.values())
    levels = [labels[x] if uses[labels[x]] == 1 else f"{labels[x]} ({x:g})" for x in found]
    return codes.astype(pd.CategoricalDtype(found, ordered=True)).cat.rename_categories(levels)
