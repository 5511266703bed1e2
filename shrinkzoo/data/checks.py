"""Frames, arrays and lists as checked tables and columns."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from shrinkzoo.data.alignment import require_same_order, warn_unless_aligned
from shrinkzoo.data.backends import as_numpy_backed
from shrinkzoo.data.spellings import TRUTHS
from shrinkzoo.errors import InputError, listing
from shrinkzoo.runtime.memory import aligned_empty, blocks, require_room_for_table

LARGEST = 1e100  # squares of larger numbers overflow in the sums that follow
_COPIED_CELLS = 20_000_000  # at once


def as_table(X: Any) -> pd.DataFrame:
    """X as a frame with at least one row, and distinct text for its column names."""
    if is_sparse_frame(X):
        require_room_for_table(len(X), X.shape[1], "As a dense table, X")
        X = (
            pd.DataFrame(X.to_numpy(), X.index, X.columns)
            if X.dtypes.nunique() == 1
            else X.sparse.to_dense()
        )
    X = as_numpy_backed(X)
    if isinstance(X, pd.Series):
        X = X.to_frame("x0" if X.name is None else X.name)
    if not has_names(X):
        X = _unnamed_table(X)
    frame = pd.DataFrame(X if isinstance(X, pd.DataFrame) else {c: X[c] for c in X.columns})
    frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    if len(frame) == 0:
        raise InputError("X has no rows.")
    repeated = frame.columns[frame.columns.duplicated()].unique()
    if len(repeated):
        raise InputError(f"X has more than one column named {listing(map(repr, repeated))}.")
    return frame


def is_sparse_frame(X: Any) -> bool:
    """Whether all its columns are of pandas' sparse type, and leave out their zeros."""
    if not (isinstance(X, pd.DataFrame) and X.shape[1]):
        return False
    return all(
        isinstance(x, pd.SparseDtype) and x.kind in "biuf" and x.fill_value == 0 for x in X.dtypes
    )


def has_names(X: Any) -> bool:
    return hasattr(type(X), "columns") or hasattr(X, "columns")


