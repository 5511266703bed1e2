"""Outcomes that are whole numbers: their quantiles, their ranks and their dispersion."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from shrinkzoo.models.likelihoods.base import Encoding, Predict
from shrinkzoo.models.likelihoods.mixture import Cdf, Mixture
from shrinkzoo.models.likelihoods.quantiles import count_quantile
from shrinkzoo.models.likelihoods.scalar import ScalarLikelihood
from shrinkzoo.models.rows import Rows

_CHECKED_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class WholeNumberLikelihood(ScalarLikelihood):
    whole_numbers = True

    def decode(self, y: np.ndarray, encoding: Encoding) -> np.ndarray:
        return y.astype(np.int64)

    def quantile(self, cdf: Cdf, mean: np.ndarray, sd: np.ndarray, level: float) -> np.ndarray:
        return count_quantile(cdf, mean, sd, level)

    def rank(self, mixture: Mixture) -> np.ndarray:
        """Ties are broken at random."""
        y = np.asarray(mixture.response["y"])
        rows = np.arange(len(y))
        cdf = mixture.cdf()
        share = np.random.default_rng(0).uniform(size=len(y))
        return share * cdf(y, rows) + (1 - share) * cdf(y - 1, rows)

    def misfit_notices(self, predict: Predict, rows: Rows) -> list[str]:
        """Overdispersion, which no check of the computation sees."""
        rows = rows.thinned(_CHECKED_ROWS)
        errors = rows.response["y"] - predict(Mixture.mean, rows)[:, 0]
        squares = errors**2 / np.maximum(predict(Mixture.variances, rows).sum(1), 1e-300)
        shares = rows.weights / rows.weights.sum()
        ratio = shares @ squares
        if ratio < max(1.5, 1 + 3 * np.linalg.norm(shares * (squares - ratio))):
            return []
        return [
            f"The counts are overdispersed: they vary {ratio:.1f} times as much as this likelihood "
            f"allows, so all intervals are too narrow. {self._overdispersion_remedy}"
        ]

    @property
    @abstractmethod
    def _overdispersion_remedy(self) -> str: ...
