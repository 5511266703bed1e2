"""A sample of a table on disk that shows all that its encoding must know."""

import numpy as np
import pandas as pd

from shrinkzoo.data.design.column_types import MAX_LEVELS
from shrinkzoo.data.io.disk import Part, Streamable

_MAX_CLASSES = 100
_WILD = 20  # times a column's range in the sample


def revealing_sample(table: Streamable, size: int) -> Part:
    """Random rows in the table's order. Up to a tenth give way to the first of a rare kind."""
    sample = table.sample(size)
    spare = np.arange(size) % 10 == 9
    chosen = sample.take(~spare)
    watch = _Watch(chosen.take(chosen.counted))
    for part in table.parts(size, np.random.default_rng(0)):
        if not part.counted.all():
            part = part.take(part.counted)
        room = size - len(chosen.y)
        rows = watch.first_of_a_kind(part)[:room]
        if rows:
            chosen = chosen.plus(part.take(rows))
    free = np.flatnonzero(~sample.y.index.isin(chosen.y.index))
    chosen = chosen.plus(sample.take(free[: size - len(chosen.y)]))
    return chosen.take(chosen.y.index.argsort())


class _Watch:
    """Looks out for a new level or class, a first missing value, a change or a wild number."""

    def __init__(self, seen: Part) -> None:
        self._values = {name: set(seen.X[name].dropna()) for name in _discrete(seen.X)}
        self._classes = set(seen.y) if seen.y.nunique() <= _MAX_CLASSES else None
        self._complete = seen.X.columns[seen.X.notna().all()]
        self._numbers = seen.X.select_dtypes("number").columns
        lowest, highest = _extremes(self._numeric(seen))
        reach = np.where(highest > lowest, _WILD * (highest - lowest), np.inf)
        self._usual = lowest - reach, highest + reach

    def first_of_a_kind(self, part: Part) -> list[int]:
        """The positions of the rows that show something new, which from then on is known."""
        missing = part.X[self._complete].isna().to_numpy()
        incomplete = missing.any(0)
        rows = [int(column.argmax()) for column in missing.T[incomplete]]
        self._complete = self._complete[~incomplete]
        if self._classes is not None:
            rows += _learn(part.y, self._classes)
        for name, known in self._values.items():
            rows += _learn(part.X[name], known)
        return list(dict.fromkeys(rows + self._wild(part)))

    def _wild(self, part: Part) -> list[int]:
        """For each column, the first row ever that is far outside the sample's range."""
        numbers = self._numeric(part)
        lowest, highest = self._usual
        outside = (numbers < lowest) | (numbers > highest)
        found = outside.any(0)
        self._usual = np.where(found, -np.inf, lowest), np.where(found, np.inf, highest)
        return [int(column.argmax()) for column in outside.T[found]]

    def _numeric(self, part: Part) -> np.ndarray:
        y = part.y if part.y.dtype.kind in "iuf" else pd.Series(0.0, part.y.index)
        columns = part.X[self._numbers], y
        return np.column_stack([x.to_numpy(float, na_value=np.nan) for x in columns])


def _extremes(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)


def _learn(column: pd.Series, known: set[object]) -> list[int]:
    """Add the column's new values to `known`, and return the first row of each."""
    room = max(0, MAX_LEVELS + 1 - len(known))
    new = np.flatnonzero(column.notna() & ~column.isin(known))
    new = new[~column.iloc[new].duplicated().to_numpy()][:room]
    known.update(column.iloc[new])
    return new.tolist()


def _discrete(X: pd.DataFrame) -> list[str]:
    """The columns with few values. Integers count, as a formula may take them for categories."""
    floats = X.select_dtypes("floating")
    others = X.columns.drop(floats.columns[floats.min() < floats.max()])
    plain = [name for name in others if all(map(pd.api.types.is_scalar, X[name].iloc[:100]))]
    return [name for name in plain if X[name].nunique() <= MAX_LEVELS]
