"""Harrell's concordance index."""

import numpy as np


def concordance(times: np.ndarray, events: np.ndarray, risk: np.ndarray) -> float:
    """Of the pairs in which one event is known to be first, the share where its risk is higher.

    Equal risks count half. A row that is censored at an event's time has outlived it. It is NaN if
    there is no such pair.
    """
    order = np.lexsort([events, -times])  # the latest first, and of those the censored
    times = times[order]
    is_event = events[order] > 0
    ranks = np.unique(risk[order], return_inverse=True)[1]
    starts = np.append(True, (np.diff(times) != 0) | (is_event[1:] != is_event[:-1]))
    outlived_by = np.maximum.accumulate(starts * np.arange(len(times)))[is_event]
    own = ranks[is_event]
    lower = _count_below(ranks, outlived_by, own) + _count_below(ranks, outlived_by, own + 1)
    return lower / (2 * int(outlived_by.sum())) if outlived_by.any() else np.nan


def _count_below(ranks: np.ndarray, lengths: np.ndarray, limits: np.ndarray) -> int:
    """The sum, over pairs of a length and a limit, of how many of ranks[:length] are below it.

    Each prefix is made of blocks whose sizes are powers of two, and those are sorted.
    """
    count = len(ranks)
    total = 0
    for power in range(count.bit_length()):
        keys = np.sort((np.arange(count) >> power) * count + ranks)
        has_block = (lengths >> power) & 1 == 1
        block = (lengths[has_block] >> power) - 1
        total += np.sum(keys.searchsorted(block * count + limits[has_block]) - (block << power))
    return int(total)
