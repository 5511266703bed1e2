"""Outcomes that are one number, and are predicted by a mean, an sd and an interval."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from shrinkzoo.models.likelihoods.base import (
    Calibration,
    Encoding,
    Likelihood,
    Predict,
)
from shrinkzoo.models.likelihoods.mixture import Cdf, Mixture
from shrinkzoo.models.likelihoods.quantiles import real_quantile, sample_quantiles
from shrinkzoo.models.rows import Response, Rows

_CALIBRATED = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])


@dataclass(frozen=True, kw_only=True)
class ScalarLikelihood(Likelihood):
    """For continuous outcomes. A discrete one overrides `quantile` and `rank`."""

    measure = "continuous outcomes"

    def quantile(self, cdf: Cdf, mean: np.ndarray, sd: np.ndarray, level: float) -> np.ndarray:
        return real_quantile(cdf, mean, sd, level)

    def rank(self, mixture: Mixture) -> np.ndarray:
        """The probability that a new y falls below each row's."""
        y = np.asarray(mixture.response["y"])
        return mixture.cdf()(y, np.arange(len(y)))

    def interval(self, mixture: Mixture, mean: np.ndarray, sd: np.ndarray, prob: float) -> Any:
        """The central prediction interval, as (rows, 2)."""
        return self._interval_from(mixture.cdf(), mean, sd, prob)

    def prediction_columns(self, encoding: Encoding) -> list[Any]:
        return ["mean", "sd", "lower", "upper"]

    def predict(self, mixture: Mixture, prob: float, kind: str) -> np.ndarray:
        mean, sd = _moments(mixture, kind)
        if kind == "observation":
            ends = self.interval(mixture, mean, sd, prob)
        elif len(mixture.predictor) == 1:  # a point estimate
            ends = np.full((len(mean), 2), np.nan)
        else:  # in NumPy, as XLA would sort
            ends = sample_quantiles(np.asarray(mixture.means())[..., 0], _levels(prob))
        return np.column_stack([mean, sd, ends])

    def predict_average(
        self, mixtures: list[Mixture], shares: np.ndarray, prob: float, kind: str
    ) -> np.ndarray:
        means, sds = np.stack([_moments(mixture, kind) for mixture in mixtures], axis=1)
        mean = shares @ means
        sd = np.sqrt(shares @ (sds**2 + (means - mean) ** 2))
        if kind == "mean":
            return np.column_stack([mean, sd, _pooled_interval(mixtures, shares, prob)])
        cdfs = [mixture.cdf() for mixture in mixtures]

        def cdf(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return shares @ [own(y, rows) for own in cdfs]

        return np.column_stack([mean, sd, self._interval_from(cdf, mean, sd, prob)])

    def uncertainty(self, mixture: Mixture) -> Any:
        return mixture.variances()

    def outcome_variance(self, mixture: Mixture) -> Any:
        return np.asarray(mixture.variances())[:, 0]

    def errors(self, expected: np.ndarray, response: Response) -> dict[str, float]:
        return {"rmse": np.sqrt(np.mean((expected[:, 0] - response["y"]) ** 2))}

    def error_unit(self, rows: Rows) -> float:
        return rows.response["y"].std() or 1.0

    def calibration(self, predict: Predict, rows: Rows) -> Calibration:
        return interval_calibration(predict(self.rank, rows))

    def rank_bounds(self, mixture: Mixture) -> np.ndarray | None:
        """None also if it reads columns that `cdf` knows nothing of, which may mark censoring."""
        if type(self).cdf is Likelihood.cdf or set(self.columns) - {"y", *self.known_columns}:
            return None
        mixture = jax.device_get(mixture)
        y = mixture.response["y"][None]
        most = self.cdf(y, mixture.predictor, mixture.by_draw)
        least = self.cdf(y - 1, mixture.predictor, mixture.by_draw) if self.whole_numbers else most
        return np.stack([least.T, most.T], axis=-1)

    def _interval_from(self, cdf: Cdf, mean: np.ndarray, sd: np.ndarray, prob: float) -> np.ndarray:
        return np.column_stack([self.quantile(cdf, mean, sd, level) for level in _levels(prob)])


def interval_calibration(ranks: np.ndarray) -> Calibration:
    """From the probability that a new y falls below each row's."""
    narrowest = np.abs(2 * ranks - 1)  # of the intervals that hold each y
    inside = np.mean(narrowest[:, None] <= _CALIBRATED, axis=0)
    axis_labels = "probability of the central interval", "share of rows inside it"
    return Calibration(_CALIBRATED, inside, axis_labels)


def _levels(prob: float) -> list[float]:
    return [(1 - prob) / 2, (1 + prob) / 2]


def _moments(mixture: Mixture, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the sd: of a new y, or of its expectation."""
    aleatoric, epistemic = np.asarray(mixture.variances()).T
    if kind == "observation":
        variance = aleatoric + epistemic
    else:
        variance = epistemic if len(mixture.predictor) > 1 else np.nan * epistemic
    return np.asarray(mixture.mean())[:, 0], np.sqrt(variance)


def _pooled_interval(mixtures: list[Mixture], shares: np.ndarray, prob: float) -> np.ndarray:
    """Of the expectation, from the draws of all the fits."""
    draws = [np.asarray(mixture.means())[..., 0] for mixture in mixtures]
    counts = [means.shape[1] for means in draws]
    weights = np.repeat(shares / counts, counts)
    levels = _levels(prob)
    return np.quantile(np.hstack(draws), levels, axis=1, weights=weights, method="inverted_cdf").T
