"""Blocks of rows, side by side on the cores."""

from collections.abc import Callable

import numpy as np

from shrinkzoo.runtime.devices import computing_on, find_device
from shrinkzoo.runtime.parallel import map_in_threads


def over_blocks(function: Callable[[np.ndarray], np.ndarray], count: int, size: int) -> np.ndarray:
    """`function` of the positions in each block, joined. The last block is padded to `size`."""
    device = find_device()

    def of_block(start: int) -> np.ndarray:
        with computing_on(device):
            return function(np.arange(start, start + size) % count)

    return np.concatenate(map_in_threads(of_block, range(0, count, size)))[:count]
