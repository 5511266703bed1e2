"""The residuals of the training rows, under each of some draws.

Residuals about a posterior mean flatter a flexible fit. Those under one posterior draw do not: if
the model is right they have exactly the law of its noise, however many predictors there are
(Johnson 2007, Bayesian model assessment using pivotal quantities).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp, ndtri

from shrinkzoo.analysis.checking.sample import CheckedRows
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.likelihoods.mixture import Mixture

_CELLS = 2**19  # rows × draws × outputs
_NETWORK_CELLS = 2**16
_DRAWS = 4, 512  # the bounds on their number
_ROWS_PER_INPUT = 10
FARTHEST = 7.9  # of a quantile residual, as rounding hides ranks beyond that


@dataclass(frozen=True, eq=False)
class Residuals:
    """Arrays lead with the axes (draws, rows)."""

    result: FitResult
    sample: CheckedRows
    mixture: Mixture  # on the host
    log_likelihood: np.ndarray
    scores: np.ndarray  # its derivative in each output of the predictor
    information: np.ndarray  # their variance
    rank_bounds: np.ndarray | None  # as the likelihood gives them

    @classmethod
    def of(cls, result: FitResult, sample: CheckedRows) -> Self:
        predictive = Predictive.of(result)
        cells = _CELLS if result.setup.has_coefficients else _NETWORK_CELLS
        padded_rows = 2 ** (len(sample.rows) - 1).bit_length()  # so that few shapes are compiled
        num_draws = np.clip(cells // (padded_rows * predictive.num_outputs), *_DRAWS)
        predictive = predictive.thinned(int(num_draws))
        likelihood = predictive.likelihood

        def measure(mixture: Mixture) -> Any:
            predictor = np.asarray(mixture.predictor).swapaxes(0, 1)
            return predictor, *mixture.derivatives(), likelihood.rank_bounds(mixture)

        by_row = predictive.over(measure, sample.rows)
        predictor, *measures = (None if x is None else x.swapaxes(0, 1) for x in by_row)
        mixture = Mixture(likelihood, predictor, predictive.parameters, sample.rows.response)
        return cls(result, sample, mixture, *measures)  # type: ignore[arg-type]

    @property
    def likelihood(self) -> Likelihood:
        return self.result.setup.likelihood

    @property
    def is_pivotal(self) -> bool:
        """False where the draws are no posterior, so that the training rows may flatter them."""
        result = self.result
        is_near = result.setup.has_coefficients or result.run.sampled
        return result.is_posterior and is_near and result.setup.likelihood_weight == 1

    @property
    def is_fair(self) -> bool:
        """False for a flexible fit that is no posterior, as that has learned some of its noise."""
        setup = self.result.setup
        is_narrow = _ROWS_PER_INPUT * len(setup.features.names) <= self.sample.size
        is_rigid = setup.has_coefficients and is_narrow and not setup.group_terms
        return self.is_pivotal or is_rigid

    def fitted_values(self, draws: np.ndarray, output: int) -> np.ndarray:
        """The predictor. With several outputs, it is the log odds of one against the rest."""
        predictor = self.mixture.predictor[draws]
        if predictor.shape[-1] == 1:
            return predictor[..., 0]
        return predictor[..., output] - logsumexp(np.delete(predictor, output, -1), axis=-1)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The probability integral transform, with ties and censored times settled at random."""
        assert self.rank_bounds is not None
        least, most = np.moveaxis(self.rank_bounds, -1, 0)
        return least + np.random.default_rng(0).uniform(size=least.shape) * (most - least)

    @cached_property
    def quantile_residuals(self) -> np.ndarray:
        """Standard normal if the model is right (Dunn & Smyth 1996)."""
        return normal_scores(self.ranks)

    def few_draws(self, most: int) -> np.ndarray:
        """The positions of some, evenly spaced."""
        return np.linspace(0, len(self.scores) - 1, min(most, len(self.scores))).astype(int)


def normal_scores(ranks: np.ndarray) -> np.ndarray:
    return ndtri(ranks.clip(0, 1)).clip(-FARTHEST, FARTHEST)
