"""The weights with which the fits of a comparison are averaged."""

import numpy as np
from scipy.special import softmax

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.errors import InputError, listing
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.progress import notify


def by_evidence(items: list[Assessment]) -> dict[str, float]:
    lacking = [item.label for item in items if item.log_evidence is None]
    if lacking:
        raise InputError(
            f"There is no evidence for {listing(lacking)}: only linear-Gaussian posteriors under "
            "normal or ridge have one. Average by stacking."
        )
    if len({item.result.rows.weights.tobytes() for item in items}) > 1:
        raise InputError("These fits weight their rows differently, so their evidences differ too.")
    return {item.label: item.probability for item in items if item.probability is not None}


def by_stacking(
    items: list[Assessment], held_out: dict[FitResult, Rows] | None
) -> dict[str, float]:
    if held_out:
        scores = {
            item.label: Predictive.of(item.result).over(Mixture.log_density, held_out[item.result])
            for item in items
        }
        return _stack(scores, np.ones(len(scores[items[0].label])))
    remedy = "Give held-out rows, or compare with folds=10."
    ranked = [item for item in items if item.standing]
    if not ranked:
        raise InputError(f"No fit has a reliable cross-validated score to stack by. {remedy}")
    others = [item.label for item in items if not item.standing]
    if others:
        notify(
            f"Left out of the average, for want of a reliable score: {listing(others)}. {remedy}"
        )
    return _stack({x.label: x.validation.elpd for x in ranked}, ranked[0].validation.weights)


def _stack(scores: dict[str, np.ndarray], row_weights: np.ndarray) -> dict[str, float]:
    """The weights whose mixture has the best log score (Yao et al. 2018), found by EM."""
    densities = softmax(np.column_stack([*scores.values()])[row_weights > 0], axis=1)
    shares = row_weights[row_weights > 0] / row_weights.sum()
    weights = np.full(len(scores), 1 / len(scores))
    for _ in range(min(100_000, max(100, 10**9 // densities.size))):
        gains = shares / (densities @ weights) @ densities
        if gains.max() < 1 + 1e-7:  # this bounds the mean log density that is left to gain
            break
        weights *= gains
    return dict(zip(scores, weights.tolist(), strict=True))
