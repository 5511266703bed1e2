"""In which draws each term's effect is more than negligible."""

from typing import NamedTuple, Self

import numpy as np

from shrinkzoo.analysis.selection.negligible import default_thresholds, posterior_sd_multiples
from shrinkzoo.analysis.selection.sizes import LinearSizes, Sizes


class Exceedance(NamedTuple):
    sizes: Sizes
    thresholds: np.ndarray  # by term
    multiples: np.ndarray  # of its posterior sd, where that is what a threshold is; else zero
    bits: np.ndarray  # (terms, draws / 8), packed
    num_draws: int

    @classmethod
    def of(cls, sizes: Sizes, negligible: float | None) -> Self:
        count = len(sizes.terms)
        thresholds = default_thresholds(sizes) if negligible is None else np.full(count, negligible)
        multiples = posterior_sd_multiples(sizes.result) * (negligible is None)
        rows = [np.empty(0, np.uint8)] * count
        num_draws = 0
        for numbers, block in sizes.blocks():
            num_draws = len(block)
            packed = np.packbits(thresholds[numbers, None] < block.T, axis=1)
            for number, row in zip(numbers, packed, strict=True):
                rows[number] = row
        return cls(sizes, thresholds, multiples, np.array(rows), num_draws)

    @property
    def probabilities(self) -> np.ndarray:
        return self.share(self.bits)

    def share(self, bits: np.ndarray) -> np.ndarray:
        """Of the draws that packed bits mark, along their last axis."""
        return np.bitwise_count(bits).sum(-1) / self.num_draws

    def of_any(self, numbers: list[int]) -> np.ndarray:
        return np.bitwise_or.reduce(self.bits[numbers])

    def is_left_to_the_data(self, numbers: list[int]) -> bool:
        """If so, collinear terms are far better known together, and have a threshold together."""
        return bool(self.multiples[numbers].all())

    def set_probability(self, numbers: list[int]) -> float:
        """That one of these terms has an effect, which the others do not cancel.

        Under a weak prior, collinear predictors often have large effects of opposite signs.
        """
        joint = self.sizes.joint(numbers)
        if self.is_left_to_the_data(numbers):
            assert isinstance(self.sizes, LinearSizes)
            return float(np.mean(joint > self.multiples[numbers[0]] * self.sizes.spread(numbers)))
        together = np.packbits(joint > self.thresholds[numbers].min())
        return float(self.share(self.of_any(numbers) & together))
