"""The probabilities of the models in a comparison, from their evidences."""

from collections.abc import Mapping

from scipy.special import softmax

from shrinkzoo.analysis.result import FitResult
from shrinkzoo.models.priors.ard import VAGUE_SHAPE

ARBITRARY = (
    "Only some of these models have a vague Gamma prior on a precision, whose arbitrary width then "
    "decides their probabilities. Give all the same prior, or go by cross-validation."
)


def probabilities(log_evidences: Mapping[str, float]) -> dict[str, float]:
    """Of distinct models, each equally likely beforehand."""
    if not log_evidences:
        return {}
    return dict(zip(log_evidences, softmax(list(log_evidences.values())).tolist(), strict=True))


def is_arbitrary(results: list[FitResult]) -> bool:
    """Whether the fits differ in a vague Gamma prior, whose constant then decides among them."""
    return len({_vague_priors(result) for result in results}) > 1


def _vague_priors(result: FitResult) -> tuple[object, ...]:
    prior = result.setup.prior.resolve()
    on_weights = prior and prior.vague and len(result.setup.layout.shrunk)
    on_noise = result.setup.likelihood.options().get("precision_prior")
    return (
        prior if on_weights else None,
        on_noise if on_noise and on_noise[0] < VAGUE_SHAPE else None,
    )
