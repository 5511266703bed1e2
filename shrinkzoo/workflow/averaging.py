"""Predictions averaged over several fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from shrinkzoo.analysis.predict import intervals
from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.choices import among
from shrinkzoo.errors import positive
from shrinkzoo.models.bags import Inputs
from shrinkzoo.workflow.fit import Fit

_NEGLIGIBLE = 1e-6  # a weight
_BLOCK = 512  # rows


class Average:
    """What `Comparison.average` returns: a mixture of the fits' predictive distributions.

    Attributes:
        weights: of each fit that takes part. They sum to one.
        by: "evidence" or "stacking".
    """

    def __init__(self, fits: Mapping[str, Fit], weights: Mapping[str, float], by: str) -> None:
        self.weights, self.by = pd.Series(weights, name="weight").rename_axis("fit"), by
        used = self.weights[self.weights > _NEGLIGIBLE]
        self._fits, self._shares = [fits[x] for x in used.index], used.to_numpy() / used.sum()

    def predict(
        self,
        X: Any,
        bags: Any = None,
        prob: float = 0.9,
        *,
        offset: Any = None,
        kind: str = "observation",
    ) -> pd.DataFrame:
        """As `Fit.predict`. X must hold the columns of every fit."""
        prob, kind = positive("prob", prob, below=1), among("kind", kind, ("observation", "mean"))
        each = [
            fit.predict(X, bags, prob, offset=self._offset(fit, offset), kind=kind)
            for fit in self._fits
        ]
        if len(each) == 1 or self._fits[0]._setup.likelihood.labelled:
            return sum(share * x for share, x in zip(self._shares, each, strict=True))
        means, sds = (np.stack([table[name] for table in each]) for name in ("mean", "sd"))
        mean = self._shares @ means
        sd = np.sqrt(self._shares @ (sds**2 + (means - mean) ** 2))
        inputs = [fit._encode(X, bags, self._offset(fit, offset)).inputs for fit in self._fits]
        levels, ends = [(1 - prob) / 2, (1 + prob) / 2], []
        for rows in np.array_split(np.arange(len(mean)), -(-len(mean) // _BLOCK)):
            block = [x[rows] for x in inputs]
            ends.append(
                self._mean_quantiles(block, levels)
                if kind == "mean"
                else self._quantiles(block, mean[rows], sd[rows], levels)
            )
        lower, upper = np.hstack(ends)
        table = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
        return pd.DataFrame(table, index=each[0].index)

    def log_density(self, X: Any, y: Any, bags: Any = None, *, offset: Any = None) -> np.ndarray:
        """As `Fit.log_density`."""
        each = [fit.log_density(X, y, bags, offset=self._offset(fit, offset)) for fit in self._fits]
        return logsumexp(each, axis=0, b=self._shares[:, None])

    def __repr__(self) -> str:
        return f"Average by {self.by}\n{self.weights.to_string(float_format='{:.3f}'.format)}"

    def _offset(self, fit: Fit, offset: Any) -> Any:
        """It goes to the fits that were trained with one, if any was."""
        takers = [x for x in self._fits if x._training.offset is not None]
        return offset if fit in takers or not takers else None

    def _quantiles(
        self, inputs: list[Inputs], mean: np.ndarray, sd: np.ndarray, levels: list[float]
    ) -> np.ndarray:
        parts = [
            (fit._predictive.once(intervals.cdf_of, x), fit._setup.outcome)
            for fit, x in zip(self._fits, inputs, strict=True)
        ]

        def cdf(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return self._shares @ [own((y - x.centre) / x.scale, rows) for own, x in parts]

        likelihood = self._fits[0]._setup.likelihood
        return np.stack([intervals.quantile(likelihood, cdf, mean, sd, x) for x in levels])

    def _mean_quantiles(self, inputs: list[Inputs], levels: list[float]) -> np.ndarray:
        draws, weights = [], []
        for fit, share, x in zip(self._fits, self._shares, inputs, strict=True):
            means = fit._predictive.over(prediction.expectation_by_draw, x)[..., 0]
            draws.append(fit._setup.outcome.centre + fit._setup.outcome.scale * means)
            weights.append(np.full(means.shape[1], share / means.shape[1]))
        return np.quantile(
            np.hstack(draws), levels, axis=1, weights=np.hstack(weights), method="inverted_cdf"
        )
