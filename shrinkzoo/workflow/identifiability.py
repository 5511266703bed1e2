"""Targets that have no posterior, and those whose posterior may not be what the user meant."""

import numpy as np

from shrinkzoo.errors import InputError
from shrinkzoo.models.joint import Target
from shrinkzoo.workflow.separation import is_separable

_FAR = 100.0  # how far from 1 a plausible weight must be before fixed prior scales mislead


def vet(target: Target) -> list[str]:
    """Refuse a target with no posterior, and list the reasons to distrust any fit of it."""
    if not target.shapes:
        raise InputError("There is nothing to fit: no usable predictor, and no intercept.")
    if not (target.model.terms or target.layout.num_inputs):
        raise InputError("A network has nothing to learn from: every predictor is constant.")
    if target.shrunk_shapes and not (target.prior.proper or target.prior.flat):
        return [
            f"The {target.prior.name} prior has an improper posterior, so this fit approximates "
            "nothing and has no reference. Use it to prune, and take intervals from horseshoe."
        ]
    if not (target.model.terms and target.shrunk_shapes and target.prior.vague):
        return []
    rows = target.rows.counted()
    inputs = rows.inputs.columns(target.layout.shrunk)
    if target.prior.flat:
        _require_identified(target, inputs)
    bounds = target.likelihood.bounds(rows.response)
    if bounds is None:
        return []
    if target.model.output_bias:
        inputs = np.column_stack([inputs, np.ones(len(inputs))])
    if not is_separable(inputs[bounds.rows], bounds.labels, max(2, target.layout.num_outputs)):
        return []
    separated = "rows with no event" if target.likelihood.censored else "classes"
    problem = (
        f"The predictors separate some {separated} perfectly, and the {target.prior.name} prior "
        "does not bound their coefficients, so means and credible intervals are arbitrary. Use "
        "regularized-horseshoe, or a prior with a fixed scale."
    )
    if target.prior.flat:
        raise InputError(problem)
    return [problem]


def _require_identified(target: Target, inputs: np.ndarray) -> None:
    remedy = "Use a proper prior such as normal, ridge or horseshoe."
    if target.layout.num_outputs > 1:
        raise InputError(
            f"The {target.prior.name} prior gives no posterior under a softmax, which cannot see a "
            f"shift common to all classes. {remedy}"
        )
    rank = np.linalg.matrix_rank(inputs / np.linalg.norm(inputs, axis=0))
    if rank < inputs.shape[1]:
        raise InputError(
            f"The {target.prior.name} prior gives no posterior here: the {inputs.shape[1]} "
            f"predictors span only {rank} dimensions, as they are collinear or the rows are too "
            f"few. {remedy}"
        )


def surprises(target: Target, weights: np.ndarray, size: float) -> list[str]:
    """Notices about row weights and units, given the size of the encoded y."""
    notices = []
    rows = np.count_nonzero(weights)
    if not 0.8 <= weights.sum() / rows <= 1.25:
        notices.append(
            f"With their weights, {rows:,} rows count as {weights.sum():,.6g} observations. "
            "If the weights are only relative, divide them by their mean."
        )
    has_default_scales = target.prior.proper and not getattr(target.prior, "scale", None)
    if has_default_scales and len(target.layout.shrunk):
        squares = np.where(target.layout.in_smooths, size**2, target.rows.mean_squares())
        by_column = target.model.input_weight
        own = squares[target.layout.shrunk] if by_column else squares.mean(keepdims=True)
        plausible = size / np.sqrt(np.where(own > 0, own, 1))
        worst = plausible[np.abs(np.log(plausible)).argmax()]
        if not 1 / _FAR < worst < _FAR:
            notices.append(
                f"In these units a large coefficient is about {worst:.2g}, but the priors' default "
                "scales suit coefficients near 1. Standardize, or give the prior's scales."
            )
    return notices
