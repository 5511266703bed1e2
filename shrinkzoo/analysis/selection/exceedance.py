"""In which draws each term's effect is more than negligible."""

from typing import NamedTuple, Self

import numpy as np

from shrinkzoo.analysis.selection.negligible import default_thresholds
from shrinkzoo.analysis.selection.sizes import Sizes


class Exceedance(NamedTuple):
    sizes: Sizes
    thresholds: np.ndarray  # by term
    bits: np.ndarray  # (terms, draws / 8), packed
    num_draws: int

    @classmethod
    def of(cls, sizes: Sizes, negligible: float | None) -> Self:
        count = len(sizes.terms)
        thresholds = default_thresholds(sizes) if negligible is None else np.full(count, negligible)
        rows = [np.empty(0, np.uint8)] * count
        num_draws = 0
        for numbers, block in sizes.blocks():
            num_draws = len(block)
            packed = np.packbits(thresholds[numbers, None] < block.T, axis=1)
            for number, row in zip(numbers, packed, strict=True):
                rows[number] = row
        return cls(sizes, thresholds, np.array(rows), num_draws)

    @property
    def probabilities(self) -> np.ndarray:
        return self.share(self.bits)

    def share(self, bits: np.ndarray) -> np.ndarray:
        """Of the draws that packed bits mark, along their last axis."""
        return np.bitwise_count(bits).sum(-1) / self.num_draws

    def of_any(self, numbers: list[int]) -> np.ndarray:
        return np.bitwise_or.reduce(self.bits[numbers])

    def set_probability(self, numbers: list[int]) -> float:
        """That one of these terms has an effect, which the others do not cancel.

        Under a weak prior, collinear predictors often have large effects of opposite signs.
        """
        together = np.packbits(self.sizes.joint(numbers) > self.thresholds[numbers].min())
        return float(self.share(self.of_any(numbers) & together))
