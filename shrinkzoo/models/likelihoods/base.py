"""A likelihood: its law, and all that concerns its response and its predictions.

Predictions are in the user's units throughout. Only the rows of a `Target` are standardized.
"""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from shrinkzoo.errors import InputError
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.likelihoods.law import Law
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Response, Rows

type Label = str | int | float
type Columns = Mapping[str, pd.Series]  # the user's, by their names in `Likelihood.columns`
type Predict = Callable[[Callable[[Mixture], Any], Rows], Any]  # a fit's `Predictive.over`
type Fault = Literal[  # a way in which data can contradict a likelihood
    "right skew",
    "left skew",
    "heavy tails",
    "light tails",
    "too much noise",
    "too little noise",
    "uneven noise",
    "excess zeros",
]

_NEEDED = {
    "events": "events= (--event): 1 where the time was observed, and 0 where it is censored",
    "trials": "trials= (--trials). For a single trial in each row, use bernoulli",
}
_TAKERS = {
    "events": "Censored times are for cox, weibull, and a lognormal fit that has events.",
    "trials": "Successes out of trials are for binomial.",
}


class Encoding(NamedTuple):
    """What a likelihood has learned from the training response."""

    labels: list[Label] | None = None  # if y is kept as positions among these
    centre: float = 0.0  # the predictor is centre + scale · the model's output
    scale: float = 1.0
    size: float = 1.0  # of the standardized outcome, which the wide priors follow
    baseline: float = 0.0  # at which the prior of the output's bias is centred


class OutputLayer(NamedTuple):
    """The expectation as an exported model computes it: operator(gains · predictor + shift)."""

    operator: str | None = None  # ONNX's name for it
    gains: tuple[float, ...] = (1.0,)
    shift: float | np.ndarray = 0.0
    mixing: np.ndarray | None = None  # a matrix that multiplies the result


