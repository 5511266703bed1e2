"""`likelihood_weight="auto"` for a network that has far more weights than labels.

Each weight that a mean-field posterior keeps costs it several nats, and a label is worth about
one, so with few labels its best fit is to prune everything. Counting each label several times
avoids that but makes the fit overconfident. Inner folds decide whether it is worth it, and how far
the predictions must then be drawn back toward the class frequencies.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jax import Array
from scipy.optimize import brentq
from scipy.special import expit, softmax

from shrinkzoo.inference.approx.variational import Variational
from shrinkzoo.inference.base import Method, Progress
from shrinkzoo.inference.tuning.validation import HeldOut, can_validate, hold_out
from shrinkzoo.models.joint import Draw, Target

ENOUGH_LABELS = 800
_CONFIDENCES = np.geomspace(1, 0.05, 21)


class Tempering(NamedTuple):
    weight: float = 1.0
    confidence: float = 1.0  # the factor on the log odds' distance from the class frequencies

    def heat(self, target: Target) -> Target:
        return replace(target, row_weights=self.weight * target.row_weights)

    def calibrate(self, draws: Draw, target: Target) -> Draw:
        if self.confidence == 1:
            return draws
        output, weights = target.model.layers[-1], dict(draws.weights)
        assert output.bias is not None
        weights[output.weight] = self.confidence * weights[output.weight]
        weights[output.bias] = _toward_frequencies(weights[output.bias], self.confidence, target)
        return draws._replace(weights=weights)


def choose_tempering(method: Method, target: Target, key: Array, progress: Progress) -> Tempering:
    if (
        not isinstance(method := method.learner(target), Variational)
        or target.model.identified
        or not target.model.layers
    ):
        return Tempering()
    weight = round(min(target.num_weights, ENOUGH_LABELS) / float(target.num_rows))
    if weight < 2 or not (target.likelihood.labelled and can_validate(target)):
        return Tempering()
    plain = hold_out(method.rehearse, target, key, "trying likelihood weight 1", progress)
    heated, stage = Tempering(weight).heat(target), f"trying likelihood weight {weight}"
    folds = hold_out(method.rehearse, heated, key, stage, progress)
    scores = np.array([_score(folds, confidence, target) / weight for confidence in _CONFIDENCES])
    if scores.max() <= _score(plain, 1.0, target):
        return Tempering()
    # So few labels pin the factor down poorly, so it is averaged over and not maximized.
    return Tempering(float(weight), float(np.exp(softmax(scores) @ np.log(_CONFIDENCES))))


def _score(folds: list[HeldOut], confidence: float, target: Target) -> float:
    return sum(_calibrated(fold, confidence, target).log_density() for fold in folds)


def _calibrated(fold: HeldOut, confidence: float, target: Target) -> HeldOut:
    shift = 0.0 if target.offset is None else np.asarray(target.offset)[None, :, None]
    return fold._replace(
        predictor=_toward_frequencies(fold.predictor - shift, confidence, target) + shift
    )


def _toward_frequencies(logits: Array, confidence: float, target: Target) -> Array:
    logits = np.asarray(logits)  # type: ignore[assignment]
    return (confidence * logits + (1 - confidence) * _bias_alone(target)).astype(logits.dtype)


def _bias_alone(target: Target) -> np.ndarray:
    """The output bias that gives each class its frequency."""
    outputs, weights = target.layout.num_outputs, np.asarray(target.row_weights)
    counts = np.bincount(target.outcome, weights, max(2, outputs)) + 0.5
    if target.offset is None:
        return np.diff(np.log(counts)) if outputs == 1 else np.log(counts) - np.log(counts).mean()
    offset, share = np.asarray(target.offset, float), counts[1] / counts.sum()
    reach = np.abs(offset).max() + 40
    return np.array(
        [brentq(lambda x: np.average(expit(x + offset), weights=weights) - share, -reach, reach)]
    )
