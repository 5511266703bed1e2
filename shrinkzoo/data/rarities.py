"""A sample of a table on disk that shows all that its encoding must know, in any order of rows.

Each row has a key that looks random, but follows from its contents. A part of the table offers its
rows with the lowest keys, and those with anything unusual. Offers can be merged in any order.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.data.design.column_types import MAX_LEVELS
from shrinkzoo.data.io.disk import Part, Streamable

_MAX_CLASSES = 100
_WILD = 20  # times a column's range in the sample
_GLANCE = 400  # values, that show what is usual in a column
_SPARE = 1.3  # times as many random rows are offered as are needed
_REPEATS = 0.01  # the share of a part's rows, above which contents cannot tell them apart
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Offer(NamedTuple):
    """Rows that could be in the sample."""

    rows: Part
    keys: np.ndarray  # uniform on (0, 1)

    def take(self, places: np.ndarray) -> "Offer":
        return Offer(self.rows.take(places), self.keys[places])


class Revealed(NamedTuple):
    rows: Part
    is_complete: bool  # whether there was room for a row of every rare kind


def offer(partition: Streamable, size: int, num_rows: int) -> Offer:
    """For a sample of this size, from a table of so many rows."""
    cut = _cut(size, num_rows)
    each = []
    for part in partition.parts(size):
        columns = _columns(part)
        each.append(_thinned(Offer(part, _keys(columns)), columns, cut))
    return _joined(each)


def revealing_sample(offers: Iterable[Offer], size: int, num_rows: int) -> Revealed:
    """Random rows in the table's order. Up to a tenth give way to the first of a rare kind."""
    cut = _cut(size, num_rows)
    held: list[Offer] = []
    for own in offers:
        held.append(own)
        if sum(len(x.keys) for x in held) > 3 * size:
            whole = _joined(held)
            held = [_thinned(whole, _columns(whole.rows), cut)]
    rows, keys = _joined(held)
    rows = rows.take(keys.argsort(kind="stable"))
    sure = min(size - size // 10, int(np.sum(keys < cut)))
    counted = np.flatnonzero(rows.counted)
    seen = int(np.searchsorted(counted, sure))
    rare = counted[_unlike_the_first(rows.take(counted), seen)]
    order = pd.unique(np.concatenate([np.arange(sure), rare, np.arange(len(keys))]))
    chosen = rows.take(order[:size])
    return Revealed(chosen.take(chosen.y.index.argsort()), sure + len(rare) <= size)


def _cut(size: int, num_rows: int) -> float:
    return (_SPARE * size + 100) / num_rows


def _joined(offers: list[Offer]) -> Offer:
    return Offer(Part.joined([x.rows for x in offers]), np.concatenate([x.keys for x in offers]))


def _columns(part: Part) -> list[pd.Series]:
    """The outcome, and the predictors that hold single values."""
    columns = [part.y, *(column for _, column in part.X.items())]
    return [x for x in columns if x.dtype != object or all(map(pd.api.types.is_scalar, x[:100]))]


def _keys(columns: list[pd.Series]) -> np.ndarray:
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed *= _MIXER
        if column.dtype == np.float32:
            mixed += column.to_numpy().view(np.uint32)
        elif column.dtype.kind in "iubf":  # integers are floats in a part with a missing value
            bits = column.to_numpy(float, na_value=np.nan).view(np.uint64)
            mixed += bits ^ (bits >> np.uint64(32))  # those of a whole number are all at the top
        else:
            mixed += pd.util.hash_pandas_object(column, index=False).to_numpy()
    if len(pd.unique(mixed)) < (1 - _REPEATS) * len(mixed):  # or they would be chosen together
        mixed = columns[0].index.to_numpy(np.uint64)
    return pd.util.hash_array(mixed) / 2.0**64


def _thinned(rows: Offer, columns: list[pd.Series], cut: float) -> Offer:
    """Those with keys under the cut, and those that could turn out to be of a rare kind."""
    counted = np.flatnonzero(rows.rows.counted)
    order = counted[rows.keys[counted].argsort()]
    is_whole = len(counted) == len(rows.keys)
    kept = [np.flatnonzero(rows.keys < cut)]
    for column in columns if len(order) else ():
        is_float = column.dtype.kind == "f"
        is_plain = is_float and is_whole and isinstance(column.dtype, np.dtype)
        if is_plain and _is_ordinary(column.to_numpy(), is_outcome=column is rows.rows.y):
            continue
        kept.append(order[_notable(column.iloc[order], not is_float or column is rows.rows.y)])
    return rows.take(np.unique(np.concatenate(kept)))


def _is_ordinary(values: np.ndarray, is_outcome: bool) -> bool:
    """Whether they vary, with none missing and none far out. Most columns need no closer look."""
    some = np.sort(values[:: 1 + len(values) // _GLANCE])
    lower, upper = some[[len(some) // 4, -1 - len(some) // 4]]
    reach = _WILD / 2 * (float(upper) - float(lower))
    has_classes = is_outcome and len(np.unique(some)) <= _MAX_CLASSES
    return not has_classes and lower - reach < values.min() and values.max() < upper + reach


def _notable(column: pd.Series, may_have_levels: bool) -> np.ndarray:
    """The places of its first missing value, of its extremes, and of the first of each level."""
    missing = column.isna().to_numpy()
    places = [np.flatnonzero(missing)[:1]]
    if column.dtype.kind in "iuf" and not missing.all():
        places.append(np.array([column.argmin(), column.argmax()]))
    if may_have_levels or missing.any():  # integers with a missing value are floats
        firsts = np.flatnonzero(~column.duplicated().to_numpy())
        if len(firsts) <= MAX_LEVELS + 1:
            places.append(firsts)
    return np.concatenate(places)


def _unlike_the_first(part: Part, count: int) -> np.ndarray:
    """The places of rows that show what the first so many do not.

    That is a new level or class, a first missing value, a change in a constant, or a wild number.
    """
    found = [np.zeros(0, int)]
    for column in _columns(part):
        seen = column.iloc[:count]
        levels = seen.nunique()
        most = 1 if column.dtype.kind == "f" else MAX_LEVELS
        if column is part.y:
            most = _MAX_CLASSES
        is_new = ~column.duplicated().to_numpy()
        found.append(np.flatnonzero(is_new & (column.isna().to_numpy() | (levels <= most))))
        if column.dtype.kind in "iuf" and levels > 1:
            values = column.to_numpy(float, na_value=np.nan)
            lowest = np.nanmin(values[:count])
            highest = np.nanmax(values[:count])
            beyond = np.fmax(lowest - values, values - highest)
            if np.nanmax(beyond) > _WILD * (highest - lowest):
                found.append(np.array([np.nanargmax(beyond)]))
    places = np.concatenate(found)
    return pd.unique(places[places >= count])