class Calibration(NamedTuple):
    stated: np.ndarray
    observed: np.ndarray
    axis_labels: tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Likelihood(Law):
    """Nothing outside a likelihood needs to know what kind of outcome it has."""

    columns: ClassVar[tuple[str, ...]] = ("y",)  # those of the response
    measure: ClassVar[str]  # what its scores are of; only those of the same can be compared
    classifies: ClassVar[bool] = False  # which of scikit-learn's estimators takes it
    whole_numbers: ClassVar[bool] = False  # whether y is, though it is kept as floats
    least_squares: ClassVar[bool] = False  # whether that minimizes `cross_entropy`
    absorbs_intercept: ClassVar[bool] = False  # whether that is a part of its cuts or its baseline
    resists_outliers: ClassVar[bool] = False  # whether a wild outcome hardly moves the fit
    ratio: ClassVar[str | None] = None  # what the exponential of a coefficient is, if anything

    # From the user's columns to the rows of a target.

    def for_columns(self, names: Collection[str]) -> "Likelihood":
        """The form of it that reads a response with these columns, if it has several."""
        return self

    def require_columns(self, names: Collection[str]) -> None:
        for name in set(names) - set(self.columns):
            raise InputError(
                f"The {self.name} likelihood takes no {name} here. {_TAKERS.get(name, '')}".strip()
            )
        for name in set(self.columns) - set(names):
            raise InputError(f"The {self.name} likelihood needs {_NEEDED.get(name, name)}.")

    def find_labels(self, columns: Columns) -> list[Label] | None:
        return None

    @abstractmethod
    def read(self, columns: Columns, labels: list[Label] | None) -> Response:
        """The checked response, as a fit keeps it. Raises `InputError` for one it cannot have."""

    def read_known(self, columns: Columns) -> Response:
        """Likewise for any of its `known_columns`."""
        return {}

    def multiplicity(self, response: Response) -> Any:
        """How many observations each row stands for. `standardize` puts that in its weight."""
        return 1.0

    def decode(self, y: np.ndarray, encoding: Encoding) -> np.ndarray:
        """Kept or simulated values of y, as the user gave them."""
        return y

    @abstractmethod
    def stand_in(self, count: int) -> np.ndarray | None:
        """A y of unit size, for simulating from the prior without one. None if there is none."""

    @abstractmethod
    def learn(
        self, rows: Rows, labels: list[Label] | None, centred: bool, standardize: bool
    ) -> tuple[Self, Encoding]:
        """This likelihood with its defaults filled in, and the encoding for these training rows."""

    def unlearned(self, encoding: Encoding) -> Self:
        """Without the defaults that `learn` filled in."""
        return self

    def relearned(
        self, encoding: Encoding, centre: float, size: float, standardize: bool
    ) -> tuple[Self, Encoding]:
        """As `learn`, for rows whose standardized y has these moments, if it is `gaussian`."""
        raise NotImplementedError

    def require_learned_for(self, rows: Rows) -> None:
        """Refuse training rows that those defaults do not suit."""
        return

    def baseline(self, rows: Rows) -> float:
        """Where to centre the prior of the output's bias, if the encoding leaves that open."""
        return 0.0

    def standardized(self, encoding: Encoding) -> "Likelihood":
        """The law of the rows that `standardize` gives."""
        return self

    def standardize(self, rows: Rows, encoding: Encoding) -> Rows:
        """With the response and the offset in the units of the model's output."""
        return rows

    def parameter_unit(self, name: str, encoding: Encoding) -> float:
        """What takes a learned parameter from the model's units to the user's."""
        return 1.0

    def log_jacobian(self, rows: Rows, encoding: Encoding) -> np.ndarray:
        """By row, the log density of the response less that of the standardized one."""
        return np.zeros(len(rows))

    # What its predictor means.

    def output_labels(self, encoding: Encoding) -> list[Label | None]:
        """One for each output of the model; None for a single one."""
        return [None]

    @abstractmethod
    def predictor_name(self, encoding: Encoding) -> str:
        """As in "the change in ... for one sd of a predictor"."""

    def affected_name(self, outcome: str, encoding: Encoding) -> str:
        """What a positive coefficient raises, given the name of the outcome."""
        return f"mean of {outcome}"

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        """The training response, in a phrase."""
        y = rows.response["y"]
        mean = np.average(y, weights=rows.weights)
        sd = np.sqrt(np.average((y - mean) ** 2, weights=rows.weights))
        return f"mean {mean:.4g} and sd {sd:.4g}, from {y.min():.4g} to {y.max():.4g}"

    def response_notices(self, rows: Rows) -> list[str]:
        """Of signs in the training response that another likelihood suits it."""
        return []

    def coefficient_notices(self, encoding: Encoding) -> list[str]:
        """How to read a linear model's coefficients, where that is not plain."""
        return []

    def estimands(self, parameters: Arrays, intercept: np.ndarray | None) -> Arrays:
        """Its rows of the summary, from draws of its parameters and a linear model's intercept."""
        return parameters

    def widened(self, parameters: Arrays, lost: np.ndarray) -> Arrays:
        """Draws of its parameters, once a variance `lost` of the predictor goes unexplained."""
        return parameters

    @abstractmethod
    def output_layer(self, parameters: Arrays) -> OutputLayer:
        """Given one draw of its parameters."""

    # Predictions, for a block of rows.

    @abstractmethod
    def prediction_columns(self, encoding: Encoding) -> list[Any]: ...

    @abstractmethod
    def predict(self, mixture: Mixture, prob: float, kind: str) -> np.ndarray:
        """Those columns, for a new outcome or, if `kind` is "mean", for its expectation."""

    @abstractmethod
    def predict_average(
        self, mixtures: list[Mixture], shares: np.ndarray, prob: float, kind: str
    ) -> np.ndarray:
        """Likewise for a mixture of several fits, whose likelihoods have this `measure`."""

    def regression(self, mixture: Mixture) -> Any:
        """Each draw's regression function, as (rows, draws, `regression_labels`)."""
        return mixture.means()

    def regression_labels(self, encoding: Encoding) -> list[Label | None]:
        """None for a single number."""
        return [None]

    def regression_name(self, outcome: str, encoding: Encoding) -> str:
        """As in "a higher dose raises the ...", given the name of the outcome."""
        return f"mean of {outcome}"

    def survival(self, mixture: Mixture, times: np.ndarray) -> Any:
        """The chance of outliving each time, as (rows, times), if it is `censored`."""
        raise NotImplementedError

    @abstractmethod
    def uncertainty(self, mixture: Mixture) -> Any:
        """The aleatoric and the epistemic part, as (rows, 2)."""

    @abstractmethod
    def outcome_variance(self, mixture: Mixture) -> Any:
        """That of each row's outcome about its expectation."""

    # How good predictions are.

    @abstractmethod
    def errors(self, expected: np.ndarray, response: Response) -> dict[str, float]:
        """The usual score of point predictions, by its name."""

    @abstractmethod
    def error_unit(self, rows: Rows) -> float:
        """What makes a difference between two expectations free of units."""

    @abstractmethod
    def null_loss(self, training: Rows, rows: Rows) -> float:
        """The mean loss on `rows` of a prediction from the training response alone."""

    @abstractmethod
    def shows_signal(self, expected: np.ndarray, rows: Rows) -> bool:
        """Whether these expectations, which leave out any offset, vary enough to mean anything."""

    @abstractmethod
    def calibration(self, predict: Predict, rows: Rows) -> Calibration: ...

    def misfit_notices(self, predict: Predict, rows: Rows) -> list[str]:
        """Of any way in which these training rows plainly contradict it."""
        return []

    # What checks of the model ask.

    def rank_bounds(self, mixture: Mixture) -> np.ndarray | None:
        """Under each draw, the least and the most that the rank of a row's outcome can be.

        The rank is the chance of a lower outcome, and a tie or censoring leaves it a range. As
        (rows, draws, 2), or None if outcomes have no useful order.
        """
        return None

    def log_hazard_ratios(self, mixture: Mixture) -> np.ndarray | None:
        """As (draws, rows), if it assumes proportional hazards."""
        return None

    def remedy(self, fault: Fault) -> str:
        """What to try, as words that can follow "try"."""
        return "another likelihood"
