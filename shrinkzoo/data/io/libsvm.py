"""The sparse text of libsvm and SVMlight, through scikit-learn."""

import io
import re
from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from shrinkzoo.data.io.columns import Table
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.formats import decoding
from shrinkzoo.data.sparse import FEWEST_CELLS, sparse_frame
from shrinkzoo.errors import InputError
from shrinkzoo.runtime.memory import require_room_for_table
from shrinkzoo.runtime.progress import notify

_LABELS = re.compile(r"[-+.,\deE]+")
_PAIR = re.compile(r"qid:\S+|\d+:[-+]?([.\d]+(e[-+]?\d+)?|nan|inf)", re.I)
_TIME = re.compile(r"([01]?\d|2[0-4]):[0-5]\d")
_MOST_UNUSED = 10_000  # indices that still get a column of zeros
_LINES = 1000
_WORDS = 20  # of each line


def is_libsvm(lines: Iterable[str]) -> bool:
    """Whether it starts with a label and index:value pairs, and most of its first lines have so.

    Pairs that could all be times of day, such as 10:30, are taken for those.
    """
    bare = (line.partition("#")[0].split(maxsplit=_WORDS)[:_WORDS] for line in lines)
    verdicts: list[bool] = []
    all_times = True
    for words in islice(filter(None, bare), _LINES):
        pairs = words[1:] if _LABELS.fullmatch(words[0]) else words
        fits = all(map(_PAIR.fullmatch, pairs))
        if not fits and not verdicts:
            return False
        all_times = all_times and all(map(_TIME.fullmatch, pairs))
        if pairs:
            verdicts.append(fits and (len(pairs) > 1 or len(words) > len(pairs)))
    return 2 * sum(verdicts) > len(verdicts) and not all_times


def read_libsvm(lines: Iterable[str], dialect: Dialect) -> Table:
    """The label is `y`, and index 7 is `x7`, so that two files agree whichever indices they use."""
    from sklearn.datasets import load_svmlight_file

    content = "\n".join(line.strip() for line in lines).encode()
    if re.search(rb"^[^\s#,]+,", content, re.MULTILINE):
        raise InputError("It is libsvm with several labels in a row. Save it with one.")
    with decoding("libsvm"):
        try:
            X, y = load_svmlight_file(io.BytesIO(content), zero_based=True)
        except OverflowError:
            raise InputError(
                "It has an index above two billion. Number the columns anew."
            ) from None
    indices = _kept_indices(np.unique(X.indices))
    require_room_for_table(0, len(indices) + 1)
    if re.search(rb"^[^\s#]+[ \t]+qid:", content, re.MULTILINE):
        notify("Left out qid, so rows of the same query are taken as independent.")
    places = indices.searchsorted(X.indices)
    matrix = csr_array((X.data, places, X.indptr), (len(y), len(indices)))
    names = [f"x{index}" for index in indices]
    if matrix.shape[0] * matrix.shape[1] >= FEWEST_CELLS and 0 not in dialect.missing_codes:
        matrix.data = _blanked(matrix.data, dialect)
        frame = sparse_frame(matrix, names)
    else:
        require_room_for_table(len(y), len(indices) + 1)
        frame = pd.DataFrame(_blanked(matrix.toarray(), dialect), columns=names, copy=False)
    frame = pd.concat([frame, pd.Series(_blanked(y, dialect), name="y")], axis=1)
    if ((frame["y"] % 1 == 0) & (frame["y"].abs() < 2**53)).all():
        frame["y"] = frame["y"].astype(int)
    return Table(frame, np.arange(len(frame)) + 1, sparse=True)


def _blanked(values: np.ndarray, dialect: Dialect) -> np.ndarray:
    values[np.isin(values, dialect.missing_codes)] = np.nan
    return values


def _kept_indices(used: np.ndarray) -> np.ndarray:
    """All up to the last that is used, from 0 or from 1; unless far too many are never used."""
    first = used.min(initial=1)
    last = int(used.max(initial=0))
    unused = last + 1 - int(first) - len(used)
    if unused <= _MOST_UNUSED:
        return np.arange(first, last + 1)
    notify(f"Made no columns for the {unused:,} indices that no row uses.")
    return used
