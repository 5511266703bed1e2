"""What one check finds, and the evidence that it needs in order to fail."""

from typing import NamedTuple

import numpy as np

LEVEL = 0.01  # of a test, or of the tests of all the predictors together


class CheckResult(NamedTuple):
    figure: str  # a sentence with what was measured
    remedy: str | None = None  # words that can follow "try"; None if the check passed
    input: int | None = None  # the predictor that is at fault, if one is
    is_root: bool = False  # whether this failure is likely to cause others

    @property
    def passed(self) -> bool:
        return self.remedy is None


def pooled_score(by_draw: np.ndarray, most_removed: float = 0.75) -> float:
    """One standard normal score, from a statistic that is standard normal under each draw.

    The mean over the draws varies less than that, by the statistic's variance among them. That
    variance is taken at one standard error below its estimate, and at no more than `most_removed`.
    """
    among_draws = by_draw.var() * max(0.0, 1 - np.sqrt(2 / len(by_draw)))
    return float(by_draw.mean() / np.sqrt(1 - min(among_draws, most_removed)))
