"""What is left of a column once the few that are most like it are regressed out.

A signal can hide there, in a direction along which no single column has any effect.
"""

from typing import NamedTuple

import numpy as np

COLLINEAR = 20.0  # a variance inflation factor: that of a pair with a correlation of 0.975
_PARTNERS = 8
_LEAST_LIKENESS = 0.3  # of a column's closest partner, as a correlation
_BLOCK = 256  # columns


class Remainders(NamedTuple):
    members: list[np.ndarray]  # a column and its partners
    directions: np.ndarray  # (rows, sets of members)


def find_remainders(matrix: np.ndarray, roots: np.ndarray) -> Remainders:
    """For each column that a few others nearly span, given the roots of the rows' weights."""
    lengths = np.linalg.norm(roots * matrix, axis=0) + 1e-150
    columns = (roots * matrix / lengths).T
    distinct = _without_copies(columns)
    columns = columns[distinct]
    rough = columns.astype(np.float32)
    depth = min(_PARTNERS, len(columns) - 1, len(matrix) // 4)
    members = []
    directions = []
    for start in range(0, len(columns) if depth > 0 else 0, _BLOCK):
        own = np.arange(start, min(start + _BLOCK, len(columns)))
        likeness = np.abs(rough[own] @ rough.T)
        likeness[np.arange(len(own)), own] = -1
        alike = likeness.max(1) > _LEAST_LIKENESS
        partners = _largest(likeness[alike], depth)
        left = _nested_remainders(columns[own[alike]], columns[partners])
        shares = np.sum(left**2, axis=2)
        for column, others, remainders, share in zip(
            own[alike], partners, left, shares, strict=True
        ):
            last = 1.0
            for count, size in enumerate(share):  # a triple has a remainder within a remainder
                if 1e-20 < size < last / COLLINEAR:
                    members.append(distinct[np.append(others[: count + 1], column)])
                    directions.append(remainders[count])
                    last = size
    weighted = np.reshape(directions, (len(members), len(matrix))).T
    return Remainders(members, weighted / np.where(roots > 0, roots, 1))


def _without_copies(columns: np.ndarray) -> np.ndarray:
    """The first of each set of unit vectors that are equal, up to their sign."""
    signatures = np.abs(columns @ np.random.default_rng(0).normal(size=(columns.shape[1], 2)))
    return np.sort(np.unique(signatures.round(11), axis=0, return_index=True)[1])


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of each row's largest values, in descending order."""
    places = np.argpartition(-values, count - 1, axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(values, places, 1), axis=1)
    return np.take_along_axis(places, order, 1)


def _nested_remainders(columns: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Each column less its fit by its first partner, by its first two, and so on."""
    basis = np.linalg.qr(partners.mT)[0].mT
    return columns[:, None] - np.cumsum(basis @ columns[..., None] * basis, axis=1)
