"""What is left of a column once the few that are most like it are regressed out.

A signal can hide there, in a direction along which no single column has any effect.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shrinkzoo.runtime.memory import blocks

COLLINEAR = 20.0  # a variance inflation factor: that of a pair with a correlation of 0.975
_PARTNERS = 8
_LEAST_LIKENESS = 0.3  # of a column's closest partner, as a correlation
_BLOCK = 256  # columns
_MAX_WORK = 2e11  # multiplications, beyond which a column is compared only with those near it
_RANKING_WORK = 250  # for each pair, besides its product
_MAX_CELLS = 15_000_000  # of the columns whose remainders are kept: the most nearly spanned
_GATHERED_CELLS = 500_000
_ROUNDING = 1e-5  # of a correlation in float32


class Remainders(NamedTuple):
    members: list[np.ndarray]  # a column and its partners
    directions: np.ndarray  # (rows, sets of members)


class _Columns:
    """A matrix's columns, weighted and of unit length, without a copy of them all."""

    def __init__(self, matrix: np.ndarray, roots: np.ndarray) -> None:
        self.num_rows, count = matrix.shape
        self._columns = matrix.T
        self._roots = roots[:, 0]
        probes = np.random.default_rng(0).normal(size=(self.num_rows, 2))
        self._lengths = np.empty(count)
        signatures = np.empty((count, 2))
        for part in blocks(count, self.num_rows, _GATHERED_CELLS):
            weighted = self._columns[part] * self._roots
            self._lengths[part] = np.sqrt(np.vecdot(weighted, weighted)) + 1e-150
            signatures[part] = np.abs(weighted @ probes) / self._lengths[part, None]
        # The first of each set that are equal, up to their sign.
        self.distinct = np.sort(np.unique(signatures.round(11), axis=0, return_index=True)[1])

    def __getitem__(self, places: np.ndarray) -> np.ndarray:
        """With the rows on a last axis."""
        columns = self._columns[places]
        columns *= self._roots
        columns /= self._lengths[places, None]
        return columns

    def rough(self, places: np.ndarray) -> np.ndarray:
        parts = blocks(len(places), self.num_rows, _GATHERED_CELLS)
        return np.concatenate([self[places[part]].astype(np.float32) for part in parts])


def find_remainders(matrix: np.ndarray, roots: np.ndarray) -> Remainders:
    """For each column that a few others nearly span, given the roots of the rows' weights."""
    columns = _Columns(matrix, roots)
    depth = min(_PARTNERS, len(columns.distinct) - 1, len(matrix) // 4)
    sets = _nearly_spanned(columns, depth) if depth > 0 else np.zeros((0, 1), int)
    members = []
    directions = []
    for part in blocks(len(sets), sets.shape[1] * len(matrix), _GATHERED_CELLS):
        left = _nested_remainders(columns[sets[part, -1]], columns[sets[part, :-1]])
        for places, remainders, share in zip(sets[part], left, np.vecdot(left, left), strict=True):
            last = 1.0
            for count, size in enumerate(share):  # a triple has a remainder within a remainder
                if 1e-20 < size < last / COLLINEAR:
                    members.append(np.append(places[: count + 1], places[-1]))
                    directions.append(remainders[count].copy())
                    last = size
    weighted = np.reshape(directions, (len(members), len(matrix))).T
    weighted /= np.where(roots > 0, roots, 1)
    return Remainders(members, weighted)


def _nearly_spanned(columns: _Columns, depth: int) -> np.ndarray:
    """A row for each such column: its partners, the closest first, and then itself."""
    sets = [np.zeros((0, depth + 1), int)]
    shares = [np.zeros(0)]
    for own, others in _neighbourhoods(len(columns.distinct), columns.num_rows):
        places = columns.distinct[others]
        rough = columns.rough(places)
        for start in range(own.start, own.stop, _BLOCK):
            block = np.arange(start, min(start + _BLOCK, own.stop)) - others.start
            found = _with_partners(rough, block, depth)
            sets.append(places[found])
            parts = blocks(len(found), (depth + 1) * columns.num_rows, _GATHERED_CELLS)
            shares += [_rough_share_left(rough[found[part]]) for part in parts]
    share = np.concatenate(shares)
    count = min(np.sum(share < 1.2 / COLLINEAR), _MAX_CELLS // columns.num_rows)
    return np.concatenate(sets)[np.sort(np.argsort(share)[:count])]


def _neighbourhoods(count: int, num_rows: int) -> Iterator[tuple[slice, slice]]:
    """Runs of columns, each with the longer run among which it looks for partners."""
    width = max(int(_MAX_WORK / (count * (num_rows + _RANKING_WORK))), 4 * _PARTNERS)
    if width >= count:
        yield slice(0, count), slice(0, count)
        return
    for own in blocks(count, 1, width // 2):
        start = min(max(own.start - width // 4, 0), count - width)
        yield own, slice(start, start + width)


def _with_partners(columns: np.ndarray, own: np.ndarray, depth: int) -> np.ndarray:
    """As `_nearly_spanned`, for those of its `own` columns that are at all like another."""
    likeness = columns[own] @ columns.T
    np.abs(likeness, out=likeness)
    likeness[np.arange(len(own)), own] = -1
    alike = likeness.max(1) > _LEAST_LIKENESS
    likeness = likeness if alike.all() else likeness[alike]
    partners = []
    for _ in range(depth):
        partners.append(likeness.argmax(1))
        likeness[np.arange(len(likeness)), partners[-1]] = -1
    return np.column_stack([*partners, own[alike]])


def _rough_share_left(sets: np.ndarray) -> np.ndarray:
    """Of the last unit vector of each set, once the others are regressed out."""
    gram = (sets @ sets.mT).astype(float)
    steadied = gram[:, :-1, :-1] + _ROUNDING * np.eye(gram.shape[1] - 1)
    slopes = np.linalg.solve(steadied, gram[:, :-1, -1:])
    share = gram[:, -1, -1] - np.vecdot(slopes[..., 0], gram[:, :-1, -1])
    # Partners that are themselves collinear span directions that single precision cannot see.
    is_unclear = np.linalg.eigvalsh(steadied)[:, 0] < 100 * _ROUNDING
    return np.where(is_unclear, np.minimum(share, 1 / COLLINEAR), share)


def _nested_remainders(columns: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Each column less its fit by its first partner, by its first two, and so on."""
    basis = np.linalg.qr(partners.mT)[0].mT
    return columns[:, None] - np.cumsum(basis @ columns[..., None] * basis, axis=1)
