"""How far a fit is from the reference posterior. docs/comparison.md has the rule."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpyro.diagnostics import effective_sample_size

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection.predictors import Selection
from shrinkzoo.analysis.summary import Estimands
from shrinkzoo.errors import listing
from shrinkzoo.inference.engine.mixing import MIN_ESS
from shrinkzoo.models.likelihoods.mixture import Mixture

MEAN_TOLERANCE = 0.25  # in reference sds
SD_TOLERANCE = 1.25  # as a ratio, either way
STANDARD_ERRORS = 3.0  # of Monte Carlo error, allowed on top
PREDICTION_TOLERANCE = 0.15  # in sds of a new y
_RARE = 0.01  # a weight included less often than this in both fits is zero in both
_PREDICTION_ROWS = 2000


@dataclass(frozen=True)
class Agreement:
    estimands: pd.DataFrame  # mean_error and sd_ratio, with the flags shifted, narrow and wide
    added: list[str]  # predictors that matter here but not in the reference
    missed: list[str]
    selection: float  # predictors that matter in both, over those that matter in either
    prediction_error: float
    by_prediction: bool  # whether the estimands are a network's predictions

    @property
    def agrees(self) -> bool:
        return not self.estimands[["shifted", "narrow", "wide"]].to_numpy().any()

    @property
    def same_columns(self) -> bool:
        return not (self.added or self.missed)

    @property
    def same_predictions(self) -> bool:
        return self.prediction_error < PREDICTION_TOLERANCE

    @property
    def reason(self) -> str:
        table = self.estimands
        usable = {"predictors": self.same_columns, "predictions": self.same_predictions}
        same = [name for name, holds in usable.items() if holds]
        parts = [f"same {' and '.join(same)}"] if same else []
        if self.agrees:
            of = " of its predictions" if self.by_prediction else ""
            parts.insert(0, f"means and sds{of} match the reference")
        rule = "relevance" if self.by_prediction else "credible interval"  # not that of selection()
        if self.missed:
            parts.append(f"misses {listing(self.missed, 4)} by {rule}")
        if self.added:
            parts.append(f"also selects {listing(self.added, 4)} by {rule}")
        if not self.same_predictions:
            parts.append(f"predictions differ by {self.prediction_error:.2f} sd of y given X")
        for flag, phrase, worst_first in (
            ("narrow", "intervals too narrow for {} (sd down to {:.2g} of the reference's)", 1),
            ("wide", "intervals too wide for {} (sd up to {:.2g} times the reference's)", -1),
        ):
            ratios = table["sd_ratio"][table[flag]].sort_values()[::worst_first]
            if len(ratios):
                parts.append(phrase.format(self._which(ratios.index), ratios.iloc[0]))
        errors = table["mean_error"][table["shifted"]].sort_values(ascending=False)
        if len(errors):
            parts.append(
                f"means off for {self._which(errors.index)} (by up to {errors.iloc[0]:.2f} sd)"
            )
        return "; ".join(parts)

    def _which(self, names: pd.Index) -> str:
        predictions = [x for x in names if self.by_prediction and x.startswith("the prediction")]
        counted = [f"{len(predictions)} of the predictions checked"] if predictions else []
        return listing([*counted, *names.drop(predictions)], 4)


class _Moments(NamedTuple):
    names: list[str]
    mean: np.ndarray
    sd: np.ndarray
    mean_variance: np.ndarray  # the squared Monte Carlo error of the mean
    log_sd_variance: np.ndarray  # and of the log of the sd
    nonzero: np.ndarray


def measure(
    result: FitResult, reference: FitResult, chosen: Selection, truth: Selection
) -> Agreement:
    ours = _moments(result)
    theirs = _moments(reference)
    by_prediction = not result.setup.has_coefficients
    with np.errstate(divide="ignore", invalid="ignore"):
        compared = np.where(np.maximum(ours.nonzero, theirs.nonzero) < _RARE, np.nan, 1.0)
        if by_prediction:  # one that is certain in both fits has nothing to compare
            certain = np.maximum(ours.sd, theirs.sd) < result.setup.likelihood.negligible_sd
            compared[certain] = np.nan
        error = np.abs(ours.mean - theirs.mean) / theirs.sd
        ratio = ours.sd / theirs.sd
        error = error * compared
        ratio = ratio * compared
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
    here = set(chosen.columns)
    there = set(truth.columns)
    return Agreement(
        pd.DataFrame(table, index=ours.names),
        added=[name for name in chosen.columns if name not in there],
        missed=[name for name in truth.columns if name not in here],
        selection=len(here & there) / len(here | there) if here | there else 1.0,
        prediction_error=_prediction_error(result, reference),
        by_prediction=by_prediction,
    )


def _moments(result: FitResult) -> _Moments:
    names, draws, _ = Estimands.of(result)
    mean = draws.mean((0, 1))
    sd = draws.std((0, 1))
    squares = ((draws - mean) / np.where(sd > 0, sd, 1.0)) ** 2
    count = draws.shape[0] * draws.shape[1]

    def effective(values: np.ndarray) -> np.ndarray | int:
        if not result.run.sampled:
            return count
        blocks = np.array_split(values, max(1, values.size // 2_000_000), axis=2)
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = np.concatenate([effective_sample_size(block) for block in blocks])
        # Chains that mix badly earn no more allowance than those that only just converge.
        return np.clip(np.where(sizes > 0, sizes, count), MIN_ESS, max(count, MIN_ESS))

    log_sd_variance = squares.var((0, 1)) / (4 * effective(squares))
    mean_variance = sd**2 / effective(draws)
    return _Moments(names, mean, sd, mean_variance, log_sd_variance, (draws != 0).mean((0, 1)))


def _prediction_error(result: FitResult, reference: FitResult) -> float:
    """The root mean square difference of predictions on training rows, in sds of a new y."""
    rows = result.rows.thinned(_PREDICTION_ROWS)
    ours = Predictive.of(result).over(Mixture.mean, rows)
    predictive = Predictive.of(reference)
    theirs = predictive.over(Mixture.mean, rows)
    variance = predictive.over(predictive.likelihood.outcome_variance, rows).mean()
    return float(np.sqrt(np.mean((ours - theirs) ** 2) / max(variance, 1e-300)))
