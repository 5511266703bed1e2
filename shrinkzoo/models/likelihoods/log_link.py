"""Outcomes whose mean is exp(predictor), so that coefficients are logs of ratios."""

from dataclasses import dataclass

import numpy as np

from shrinkzoo.errors import InputError
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.likelihoods.base import Encoding, OutputLayer
from shrinkzoo.models.likelihoods.scalar import ScalarLikelihood
from shrinkzoo.models.rows import Rows

_WIDEST_OFFSETS = 30.0


@dataclass(frozen=True, kw_only=True)
class LogLinkLikelihood(ScalarLikelihood):
    """Any parameter that it learns is a `dispersion`: the square of a coefficient of variation."""

    longest_step = 2.0  # a full step can overshoot by a factor of e¹⁰⁰

    def predictor_name(self, encoding: Encoding) -> str:
        return "the log of the mean"

    def output_layer(self, parameters: Arrays) -> OutputLayer:
        return OutputLayer("Exp")

    def widened(self, parameters: Arrays, lost: np.ndarray) -> Arrays:
        """What goes unexplained multiplies the mean by a lognormal factor."""
        return {name: (1 + draws) * np.exp(lost) - 1 for name, draws in parameters.items()}


def require_log_exposures(rows: Rows) -> None:
    span = np.ptp(rows.offsets[rows.weights > 0])
    if span > _WIDEST_OFFSETS:
        raise InputError(
            f"The offsets span {span:.3g}, so the exposures would differ by e to that power. "
            "Give the log of the exposure, not the exposure itself."
        )
