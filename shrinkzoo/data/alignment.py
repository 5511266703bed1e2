"""Rows are matched by position. Where two inputs have an index, it shows whether that is safe."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from shrinkzoo.errors import InputError

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"  # a warning points at the first line outside it


def require_same_order(X: Any, column: Any, name: str) -> None:
    """Refuse a pandas column that has all of X's row labels, but in another order."""
    if not isinstance(X, pd.DataFrame | pd.Series) or not isinstance(column, pd.Series):
        return
    if _first_difference(X.index, column.index) is None:
        return
    if X.index.to_flat_index().isin(column.index.to_flat_index()).all():
        raise InputError(
            f"X and {name} have the same row labels in different orders. "
            f"{_remedy('X', X.index, name, column.index)}"
        )


def warn_unless_aligned(inputs: Mapping[str, Any]) -> None:
    """Warn of each input whose index differs from the first index among them."""
    indexes = {name: x for name, values in inputs.items() if (x := _index_of(values)) is not None}
    if not indexes:
        return
    (first, labels), *others = indexes.items()
    for name, index in others:
        row = _first_difference(labels, index)
        if row is None:
            continue
        (label,) = labels[[row]].tolist()
        (other,) = index[[row]].tolist()
        warnings.warn(
            f"{first} and {name} have different indexes, but their rows are matched by position: "
            f"row {label!r} of {first} goes with row {other!r} of {name}. "
            f"{_remedy(first, labels, name, index)}",
            skip_file_prefixes=(_PACKAGE,),
        )


def _index_of(values: Any) -> pd.Index | None:
    """The row labels of a pandas object or an xarray array."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.index
    if type(values).__name__ == "DataArray" and values.dims:
        return values.indexes.get(values.dims[0])
    return None


def _first_difference(one: pd.Index, other: pd.Index) -> int | None:
    """The first position with different labels. Unequal lengths are left to the caller."""
    if len(one) != len(other) or one.equals(other):
        return None
    # As objects, labels are equal whatever their dtype.
    codes, _ = pd.factorize(_as_objects(one).append(_as_objects(other)))
    differs = codes[: len(one)] != codes[len(one) :]
    return int(differs.argmax()) if differs.any() else None


def _as_objects(index: pd.Index) -> pd.Index:
    flat = index.get_level_values(0) if index.nlevels == 1 else index.to_flat_index()
    return flat.astype(object)


def _remedy(first: str, labels: pd.Index, name: str, index: pd.Index) -> str:
    by_position = f"If the rows are already in the same order, pass {name}.to_numpy()."
    if index.is_unique and _as_objects(labels).isin(_as_objects(index)).all():
        return f"To match them by label, pass {name}.loc[{first}.index]. {by_position}"
    return f"Take both from one table. {by_position}"
