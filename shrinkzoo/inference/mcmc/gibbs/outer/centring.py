"""The regression that the kernel is handed, in coordinates where group effects do not pin it.

Given the effects u, a predictor that is nearly constant within groups could hardly move. So the
kernel holds v = u + Bθ instead, where −Bθ is how the effects' posterior mean follows the
coefficients θ. Its design is then X − ZB, and the prior of u = v − Bθ adds a Gaussian row for each
effect. That is exact for any B, and with the best one it integrates the effects out.
"""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dtrtri

from shrinkzoo.models.design import Membership

_GRAIN = 0.7  # of the grid of log sds, on which B is worked out
_CACHED_BYTES = 20_000_000  # for each term and chain
_RESOLUTION = 1e-14  # of a Gram matrix with a unit diagonal


class Sums(NamedTuple):
    """One term's, over the rows and with some weights W."""

    indicators: sparse.csr_array  # Zᵀ, as (levels × effects, rows)
    own: np.ndarray  # ZᵀWZ, as (levels, effects, effects)
    shared: np.ndarray  # ZᵀWX, as (levels, effects, coefficients)

    @classmethod
    def of(
        cls, membership: Membership, levels: int, design: np.ndarray, weights: np.ndarray
    ) -> Self:
        """The design has a row for each coefficient."""
        rows, width = membership.columns.shape
        places = width * membership.groups[:, None] + np.arange(width)
        parts = membership.columns.ravel(), places.ravel(), width * np.arange(rows + 1)
        indicators = sparse.csr_array(parts, (rows, levels * width)).T.tocsr()
        weighted = (indicators * weights).tocsr()
        own = (weighted @ membership.columns).reshape(levels, width, width)
        shared = np.stack([weighted @ column for column in design], axis=-1)
        return cls(indicators, own, shared.reshape(levels, width, len(design)))

    @classmethod
    def of_no_term(cls, design: np.ndarray) -> Self:
        indicators = sparse.csr_array((0, design.shape[1]))
        return cls(indicators, np.zeros((0, 1, 1)), np.zeros((0, 1, len(design))))


class Root(NamedTuple):
    """Few rows that stand for many, by having their Gram matrix."""

    rows: np.ndarray
    projection: np.ndarray  # takes the columns' products with a response to these rows' response

    @classmethod
    def of(cls, gram: np.ndarray, diagonal: np.ndarray) -> Self:
        """`diagonal` is that of the sums whose rounding it has."""
        lengths = np.sqrt(diagonal) + 1e-150
        sizes, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
        roots = np.sqrt(np.where(sizes > _RESOLUTION * len(gram), sizes, 0.0))[:, None]
        return cls(roots * axes.T * lengths, axes.T / lengths / np.where(roots > 0, roots, np.inf))


class Point(NamedTuple):
    """A chain, as the outer step has left it."""

    coefficients: np.ndarray  # θ
    effects: list[np.ndarray]
    roots: list[np.ndarray]
    of_groups: np.ndarray  # their share of the predictor
    predictor: np.ndarray


class Regression(NamedTuple):
    """Columns have a row for each coefficient."""

    columns: np.ndarray  # the same array for as long as it does not change
    offset: np.ndarray  # which is taken off a Gaussian's response
    prior_columns: np.ndarray  # the rows of unit precision that the effects' prior adds
    prior_response: np.ndarray
    following: np.ndarray  # B


class Centring(ABC):
    """For one chain, and one term at a time."""

    def __init__(self, design: np.ndarray, sums: list[Sums], precision: float) -> None:
        """The rows' curvature is about `precision` times the weights of the sums."""
        self._design = design
        self._sums = sums or [Sums.of_no_term(design)]
        self._precision = precision
        largest = max(
            8 * (x.shared.size + 2 * len(design) * x.shared.shape[1] ** 2) for x in self._sums
        )
        room = int(np.clip(_CACHED_BYTES / largest, 2, 64)) * len(self._sums)
        self._cached = lru_cache(room)(self._prepare)

    @property
    @abstractmethod
    def num_prior_rows(self) -> int:
        """The most that any term adds."""

    def regression(self, point: Point, term: int) -> Regression:
        if not point.effects:
            point = point._replace(effects=[np.zeros((0, 1))], roots=[np.ones((1, 1))])
        return self._regression(point, term, _cell(point.roots[term]))

    @abstractmethod
    def _regression(self, point: Point, term: int, cell: tuple[float, ...]) -> Regression: ...

    @abstractmethod
    def _prepare(self, term: int, cell: tuple[float, ...]) -> tuple:
        """All that follows from B, which comes first."""

    def _following(self, term: int, cell: tuple[float, ...]) -> np.ndarray:
        sums = self._sums[term]
        root = np.reshape(cell, sums.own.shape[1:])
        covariance = self._precision * root @ root.T
        return np.linalg.solve(np.eye(len(root)) + covariance @ sums.own, covariance) @ sums.shared


