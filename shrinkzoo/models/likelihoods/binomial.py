"""Successes out of a known number of trials."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy import special

from shrinkzoo.data.checks import as_numbers, refuse
from shrinkzoo.errors import InputError
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.likelihoods.base import (
    Columns,
    Encoding,
    Fault,
    Label,
    Likelihood,
    OutputLayer,
)
from shrinkzoo.models.likelihoods.classes import BernoulliLikelihood
from shrinkzoo.models.likelihoods.law import Bounds
from shrinkzoo.models.likelihoods.whole_numbers import WholeNumberLikelihood
from shrinkzoo.models.rows import Response, Rows


@dataclass(frozen=True, kw_only=True)
class BinomialLikelihood(WholeNumberLikelihood):
    """Successes out of `trials`: y ~ Binomial(trials, sigmoid(predictor)).

    Its posterior is that of logistic regression on a row for each trial.

    Examples:
        >>> successes = np.clip(np.round(y), 0, 20)
        >>> fit = sz.fit(X, successes, trials=20, likelihood=BinomialLikelihood(), prior="normal")
        >>> bool(fit.predict(X, trials=20)["upper"].max() <= 20)
        True
    """

    name = "binomial"
    columns = ("y", "trials")
    known_columns = ("trials",)
    measure = "successes out of trials"
    ratio = "odds ratio"

    # The response.

    def read(self, columns: Columns, labels: list[Label] | None) -> Response:
        known = self.read_known(columns)
        y = _whole_numbers(columns, "y", " For a proportion, give the number of successes.")
        refuse(y > known["trials"], columns["y"].index, "y has more successes than trials")
        return {"y": y} | known

    def read_known(self, columns: Columns) -> Response:
        return {"trials": _whole_numbers(columns, "trials")} if "trials" in columns else {}

    def stand_in(self, count: int) -> np.ndarray | None:
        return np.arange(count) % 2

    def multiplicity(self, response: Response) -> Any:
        return response["trials"]

    def learn(
        self, rows: Rows, labels: list[Label] | None, centred: bool, standardize: bool
    ) -> tuple[Self, Encoding]:
        successes = rows.weights @ rows.response["y"]
        if successes in (0, rows.weights @ rows.response["trials"]):
            kind = "success" if successes else "failure"
            raise InputError(f"y is constant: every trial is a {kind}.")
        return self, Encoding()

    def standardized(self, encoding: Encoding) -> Likelihood:
        return Proportions()

    def standardize(self, rows: Rows, encoding: Encoding) -> Rows:
        trials = rows.response["trials"]
        shares = rows.response["y"] / np.maximum(trials, 1)
        return replace(rows, response={"y": shares}, weights=rows.weights * trials)

    # The law. A mixture hands it the trials among the parameters.

    def noise_sd(self, parameters: Tree) -> float:
        return Proportions().noise_sd(parameters)

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.BinomialLogits(predictor[..., 0], parameters.get("trials", 1.0))

    def simulate(
        self, key: Array, predictor: Array, parameters: Tree, response: Response
    ) -> Response:
        chance = jax.nn.sigmoid(predictor[..., 0])
        return response | {"y": jax.random.binomial(key, response.get("trials", 1.0), chance)}

    def expectation(self, predictor: Array, parameters: Tree) -> Array:
        return (jax.nn.sigmoid(predictor[..., 0]) * parameters.get("trials", 1.0))[..., None]

    def cdf(self, y: np.ndarray, predictor: np.ndarray, parameters: Arrays) -> np.ndarray:
        failures = parameters.get("trials", 1.0) - y
        miss = special.expit(-predictor[..., 0])
        below = special.betainc(np.maximum(failures, 1), np.maximum(y, 0) + 1, miss)
        return np.where(y < 0, 0.0, np.where(failures <= 0, 1.0, below))

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        """Of one trial, as is `cross_entropy`."""
        return Proportions().curvature(predictor, parameters)

    def information(self, predictor: Array, parameters: Tree, response: Response) -> Array:
        return self.curvature(predictor, parameters) * response["trials"][..., None]

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        return Proportions().cross_entropy(predictor, reference, parameters)

    # Predictions.

    def predictor_name(self, encoding: Encoding) -> str:
        return "the log odds of a success"

    def affected_name(self, outcome: str, encoding: Encoding) -> str:
        return "odds of a success"

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        successes, trials = (rows.response[name].sum() for name in self.columns)
        return f"{successes:,.0f} successes in {trials:,.0f} trials"

    def regression_name(self, outcome: str, encoding: Encoding) -> str:
        return f"probability of a success ({outcome})"

    def output_layer(self, parameters: Arrays) -> OutputLayer:
        return OutputLayer("Sigmoid")

    def error_unit(self, rows: Rows) -> float:
        return 1.0

    def null_loss(self, training: Rows, rows: Rows) -> float:
        """That of the training rate."""
        from scipy.stats import binom

        totals = [training.weights @ training.response[name] for name in self.columns]
        densities = binom.logpmf(rows.response["y"], rows.response["trials"], np.divide(*totals))
        return -float(densities.mean())

    def shows_signal(self, expected: np.ndarray, rows: Rows) -> bool:
        tried = rows.response["trials"] > 0
        chances = expected[tried, 0] / rows.response["trials"][tried]
        return bool(chances.std() >= 0.01 * min(chances.mean(), 1 - chances.mean()))

    def remedy(self, fault: Fault) -> str:
        if fault == "excess zeros":
            return "adding any predictor that tells which rows can have no success"
        if fault == "too little noise":
            return "splitting each row into trials that have the same chance"
        return "numbering the rows in a column, and adding it to the formula as (1 | row)"

    @property
    def _overdispersion_remedy(self) -> str:
        return "Number the rows in a column, and add it to the formula as (1 | row)."


@dataclass(frozen=True, kw_only=True)
class Proportions(BernoulliLikelihood):
    """The binomial as methods see it: y is the share of successes, and the trials are weights."""

    name = "binomial"

    def log_prob(self, predictor: Array, parameters: Tree, response: Response) -> Array:
        return response["y"] * predictor[..., 0] - jnp.logaddexp(0.0, predictor[..., 0])

    def bounds(self, response: Response) -> Bounds:
        return Bounds.of(below=response["y"] > 0, above=response["y"] < 1)

    def strata(self, response: Response) -> None:
        return None

    def null_bias(self, rows: Rows, num_outputs: int) -> None:
        return None


def _whole_numbers(columns: Columns, name: str, advice: str = "") -> np.ndarray:
    column = columns[name]
    numbers = as_numbers(column, name)
    refuse(numbers < 0, column.index, f"{name} has negative values")
    fractions = numbers != np.round(numbers)
    if fractions.any():
        raise InputError(
            f"{name} must hold whole numbers, but is {numbers[fractions][0]:g} in row "
            f"{column.index[fractions.argmax()]}.{advice}"
        )
    return numbers.copy()