def _unnamed_table(X: Any) -> pd.DataFrame:
    """An array, a sparse matrix or a list of rows as a frame with columns x0, x1 and so on."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) == 2 and type(X) is not np.ndarray:  # if sparse or mapped, it is small so far
        require_room_for_table(shape[0], shape[1], "As a dense table, X")
    if issparse(X):
        X = X.toarray()
    array = _as_array(X, "X")
    if array.ndim not in (1, 2):
        advice = " For images, give X.reshape(len(X), -1), with any channels last."
        raise InputError(
            f"X must be a table of rows and columns, but has shape {array.shape}."
            + (advice if array.ndim > 2 else "")
        )
    frame = pd.DataFrame(array, copy=False).infer_objects()
    return frame.set_axis([f"x{index}" for index in range(frame.shape[1])], axis=1)


def _as_array(values: Any, name: str) -> np.ndarray:
    """An array in which masked cells are None, and numbers among text stay numbers."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    if np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), np.array(None), array)
    # NumPy turns every cell into text if one is, which would hide the culprit.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def as_column(
    values: Any, name: str, X: Any, num_rows: int, allow_missing: bool = False
) -> pd.Series:
    """One value for each row of X, of which some may be missing only if `allow_missing`."""
    if isinstance(values, str):
        raise InputError(
            f"{name} must be one column, but is the text {values[:60]!r}. Pass the column itself, "
            "and leave it out of X."
        )
    values = as_numpy_backed(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    require_same_order(X, values, name)
    warn_unless_aligned({"X": X, name: values})
    if not isinstance(values, pd.Series | pd.Categorical):
        values = _as_array(values, name)
        if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
            raise InputError(f"{name} must be one column, but has shape {values.shape}.")
        values = values.ravel()
    column = pd.Series(values).infer_objects()
    if len(column) != num_rows:
        raise InputError(
            f"X has {num_rows:,} rows, but {name} has {len(column):,}: lengths differ."
        )
    if not allow_missing:
        refuse(column.isna().to_numpy(), column.index, f"{name} has missing values")
    return column


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def find_gaps(frame: pd.DataFrame) -> np.ndarray:
    """A mask, shaped like the frame, of its missing values. Blank text is missing too."""
    missing = frame.isna().to_numpy(bool, copy=True)
    for index in np.flatnonzero([dtype.kind == "O" for dtype in frame.dtypes]):
        missing[:, index] |= _is_blank(frame.iloc[:, index])
    return missing


def _is_blank(column: pd.Series) -> np.ndarray:
    return column.astype(str).str.strip().eq("").to_numpy(bool, na_value=False)


def as_numbers(column: pd.Series, name: str, allow_missing: bool = False) -> np.ndarray:
    """The column as finite floats, with NaN for missing values if `allow_missing`."""
    if not is_numeric(column):
        column = _parse_objects(column, name)
    numbers = column.to_numpy(dtype=float, na_value=np.nan)
    if not allow_missing:
        refuse(np.isnan(numbers), column.index, f"{name} has missing values")
    refuse(np.isinf(numbers), column.index, f"{name} has infinite values")
    refuse(np.abs(numbers) > LARGEST, column.index, f"{name} has values beyond {LARGEST:g}")
    return numbers


def _parse_objects(column: pd.Series, name: str) -> pd.Series:
    """A column of text or other objects as numbers. Truth values become 0 and 1."""
    remedy = "Correct it, or encode it as numbers."
    if column.isna().all():
        return pd.Series(np.nan, column.index)
    if column.dtype.kind != "O":
        raise InputError(f"{name} holds {column.dtype} values, not numbers. {remedy}")
    present = column.notna().to_numpy() & ~_is_blank(column)
    truths = column.astype(str).str.strip().str.lower().map(TRUTHS)
    if truths[present].notna().all():
        return truths.astype(float)
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    words = numbers.isna().to_numpy() & present
    if words.any():
        row = int(words.argmax())
        raise InputError(
            f"{name} holds text, such as {column.iloc[row]!r} in row {column.index[row]}. {remedy}"
        )
    return numbers if is_numeric(numbers) else _parse_objects(numbers, name)


def as_matrix(frame: pd.DataFrame) -> np.ndarray:
    """A new array, with NaN for missing values."""
    if all(dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        matrix = aligned_empty(*frame.shape)
        for part in blocks(frame.shape[1], len(frame), _COPIED_CELLS):
            matrix[:, part] = frame.iloc[:, part].to_numpy(dtype=float, na_value=np.nan)
        highest = np.fmax.reduce(matrix, axis=None, initial=0)  # these two pass over NaN
        if max(highest, -np.fmin.reduce(matrix, axis=None, initial=0)) <= LARGEST:
            return matrix
    return np.column_stack(
        [as_numbers(frame[x], f"Column {x!r}", allow_missing=True) for x in frame]
    )


def as_row_weights(weights: Any, X: Any, keep: np.ndarray) -> np.ndarray:
    """The weights of the rows to `keep`: ones, if none were given."""
    if weights is None:
        return np.ones(keep.sum())
    column = as_column(weights, "weights", X, len(keep), allow_missing=True)[keep]
    numbers = as_numbers(column, "weights")
    refuse(numbers < 0, column.index, "weights has negative values")
    if not numbers.any():
        raise InputError("weights are all zero, which leaves no rows to fit.")
    return numbers.copy()


def as_offset(offset: Any, X: Any, keep: np.ndarray) -> np.ndarray | None:
    """A number for each row to `keep`, from a column or from one number."""
    if offset is None:
        return None
    if isinstance(offset, str):
        raise InputError(f"offset must hold a number for each row, as in offset=frame[{offset!r}].")
    column = np.full(len(keep), offset) if isinstance(offset, Real) else offset
    kept = as_column(column, "offset", X, len(keep), allow_missing=True)[keep]
    return as_numbers(kept, "offset").copy()


def as_counts(column: pd.Series, name: str) -> np.ndarray:
    numbers = as_numbers(column, name)
    refuse(numbers < 0, column.index, f"{name} must hold counts, but has negative values")
    fractions = numbers != np.round(numbers)
    if fractions.any():
        raise InputError(
            f"{name} must hold counts, but is {numbers[fractions][0]:g} in row "
            f"{column.index[fractions.argmax()]}. For a rate, give the count as {name} and the log "
            "of the exposure as offset."
        )
    return numbers


def as_events(column: pd.Series) -> np.ndarray:
    """1 for an observed event and 0 for a censored time. Truth values will do."""
    meaning = "events must be 1 for an observed event and 0 for a censored time"
    try:
        codes = as_numbers(column, "events")
    except InputError as error:
        raise InputError(f"{meaning}, but {error}") from None
    others = np.setdiff1d(codes, [0, 1])
    if not len(others):
        return codes.copy()
    advice = "Recode them. With competing causes, 1 is the cause of interest."
    if np.isin(codes, [1, 2]).all():
        advice = "If 1 is censored and 2 is an event, as in R's survival data, subtract 1."
    raise InputError(f"{meaning}, but holds {listing(f'{x:g}' for x in others)}. {advice}")


def refuse(bad: np.ndarray, rows: pd.Index, problem: str) -> None:
    """Raise an InputError that counts the `bad` rows and names the first, if there are any."""
    if bad.any():
        first = rows[int(bad.argmax())]
        raise InputError(
            f"{problem}: {bad.sum():,} of them, the first in row {first}. "
            "Correct or drop those rows."
        )