class RowCentring(Centring):
    """It keeps every row."""

    def __init__(self, design: np.ndarray, sums: list[Sums], precision: float) -> None:
        super().__init__(design, sums, precision)
        self._spreadings = [sums.indicators.T for sums in self._sums]  # Z
        self._columns = lru_cache(max(1, _CACHED_BYTES // design.nbytes))(self._centred)

    @property
    def num_prior_rows(self) -> int:
        return max(sums.indicators.shape[0] for sums in self._sums)

    def _prepare(self, term: int, cell: tuple[float, ...]) -> tuple:
        return (self._following(term, cell),)

    def _centred(self, term: int, cell: tuple[float, ...]) -> np.ndarray:
        """X − ZB."""
        (following,) = self._cached(term, cell)
        if not len(following):
            return self._design
        return self._design - (self._spreadings[term] @ following.reshape(-1, len(self._design))).T

    def _regression(self, point: Point, term: int, cell: tuple[float, ...]) -> Regression:
        (following,) = self._cached(term, cell)
        shift = following @ point.coefficients
        offset = point.of_groups + self._spreadings[term] @ shift.ravel()
        prior = _prior_rows(following, point.effects[term] + shift, point.roots[term])
        return Regression(self._columns(term, cell), offset, *prior, following)


class Gram(NamedTuple):
    """The sums of a long table with Gaussian noise, which all chains share."""

    sums: list[Sums]
    matrix: np.ndarray  # XᵀWX
    pulls: np.ndarray  # XᵀWy
    response: np.ndarray
    weights: np.ndarray


class GramCentring(Centring):
    """It gives a row for each coefficient, and one for the rest of the residuals.

    Those have weights of one, and a response that is minus their offset.
    """

    def __init__(self, design: np.ndarray, gram: Gram, precision: float) -> None:
        super().__init__(design, gram.sums, precision)
        self._gram = gram

    @property
    def num_prior_rows(self) -> int:
        shapes = (sums.shared.shape for sums in self._sums)
        return max(width * min(levels, width * count) for levels, width, count in shapes)

    def _prepare(self, term: int, cell: tuple[float, ...]) -> tuple:
        sums = self._sums[term]
        following = self._following(term, cell)
        levels, width, count = following.shape
        rest = (sums.shared - sums.own @ following / 2).reshape(-1, count)
        overlap = following.reshape(-1, count).T @ rest
        data = Root.of(self._gram.matrix - overlap - overlap.T, self._gram.matrix.diagonal())
        columns = np.column_stack([data.rows.T, np.zeros(count)])
        if levels <= width * count:
            return following, columns, data.projection, None
        stacked = following.reshape(levels, -1)
        gram = stacked.T @ stacked
        return following, columns, data.projection, Root.of(gram, gram.diagonal())

    def _regression(self, point: Point, term: int, cell: tuple[float, ...]) -> Regression:
        following, columns, projection, fewer = self._cached(term, cell)
        gram = self._gram
        coefficients = point.coefficients
        flat = following.reshape(-1, len(coefficients))
        residuals = gram.response - point.predictor
        weighted = gram.weights * residuals
        pulls = (
            gram.pulls - gram.matrix @ coefficients - self._sums[term].indicators @ weighted @ flat
        )
        for sums, effects in zip(self._sums, point.effects, strict=True):
            pulls -= effects.ravel() @ sums.shared.reshape(-1, len(pulls))
        explained = projection @ pulls
        rest = np.sqrt(max(weighted @ residuals - explained @ explained, 0.0))
        response = coefficients @ columns + np.append(explained, rest)

        held = point.effects[term] + (flat @ coefficients).reshape(following.shape[:2])
        slopes = following
        if fewer:  # levels, which stand for all
            held = fewer.projection @ (following.reshape(len(held), -1).T @ held)
            slopes = fewer.rows.reshape(-1, *following.shape[1:])
        return Regression(
            columns, -response, *_prior_rows(slopes, held, point.roots[term]), following
        )


def _prior_rows(
    following: np.ndarray, held: np.ndarray, root: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    whitening = dtrtri(root, lower=True)[0]  # a tenth of the time of a general inverse
    columns = whitening * following if len(root) == 1 else whitening @ following
    return columns.reshape(-1, following.shape[2]).T, (held @ whitening.T).ravel()


def _cell(root: np.ndarray) -> tuple[float, ...]:
    """A nearby root on a grid. B hardly needs to be exact, and few of them are then computed."""
    diagonal = root.diagonal()[:, None]
    rounded = np.exp(_GRAIN * np.round(np.log(diagonal) / _GRAIN))
    return tuple((rounded * np.round(root / diagonal)).ravel().tolist())
