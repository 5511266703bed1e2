"""Predictions averaged over several fits."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from shrinkzoo.analysis.predict import tables
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.data.observations import Column, Observations, Table, response_of
from shrinkzoo.workflow.fit import Kind

_NEGLIGIBLE = 1e-6  # a weight


class Average:
    """What `Comparison.average` returns: a mixture of the fits' predictive distributions.

    Attributes:
        weights: of each fit that takes part. They sum to one.
        by: "evidence" or "stacking".

    Examples:
        >>> average = sz.compare(fits).average()
        >>> average.by, average.weights.idxmax()
        ('evidence', 'wide')
    """

    def __init__(
        self, results: Mapping[str, FitResult], weights: Mapping[str, float], by: str
    ) -> None:
        self.weights = pd.Series(weights, name="weight").rename_axis("fit")
        self.by = by
        used = self.weights[self.weights > _NEGLIGIBLE]
        self._results = [results[label] for label in used.index]
        self._shares = used.to_numpy() / used.sum()

    def predict(
        self,
        X: Table,
        bags: Column | None = None,
        prob: float = 0.9,
        *,
        offset: Column | float | None = None,
        trials: Column | int | None = None,
        kind: Kind = "observation",
    ) -> pd.DataFrame:
        """As `Fit.predict`, from the mixture.

        Args:
            X: new rows, with the columns of every fit.
            bags: the id of each row's bag.
            prob: the probability of each interval.
            offset: for each row. It goes to the fits that were trained with one.
            trials: of a binomial fit, for each row or for all. By default one.
            kind: "observation", or "mean" to leave out the noise.

        Examples:
            >>> sz.compare(fits).average().predict(X.head()).shape
            (5, 4)
        """
        given = Observations(X, response_of(trials=trials), bags, offset=offset)
        return tables.predict(self._results, given, prob, kind, self._shares)

    def log_density(
        self,
        X: Table,
        y: Column,
        bags: Column | None = None,
        *,
        offset: Column | float | None = None,
        events: Column | int | None = None,
        trials: Column | int | None = None,
    ) -> np.ndarray:
        """As `Fit.log_density`, under the mixture.

        Args:
            X: new rows, with the columns of every fit.
            y: their outcomes.
            bags: the id of each row's bag.
            offset: for each row. It goes to the fits that were trained with one.
            events: 1 or 0 for each row, if the fit is to survival times.
            trials: for each row, if the fit is binomial.

        Examples:
            >>> sz.compare(fits).average().log_density(X.head(), y.head()).shape
            (5,)
        """
        given = Observations(X, response_of(y=y, events=events, trials=trials), bags, offset=offset)
        return tables.log_density(self._results, given, self._shares)

    def __repr__(self) -> str:
        return f"Average by {self.by}\n{self.weights.to_string(float_format='{:.3f}'.format)}"
