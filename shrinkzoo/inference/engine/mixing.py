"""R-hat and effective sample size as ArviZ defines them, from NumPyro's estimators.

Fitting must work where ArviZ is not installed.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from shrinkzoo.inference.engine.series import DenseSeries, SparseSeries
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.runtime.memory import blocks

MAX_R_HAT = 1.01
MIN_ESS = 400
_TAIL = 0.05
_THREADS = 4
_BLOCK_CELLS = 125_000  # few enough to stay in a core's cache


class Mixing(NamedTuple):
    """One value per quantity; NaN for one that never moved, such as a weight always excluded."""

    r_hat: np.ndarray  # rank-normalized and split; the worse of bulk and folded
    ess: np.ndarray  # bulk
    ess_tail: np.ndarray  # the lesser for the 5% and the 95% quantile

    @property
    def bad(self) -> np.ndarray:
        return (self.r_hat > MAX_R_HAT) | (self.ess < MIN_ESS) | (self.ess_tail < MIN_ESS)

    @property
    def good(self) -> bool:
        return not (self.bad.any() or np.isnan(self.r_hat).all())


def measure_mixing(*parts: np.ndarray | PackedDraws) -> Mixing:
    """For draws of shape (chain, draw, quantity), in one part or in several side by side."""
    return Mixing(*np.concatenate([_measure(part) for part in parts], axis=1))


def _measure(draws: np.ndarray | PackedDraws) -> np.ndarray:
    chains, length, width = draws.shape
    half = length // 2
    numbers = np.arange(chains * length).reshape(chains, length)
    split = np.concatenate([numbers[:, :half], numbers[:, -half:]])  # (half chain, draw)
    if isinstance(draws, PackedDraws):
        matrix = draws.settled().matrix
        if draws.is_sparse:
            return _measure_sparse(matrix[split.ravel()].T.tocsr(), split.shape)
    else:
        matrix = np.asarray(draws).reshape(chains * length, width)

    def of_block(part: slice) -> np.ndarray:
        by_quantity = np.ascontiguousarray(matrix[split.ravel(), part].T, float)
        return _measure_dense(by_quantity, split.shape)

    with ThreadPoolExecutor(_THREADS) as pool:
        measures = list(pool.map(of_block, blocks(width, split.size, _BLOCK_CELLS)))
    return np.concatenate([np.empty((3, 0)), *measures], axis=1)


def _is_rare(nonzeros: np.ndarray, count: int) -> np.ndarray:
    """Whether so few draws are not zero that the median and the two quantiles all are."""
    return nonzeros <= int(_TAIL * (count - 1))


def _measure_dense(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each row of `values` is a quantity's chains, which have this shape."""
    is_nonzero = values != 0
    rare = _is_rare(is_nonzero.sum(1), values.shape[1])
    if not rare.any():
        return _of_common(values, shape)
    measures = np.empty((3, len(values)))
    places = np.flatnonzero(is_nonzero[rare])
    measures[:, rare] = _of_rare((rare.sum(), *shape), places, values[rare].ravel()[places])
    measures[:, ~rare] = _of_common(values[~rare], shape)
    return measures


def _measure_sparse(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Likewise, for a CSR matrix."""
    width, count = values.shape
    values.eliminate_zeros()
    nonzeros = np.diff(values.indptr)
    is_rare = _is_rare(nonzeros, count)
    measures = np.full((3, width), np.nan)
    rare = np.flatnonzero(is_rare & (nonzeros > 0))
    for part in blocks(len(rare), nonzeros.sum() // (len(rare) + 1), _BLOCK_CELLS):
        block = values[rare[part]].tocoo()
        places = block.row.astype(np.int64) * count + block.col
        measures[:, rare[part]] = _of_rare((block.shape[0], *shape), places, block.data)
    common = np.flatnonzero(~is_rare)
    for part in blocks(len(common), count, _BLOCK_CELLS):
        measures[:, common[part]] = _of_common(values[common[part]].toarray(), shape)
    return measures


def _of_common(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    quantities, count = values.shape
    shape = (quantities, *shape)
    starts = count * np.arange(quantities)[:, None]
    order = values.argsort(axis=1) + starts
    ascending = values.take(order)
    bulk = DenseSeries.of(_normal_scores(ascending, order).reshape(shape))

    median = (ascending[:, count // 2 - 1] + ascending[:, count // 2]) / 2
    distances = np.abs(ascending - median[:, None])
    outward = distances.argsort(axis=1, kind="stable") + starts  # which only merges two runs
    scores = _normal_scores(distances.take(outward), order.take(outward))
    folded = DenseSeries.of(scores.reshape(shape))

    ends = [ascending[:, int(share * (count - 1)), None] for share in (_TAIL, 1 - _TAIL)]
    tails = [DenseSeries.of((values <= end).astype(float).reshape(shape)).ess() for end in ends]
    measures = np.stack([np.fmax(bulk.r_hat(), folded.r_hat()), bulk.ess(), np.fmin(*tails)])
    return np.where(ascending[:, -1] > ascending[:, 0], measures, np.nan)


def _of_rare(shape: tuple[int, ...], places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Given the nonzero values, at their ascending places in a flattened array of this shape."""
    bulk = SparseSeries(shape, places, _scores_above_zero(shape, places, values))
    folded = SparseSeries(shape, places, _scores_above_zero(shape, places, np.abs(values)))
    tail = SparseSeries(shape, places, 1.0 * (values > 0))
    return np.stack([np.fmax(bulk.r_hat(), folded.r_hat()), bulk.ess(), tail.ess()])


def _normal_scores(ascending: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Of the ranks within each row, flattened. `order` has each value's place in the result."""
    count = ascending.shape[1]
    by_rank = _score_table(count)
    scores = np.empty(ascending.size)
    scores[order] = by_rank[None, ::2]
    repeats = np.zeros(ascending.shape, bool)
    np.equal(ascending[:, 1:], ascending[:, :-1], out=repeats[:, 1:])
    tied, first, last = _ties(repeats.ravel())
    scores[order.take(tied)] = by_rank[first % count + last % count]
    return scores


def _scores_above_zero(
    shape: tuple[int, ...], places: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """The normal scores of the nonzero values, less that of their quantity's zeros."""
    count = shape[1] * shape[2]
    quantity = places // count
    order = np.lexsort((values, quantity))
    ascending = values[order]
    repeats = np.zeros(len(values), bool)
    repeats[1:] = (ascending[1:] == ascending[:-1]) & (quantity[1:] == quantity[:-1])
    tied, first, last = _ties(repeats)
    doubled = 2 * np.arange(len(values))
    doubled[tied] = first + last
    zeros = count - np.bincount(quantity)[quantity]
    negatives = np.bincount(quantity[values < 0], minlength=shape[0])[quantity]
    doubled += 2 * (zeros * (ascending > 0) - quantity.searchsorted(quantity))
    by_rank = _score_table(count)
    scores = np.empty(len(values))
    scores[order] = by_rank[doubled] - by_rank[2 * negatives + zeros - 1]
    return scores


def _ties(repeats: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The places of tied values, and the ends of their runs. A repeat equals the one before it."""
    is_repeated = np.roll(repeats, -1)
    tied = np.flatnonzero(repeats | is_repeated)
    first = tied[~repeats[tied]]
    last = tied[~is_repeated[tied]]
    return tied, np.repeat(first, last - first + 1), np.repeat(last, last - first + 1)


@lru_cache(1)
def _score_table(count: int) -> np.ndarray:
    """By twice the rank from zero, as ties share their mean rank."""
    return ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4))
