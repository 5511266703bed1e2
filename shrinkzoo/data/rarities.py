"""A sample of a table on disk that shows all that its encoding must know."""

import numpy as np
import pandas as pd

from shrinkzoo.data.design.column_types import MAX_LEVELS
from shrinkzoo.data.io.disk import DiskTable, Part

_MOST_LABELS = 100


def revealing_sample(table: DiskTable, size: int) -> Part:
    """Random rows in the table's order. Up to a tenth give way to the first of a rare kind."""
    sample, spare = table.sample(size), np.arange(size) % 10 == 9
    chosen = sample.take(~spare)
    watch = _Watch(chosen.take(chosen.counted))
    for part in table.parts(size, np.random.default_rng(0)):
        part = part if part.counted.all() else part.take(part.counted)
        if rows := watch.first_of_a_kind(part)[: size - len(chosen.y)]:
            chosen = chosen.plus(part.take(rows))
    free = np.flatnonzero(~sample.y.index.isin(chosen.y.index))
    chosen = chosen.plus(sample.take(free[: size - len(chosen.y)]))
    return chosen.take(chosen.y.index.argsort())


class _Watch:
    """For a new level or label, a first gap, or a change in a column that looked constant."""

    def __init__(self, seen: Part) -> None:
        self._values = {name: set(seen.X[name].dropna()) for name in _discrete(seen.X)}
        self._labels = set(seen.y) if seen.y.nunique() <= _MOST_LABELS else None
        self._complete = seen.X.columns[seen.X.notna().all()]

    def first_of_a_kind(self, part: Part) -> list[int]:
        gaps = part.X[self._complete].isna().to_numpy()
        rows = [int(column.argmax()) for column in gaps.T[gaps.any(0)]]
        self._complete = self._complete[~gaps.any(0)]
        rows += [] if self._labels is None else _learn(part.y, self._labels)
        rows += [row for x, known in self._values.items() for row in _learn(part.X[x], known)]
        return list(dict.fromkeys(rows))


def _learn(column: pd.Series, known: set[object]) -> list[int]:
    """The first row of each value that is added to `known`."""
    new = np.flatnonzero(column.notna() & ~column.isin(known))
    new = new[~column.iloc[new].duplicated().to_numpy()][: max(0, MAX_LEVELS + 1 - len(known))]
    known.update(column.iloc[new])
    return new.tolist()


def _discrete(X: pd.DataFrame) -> list[str]:
    """Whole numbers count, as a formula may take them for categories."""
    floats = X.select_dtypes("floating")
    others = X.columns.drop(floats.columns[floats.min() < floats.max()])
    plain = [name for name in others if all(map(pd.api.types.is_scalar, X[name].iloc[:100]))]
    return [name for name in plain if X[name].nunique() <= MAX_LEVELS]
