"""Classes: logistic and softmax regression. y is kept as each label's position."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy.special import entr, expit

from shrinkzoo.errors import InputError, listing
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.likelihoods.base import (
    Calibration,
    Columns,
    Encoding,
    Label,
    Likelihood,
    OutputLayer,
    Predict,
)
from shrinkzoo.models.likelihoods.labels import find_labels, positions
from shrinkzoo.models.likelihoods.law import Augmented, Bounds, Family
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.likelihoods.polya_gamma import augment_logistic
from shrinkzoo.models.rows import Response, Rows

_LEAST_SIGNAL = 0.005  # the share of the outcome's variance that predictions must span
_VERY_WIDE = 500  # predictors


@dataclass(frozen=True, kw_only=True)
class ClassLikelihood(Likelihood):
    """It predicts a probability for each class."""

    measure = "classes"
    classifies = True
    separable = True
    steady_hessian = True
    negligible_sd = 0.01
    ratio = "odds ratio"

    def noise_sd(self, parameters: Tree) -> float:
        return 2.0  # 1/√(p(1 − p)) at even odds

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        probability = self.expectation(predictor, parameters)[..., -predictor.shape[-1] :]
        return probability * (1 - probability)

    def targets(self, response: Response, num_outputs: int) -> np.ndarray:
        return np.eye(max(2, num_outputs))[np.asarray(response["y"])]

    def family(self, parameters: Tree) -> Family:
        return Family("logistic")

    def slow_augmentation(self, rows: Rows, has_free_moves: bool) -> str | None:
        very_wide = rows.inputs.shape[1] >= max(_VERY_WIDE, len(rows))
        return (
            None if has_free_moves or very_wide else "classes, unless the predictors are very many"
        )

    def bounds(self, response: Response) -> Bounds:
        return Bounds(np.arange(len(response["y"])), response["y"])

    def strata(self, response: Response) -> np.ndarray | None:
        return np.asarray(response["y"])

    # The response.

    def find_labels(self, columns: Columns) -> list[Label] | None:
        return find_labels(columns["y"])

    def read(self, columns: Columns, labels: list[Label] | None) -> Response:
        return {"y": positions(columns["y"], labels or [])}

    def decode(self, y: np.ndarray, encoding: Encoding) -> np.ndarray:
        labels = np.array(encoding.labels)
        if labels.tolist() != encoding.labels:  # NumPy's text drops trailing null characters
            labels = np.array(encoding.labels, object)
        return labels[y.astype(int)]

    def learn(
        self, rows: Rows, labels: list[Label] | None, centred: bool, standardize: bool
    ) -> tuple[Self, Encoding]:
        return self, Encoding(labels)

    # Predictions.

    def prediction_columns(self, encoding: Encoding) -> list[Any]:
        return list(encoding.labels or ())

    def predict(self, mixture: Mixture, prob: float, kind: str) -> np.ndarray:
        return np.asarray(mixture.mean())

    def predict_average(
        self, mixtures: list[Mixture], shares: np.ndarray, prob: float, kind: str
    ) -> np.ndarray:
        by_sorted_label = np.zeros(np.shape(mixtures[0].mean()))
        for share, mixture in zip(shares, mixtures, strict=True):
            assert isinstance(mixture.law, ClassLikelihood)
            by_sorted_label[:, mixture.law._label_ranks] += share * np.asarray(mixture.mean())
        return by_sorted_label[:, self._label_ranks]

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        labels = encoding.labels or []
        counts = np.bincount(rows.response["y"], rows.weights, len(labels))
        return "classes " + listing(map("{} ({:,.6g})".format, labels, counts), 12)

    def regression_labels(self, encoding: Encoding) -> list[Label | None]:
        return self.prediction_columns(encoding)

    def regression_name(self, outcome: str, encoding: Encoding) -> str:
        return f"probability of each class of {outcome}"

    def uncertainty(self, mixture: Mixture) -> Any:
        """The parts of the entropy, in nats."""
        probabilities = np.asarray(mixture.means())
        aleatoric = entr(probabilities).sum(-1).mean(1)
        total = entr(probabilities.mean(1)).sum(-1)
        return np.column_stack([aleatoric, np.maximum(total - aleatoric, 0)])

    def outcome_variance(self, mixture: Mixture) -> Any:
        probabilities = np.asarray(mixture.mean())
        return np.mean(probabilities * (1 - probabilities), axis=1)

    def errors(self, expected: np.ndarray, response: Response) -> dict[str, float]:
        return {"accuracy": np.mean(expected.argmax(1) == response["y"])}

    def error_unit(self, rows: Rows) -> float:
        return 1.0

    def null_loss(self, training: Rows, rows: Rows) -> float:
        """That of the training frequencies."""
        frequencies = np.bincount(training.response["y"], training.weights) / training.weights.sum()
        return -float(np.log(frequencies)[rows.response["y"]].mean())

    def shows_signal(self, expected: np.ndarray, rows: Rows) -> bool:
        observed = self.targets(rows.response, expected.shape[1])
        return bool(expected.var(0).sum() >= _LEAST_SIGNAL * observed.var(0).sum())

    def calibration(self, predict: Predict, rows: Rows) -> Calibration:
        from sklearn.calibration import calibration_curve

        stated = predict(Mixture.mean, rows)
        happened = self.targets(rows.response, stated.shape[1])
        bins = int(np.clip(np.sqrt(len(rows)) / 2, 3, 10))
        observed, stated = calibration_curve(
            self._pooled(happened), self._pooled(stated).clip(0, 1), n_bins=bins
        )
        return Calibration(stated, observed, ("predicted probability", "observed frequency"))

    @property
    def _label_ranks(self) -> np.ndarray | slice:
        """The place of each of its labels among the sorted ones."""
        return slice(None)

    def _pooled(self, by_class: np.ndarray) -> np.ndarray:
        """The values of the classes that have a predictor of their own, in one vector."""
        return by_class.ravel()


@dataclass(frozen=True, kw_only=True)
class BernoulliLikelihood(ClassLikelihood):
    """Logistic regression for two classes: the predictor is the log odds of the later label.

    Examples:
        >>> labels = np.where(y > 10, "high", "low")
        >>> draws = sz.prior_predictive(X, labels, likelihood=BernoulliLikelihood(), draws=10)
        >>> np.unique(draws).tolist()
        ['high', 'low']
    """

    name = "bernoulli"

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.Bernoulli(logits=predictor[..., 0])

    def expectation(self, predictor: Array, parameters: Tree) -> Array:
        return jax.nn.sigmoid(jnp.concatenate([-predictor, predictor], axis=-1))

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        return (jax.nn.softplus(predictor) - jax.nn.sigmoid(reference) * predictor)[..., 0]

    def augment(
        self, key: Array, predictor: Array, parameters: Tree, rows: Rows, output: Array
    ) -> Augmented:
        successes = rows.weights * rows.response["y"]
        return augment_logistic(key, predictor[:, 0], successes, rows.weights)

    def null_bias(self, rows: Rows, num_outputs: int) -> np.ndarray | None:
        from scipy.optimize import brentq

        counts = _smoothed_counts(rows, 2)
        if rows.offset is None:
            return np.diff(np.log(counts))
        offset = np.asarray(rows.offset, float)

        def excess(bias: float) -> float:
            predicted = np.average(expit(bias + offset), weights=np.asarray(rows.weights))
            return predicted - counts[1] / counts.sum()

        reach = np.abs(offset).max() + 40
        return np.array([brentq(excess, -reach, reach)])

    def find_labels(self, columns: Columns) -> list[Label] | None:
        labels = find_labels(columns["y"])
        if len(labels) != 2:
            raise InputError(
                f"bernoulli needs two distinct values of y, but there are {len(labels)}. Use "
                "likelihood='categorical' for classes, or 'normal' for a continuous outcome."
            )
        return labels

    def stand_in(self, count: int) -> np.ndarray | None:
        return np.arange(count) % 2

    def predictor_name(self, encoding: Encoding) -> str:
        return f"the log odds of {self.prediction_columns(encoding)[1]}"

    def affected_name(self, outcome: str, encoding: Encoding) -> str:
        return f"odds that {outcome} is {self.prediction_columns(encoding)[1]}"

    def coefficient_notices(self, encoding: Encoding) -> list[str]:
        earlier, later = self.prediction_columns(encoding)
        return [f"Coefficients are log odds of {later!r} against {earlier!r}."]

    def output_layer(self, parameters: Arrays) -> OutputLayer:
        return OutputLayer("Softmax", gains=(0.0, 1.0))

    def regression(self, mixture: Mixture) -> Any:
        return np.asarray(mixture.means())[..., 1:]

    def regression_labels(self, encoding: Encoding) -> list[Label | None]:
        return [None]

    def regression_name(self, outcome: str, encoding: Encoding) -> str:
        return f"probability that {outcome} is {self.prediction_columns(encoding)[1]}"

    def _pooled(self, by_class: np.ndarray) -> np.ndarray:
        return by_class[:, 1]


@dataclass(frozen=True, kw_only=True)
class CategoricalLikelihood(ClassLikelihood):
    """Multinomial regression for any number of classes: a softmax over a predictor for each.

    Examples:
        >>> grades = np.resize(["a", "b", "c"], len(X))
        >>> draws = sz.prior_predictive(X, grades, likelihood=CategoricalLikelihood(), draws=50)
        >>> np.unique(draws).tolist()
        ['a', 'b', 'c']
    """

    name = "categorical"

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.Categorical(logits=predictor)

    def expectation(self, predictor: Array, parameters: Tree) -> Array:
        return jax.nn.softmax(predictor, axis=-1)

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        true_probabilities = self.expectation(reference, parameters)
        return -jnp.sum(true_probabilities * jax.nn.log_softmax(predictor), axis=-1)

    def augment(
        self, key: Array, predictor: Array, parameters: Tree, rows: Rows, output: Array
    ) -> Augmented:
        """One class against the rest, whose predictors are held (Holmes & Held 2006)."""
        others = jnp.arange(predictor.shape[1])[None] != output
        rest = jax.nn.logsumexp(predictor, axis=1, where=others)
        logit = predictor[:, output] - rest
        successes = rows.weights * (rows.response["y"] == output)
        return augment_logistic(key, logit, successes, rows.weights).shifted(rest)

    def null_bias(self, rows: Rows, num_outputs: int) -> np.ndarray | None:
        log_counts = np.log(_smoothed_counts(rows, num_outputs))
        return log_counts - log_counts.mean()

    def stand_in(self, count: int) -> np.ndarray | None:
        return None

    def learn(
        self, rows: Rows, labels: list[Label] | None, centred: bool, standardize: bool
    ) -> tuple[Self, Encoding]:
        if rows.offset is not None:
            raise InputError(
                "An offset moves all classes alike, which categorical cannot see. Leave it out."
            )
        return super().learn(rows, labels, centred, standardize)

    def output_labels(self, encoding: Encoding) -> list[Label | None]:
        return self.prediction_columns(encoding)

    def predictor_name(self, encoding: Encoding) -> str:
        return "the log odds against the average class"

    def output_layer(self, parameters: Arrays) -> OutputLayer:
        return OutputLayer("Softmax")


def _smoothed_counts(rows: Rows, num_classes: int) -> np.ndarray:
    return np.bincount(rows.response["y"], np.asarray(rows.weights), num_classes) + 0.5
