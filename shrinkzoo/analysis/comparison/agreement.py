"""How far a fit is from the ground truth of the same posterior. docs/comparison.md has the rule."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpyro.diagnostics import effective_sample_size

from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.analysis.selection.predictors import Selection
from shrinkzoo.errors import listing
from shrinkzoo.inference.engine.mixing import MIN_ESS
from shrinkzoo.workflow.fit import Fit

MEAN_TOLERANCE = 0.25  # in reference sds
SD_TOLERANCE = 1.25  # as a ratio, either way
STANDARD_ERRORS = 3.0  # of Monte Carlo error, allowed on top
PREDICTION_TOLERANCE = 0.15  # in sds of a new y
_RARE = 0.01  # a weight included less often than this in both fits is zero in both
_CERTAIN = 0.01  # a probability with a smaller sd than this in both fits is beyond doubt in both
_PREDICTION_ROWS = 2000


@dataclass(frozen=True)
class Agreement:
    coefficients: pd.DataFrame  # mean_error and sd_ratio, with the flags shifted, narrow and wide
    added: list[str]  # columns that matter here but not in the reference
    missed: list[str]
    selection: float  # columns that matter in both, over those that matter in either
    prediction_error: float
    by_prediction: bool  # whether the coefficients are a network's predictions

    @property
    def agrees(self) -> bool:
        return not self.coefficients[["shifted", "narrow", "wide"]].to_numpy().any()

    @property
    def same_columns(self) -> bool:
        return not (self.added or self.missed)

    @property
    def same_predictions(self) -> bool:
        return self.prediction_error < PREDICTION_TOLERANCE

    @property
    def reason(self) -> str:
        table = self.coefficients
        usable = {"columns": self.same_columns, "predictions": self.same_predictions}
        same = [name for name, holds in usable.items() if holds]
        parts = [f"same {' and '.join(same)}"] if same else []
        if self.agrees:
            of = " of its predictions" * self.by_prediction
            parts.insert(0, f"means and sds{of} match the reference")
        if self.missed:
            parts.append(f"misses {listing(self.missed, 4)}")
        if self.added:
            parts.append(f"also selects {listing(self.added, 4)}")
        if not self.same_predictions:
            parts.append(f"predictions differ by {self.prediction_error:.2f} sd of y given X")
        for flag, phrase, worst_first in (
            ("narrow", "intervals too narrow for {} (sd down to {:.2g} of the true one)", 1),
            ("wide", "intervals too wide for {} (sd up to {:.2g} times the true one)", -1),
        ):
            if len(ratios := table["sd_ratio"][table[flag]].sort_values()[::worst_first]):
                parts.append(phrase.format(self._which(ratios.index), ratios.iloc[0]))
        if len(errors := table["mean_error"][table["shifted"]].sort_values(ascending=False)):
            parts.append(
                f"means off for {self._which(errors.index)} (by up to {errors.iloc[0]:.2f} sd)"
            )
        return "; ".join(parts)

    def _which(self, names: pd.Index) -> str:
        count = sum(name.startswith("the prediction") for name in names) * self.by_prediction
        counted = [f"{count} of the predictions checked"] * bool(count)
        return listing(
            [*counted, *(x for x in names if not (count and x.startswith("the prediction")))], 4
        )


class _Moments(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray
    mean_variance: np.ndarray  # the squared Monte Carlo error of the mean
    log_sd_variance: np.ndarray  # and of the log of the sd
    nonzero: np.ndarray


def measure(fit: Fit, reference: Fit, chosen: Selection, truth: Selection) -> Agreement:
    ours, theirs = _moments(fit), _moments(reference)
    by_prediction = not fit._setup.model.identified
    with np.errstate(divide="ignore", invalid="ignore"):
        compared = np.where(np.maximum(ours.nonzero, theirs.nonzero) < _RARE, np.nan, 1.0)
        if by_prediction and fit._setup.likelihood.labelled:
            compared[np.maximum(ours.sd, theirs.sd) < _CERTAIN] = np.nan
        error, ratio = np.abs(ours.mean - theirs.mean) / theirs.sd, ours.sd / theirs.sd
        error, ratio = error * compared, ratio * compared
        mean_noise = np.sqrt(ours.mean_variance + theirs.mean_variance) / theirs.sd
    sd_noise = np.sqrt(ours.log_sd_variance + theirs.log_sd_variance)
    sd_limit = SD_TOLERANCE * np.exp(STANDARD_ERRORS * sd_noise)
    table = {
        "mean_error": error,
        "sd_ratio": ratio,
        "shifted": error > MEAN_TOLERANCE + STANDARD_ERRORS * mean_noise,
        "narrow": ratio < 1 / sd_limit,
        "wide": ratio > sd_limit,
    }
    here, there = set(chosen.columns), set(truth.columns)
    return Agreement(
        pd.DataFrame(table, index=fit._coefficients.names),
        added=[name for name in chosen.columns if name not in there],
        missed=[name for name in truth.columns if name not in here],
        selection=len(here & there) / len(here | there) if here | there else 1.0,
        prediction_error=_prediction_error(fit, reference),
        by_prediction=by_prediction,
    )


def _moments(fit: Fit) -> _Moments:
    draws = fit._coefficients.draws
    mean, sd = draws.mean((0, 1)), draws.std((0, 1))
    squares = ((draws - mean) / np.where(sd > 0, sd, 1.0)) ** 2
    count = draws.shape[0] * draws.shape[1]

    def effective(values: np.ndarray) -> np.ndarray | int:
        if not fit._source.run.sampled:
            return count
        blocks = np.array_split(values, max(1, values.size // 2_000_000), axis=2)
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = np.concatenate([effective_sample_size(block) for block in blocks])
        # Chains that mix badly earn no more allowance than those that only just converge.
        return np.clip(np.where(sizes > 0, sizes, count), MIN_ESS, max(count, MIN_ESS))

    log_sd_variance = squares.var((0, 1)) / (4 * effective(squares))
    return _Moments(mean, sd, sd**2 / effective(draws), log_sd_variance, (draws != 0).mean((0, 1)))


def _prediction_error(fit: Fit, reference: Fit) -> float:
    """The root mean square gap between predictions on training rows, in sds of a new y."""
    inputs = fit._training.rows[fit._training.spread(_PREDICTION_ROWS)]
    ours, theirs = (f._predictive.over(prediction.expectation, inputs) for f in (fit, reference))
    predictive = reference._predictive
    if predictive.likelihood.labelled:
        variance = np.mean(theirs * (1 - theirs))
    else:
        variance = predictive.over(prediction.uncertainty, inputs)[:, 0].mean()
    return float(np.sqrt(np.mean((ours - theirs) ** 2) / max(variance, 1e-300)))
