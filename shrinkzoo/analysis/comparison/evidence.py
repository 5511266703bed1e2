"""A fit's evidence, and the probabilities of the models in a comparison."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from shrinkzoo.errors import InputError
from shrinkzoo.inference.gaussian import evidence
from shrinkzoo.models.priors import PRIORS, Prior
from shrinkzoo.models.priors.ard import VAGUE_SHAPE
from shrinkzoo.workflow.target import build_target

if TYPE_CHECKING:
    from shrinkzoo.workflow.fit import Fit

ARBITRARY = (
    "Only some of these models have a vague Gamma prior on a precision, whose arbitrary width then "
    "decides their probabilities. Give all the same prior, or go by cross-validation."
)


def log_evidence(fit: "Fit") -> float | None:
    setup, training, prior = fit._setup, fit._training, _prior(fit)
    if setup.streamed or not (
        prior and prior.common_sd() and fit._is_posterior and setup.likelihood_weight == 1
    ):
        return None
    standardized = evidence.log_evidence(build_target(setup, training, prior))
    shift = training.weights.sum() * np.log(setup.outcome.scale)
    return None if standardized is None else float(standardized - shift)


def probabilities(fits: Mapping[str, "Fit"]) -> dict[str, float]:
    """Of distinct models with an evidence, each equally likely beforehand."""
    logs = [fit.log_evidence for fit in fits.values()]
    return dict(zip(fits, softmax(logs).tolist(), strict=True)) if fits else {}


def is_arbitrary(fits: list["Fit"]) -> bool:
    """Whether the fits differ in a vague Gamma prior, whose constant then decides among them."""
    return len({_vague_priors(fit) for fit in fits}) > 1


def _vague_priors(fit: "Fit") -> tuple[object, ...]:
    prior, gamma = _prior(fit), fit._setup.likelihood.options().get("precision_prior")
    on_weights = prior and prior.vague and len(fit._setup.layout.shrunk)
    return (prior if on_weights else None, gamma if gamma and gamma[0] < VAGUE_SHAPE else None)


def _prior(fit: "Fit") -> Prior | None:
    try:
        return PRIORS.resolve(fit.prior)
    except InputError:  # a user's own, which is not registered here
        return None
