"""`likelihood_weight="auto"` for a network that has far more weights than labels.

Each weight that a mean-field posterior keeps costs it several nats, and a label is worth about
one, so with few labels its best fit is to prune everything. Counting each label several times
avoids that but makes the fit overconfident. Inner folds decide whether it is worth it, and how far
the predictions must then be drawn back toward the class frequencies.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from scipy.special import softmax

from shrinkzoo.inference.base import Method, Progress
from shrinkzoo.inference.tuning.validation import HeldOut, can_validate, hold_out
from shrinkzoo.models.joint import Draw, Target

ENOUGH_LABELS = 800
_CONFIDENCES = np.geomspace(1, 0.05, 21)


class Tempering(NamedTuple):
    weight: float = 1.0
    confidence: float = 1.0  # the factor on the log odds' distance from the class frequencies

    def heat(self, target: Target) -> Target:
        return target.reweighted(self.weight * target.rows.weights)

    def calibrate(self, draws: Draw, target: Target) -> Draw:
        if self.confidence == 1:
            return draws
        output = target.model.layers[-1]
        weights = dict(draws.weights)
        assert output.bias is not None
        weights[output.weight] = self.confidence * weights[output.weight]
        weights[output.bias] = _toward_frequencies(weights[output.bias], self.confidence, target)
        return draws._replace(weights=weights)


def has_few_labels(target: Target) -> bool:
    """Whether this is a network for classes that may gain from tempering."""
    if target.model.convex or not target.model.layers or _candidate_weight(target) < 2:
        return False
    return target.likelihood.null_bias(target.rows, target.layout.num_outputs) is not None


def _candidate_weight(target: Target) -> int:
    return round(min(target.num_weights, ENOUGH_LABELS) / float(target.sample_size))


def choose_tempering(method: Method, target: Target, key: Array, progress: Progress) -> Tempering:
    rehearse = method.rehearsal(target)
    if rehearse is None or not has_few_labels(target) or not can_validate(target):
        return Tempering()
    weight = _candidate_weight(target)
    plain = hold_out(rehearse, target, key, "trying likelihood weight 1", progress)
    heated = Tempering(weight).heat(target)
    folds = hold_out(rehearse, heated, key, f"trying likelihood weight {weight}", progress)
    scores = np.array([_score(folds, confidence, target) / weight for confidence in _CONFIDENCES])
    if scores.max() <= _score(plain, 1.0, target):
        return Tempering()
    # So few labels pin the factor down poorly, so it is averaged over and not maximized.
    return Tempering(float(weight), float(np.exp(softmax(scores) @ np.log(_CONFIDENCES))))


def _score(folds: list[HeldOut], confidence: float, target: Target) -> float:
    return sum(_calibrated(fold, confidence, target).log_density() for fold in folds)


def _calibrated(fold: HeldOut, confidence: float, target: Target) -> HeldOut:
    offset = target.rows.offset
    shift = 0.0 if offset is None else np.asarray(offset)[None, :, None]
    predictor = _toward_frequencies(fold.mixture.predictor - shift, confidence, target) + shift
    return fold._replace(mixture=replace(fold.mixture, predictor=predictor))


def _toward_frequencies(logits: Any, confidence: float, target: Target) -> Any:
    logits = np.asarray(logits)
    bias = target.likelihood.null_bias(target.rows, target.layout.num_outputs)
    assert bias is not None
    return (confidence * logits + (1 - confidence) * bias).astype(logits.dtype)
