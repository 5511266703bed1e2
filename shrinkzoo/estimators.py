"""scikit-learn estimators over the same four choices as `fit`."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from jax.sharding import Mesh
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from shrinkzoo.analysis.selection.predictors import importances
from shrinkzoo.analysis.units import pooled
from shrinkzoo.choices import is_auto
from shrinkzoo.data.alignment import warn_unless_aligned
from shrinkzoo.data.backends import as_numpy_backed
from shrinkzoo.data.checks import as_row_weights, as_table, has_names
from shrinkzoo.data.observations import Column, Observations, Table, response_of
from shrinkzoo.data.sample import response_columns
from shrinkzoo.data.sparse import SparseTable
from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Method
from shrinkzoo.models.base import Model
from shrinkzoo.models.likelihoods import LIKELIHOODS, Likelihood, OrdinalLikelihood
from shrinkzoo.models.priors import Prior
from shrinkzoo.runtime.devices import Device
from shrinkzoo.workflow.fit import result_of
from shrinkzoo.workflow.fitting import fit

if TYPE_CHECKING:
    from flax import nnx

_MOST_REPEATS = 5  # on average, up to which a whole weight repeats its row


class _Shrinkage(BaseEstimator):
    def __init__(
        self,
        *,
        model: "str | Model | nnx.Module | None" = None,
        likelihood: str | Likelihood = "auto",
        prior: str | Prior | None = None,
        method: str | Method = "auto",
        formula: str | None = None,
        column_groups: Mapping[str, Iterable[str]] | None = None,
        unshrunk: str | Iterable[str] = (),
        standardize: bool = True,
        missing: str = "impute",
        likelihood_weight: float | str = "auto",
        random_state: int | np.random.RandomState | None = 0,
        progress: bool | None = False,
        device: str | Device | Mesh | None = None,
    ) -> None:
        self.model = model
        self.likelihood = likelihood
        self.prior = prior
        self.method = method
        self.formula = formula
        self.column_groups = column_groups
        self.unshrunk = unshrunk
        self.standardize = standardize
        self.missing = missing
        self.likelihood_weight = likelihood_weight
        self.random_state = random_state
        self.progress = progress
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "error"
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's root mean square effect on the predictor, whatever its units."""
        check_is_fitted(self)
        return importances(result_of(self.fit_))

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's posterior means, if each column is one number."""
        means = self._mean("weight")
        features = result_of(self.fit_).setup.features
        if features.recipe.categories or self.formula is not None:
            raise AttributeError("With categories or a formula, see fit_.summary() for coef_.")
        by_name = pd.DataFrame(means, features.names).reindex(features.columns, fill_value=0.0)
        return by_name.to_numpy().T if isinstance(self, ClassifierMixin) else by_name[0].to_numpy()

    @property
    def intercept_(self) -> float | np.ndarray:
        outputs = self._mean("weight")[0].size
        has_intercept = "intercept" in result_of(self.fit_).draws
        means = self._mean("intercept") if has_intercept else np.zeros(outputs)
        return np.ravel(means) if isinstance(self, ClassifierMixin) else means.item()

    def _mean(self, name: str) -> np.ndarray:
        check_is_fitted(self)
        draws = result_of(self.fit_).draws
        if name not in draws:
            raise AttributeError("A network has no coefficients. See feature_importances_.")
        return pooled(draws, name).mean(0)

    def _validate(self, X: Any, reset: bool) -> Any:
        """Frames and text stay as they are, since `fit` encodes them."""
        if not has_names(X):
            check = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
            return validate_data(
                self, np.array(X, object) if isinstance(X, list) else X, reset=reset, **check
            )
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _labels(self, X: Any, y: Any, sample_weight: Any) -> np.ndarray:
        """The outcome as an array, once its index has been compared with the others."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        warn_unless_aligned({"X": X, "y": y})
        if not isinstance(X, pd.DataFrame):  # or else the weights are compared with X
            warn_unless_aligned({"y": y, "sample_weight": sample_weight})
        y = column_or_1d(as_numpy_backed(y), warn=True)
        if pd.isna(y).any():
            raise InputError("Input y contains NaN. Drop those rows.")
        return y

    def _fit(
        self, X: Any, y: np.ndarray, sample_weight: Any, likelihood: Any, **others: Any
    ) -> Self:
        """`others` are any events or trials."""
        options = self.get_params(deep=False) | {"likelihood": likelihood}
        if LIKELIHOODS.resolve(likelihood).classifies != isinstance(self, ClassifierMixin):
            raise InputError(f"{type(self).__name__} cannot take the likelihood {likelihood}.")
        seed = options.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        X = self._validate(X, reset=True)
        sparse = SparseTable.of(X)
        table = sparse.without_columns if sparse else as_table(X)
        if len(table) != len(y):
            raise InputError(f"X has {len(table):,} rows, but y has {len(y):,}: lengths differ.")
        if len(y) == 1:
            raise InputError("An estimator cannot learn from 1 sample.")
        if np.asarray(sample_weight).ndim > 1:
            raise InputError("sample_weight must have one dimension.")
        rows = np.arange(len(y))
        weights = as_row_weights(sample_weight, X, np.ones(len(y), bool))
        if not sparse:
            rows, weights = _arrange(table, y, weights)
            X = table.iloc[rows]
        for name, column in response_columns(Observations(table, others), len(y), None).items():
            options[name] = column.to_numpy()[rows]
        self.fit_ = fit(X, y[rows], weights=weights, seed=seed, **options)
        return self

    def _predict(self, X: Any, **options: Any) -> pd.DataFrame:
        table = self._table(X)
        return self.fit_.predict(table, **options)

    def _table(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._validate(X, reset=False)
        if sparse := SparseTable.of(X):
            return sparse.matrix
        return as_table(X).set_axis(result_of(self.fit_).setup.features.columns, axis=1)


class ShrinkageRegressor(RegressorMixin, _Shrinkage):
    """A sparse Bayesian model of a continuous outcome, counts or survival times, for scikit-learn.

    Args:
        model: "linear", "mlp", "cnn" or a Flax NNX module; by default "linear".
        likelihood: any but those for classes; "auto" is "normal", or "cox" with events, or
            "binomial" with trials.
        prior: by default "regularized-horseshoe", or "ard" for a network.
        method: the inference method; "auto" chooses one.
        formula: the terms to use, such as "a + s(b) + (1 | g)"; by default every column.
        column_groups: columns that share one local scale, as {"name": ["a", "b"], ...}.
        unshrunk: predictors that get the intercept's wide prior.
        standardize: whether the prior's scales refer to standardized data.
        missing: for a missing value in X: "impute", "drop" or "error".
        likelihood_weight: tempers the likelihood, as in `shrinkzoo.fit`.
        random_state: the seed, or a NumPy `RandomState` to draw one from.
        progress: whether to show progress.
        device: "cpu", "gpu", "gpu:1", "all" or a mesh; by default JAX's.

    Attributes:
        fit_: the `Fit`, with its summary, diagnostics and credible intervals.

    Examples:
        >>> regressor = ShrinkageRegressor(prior="horseshoe").fit(X, y)
        >>> print(f"{regressor.coef_[0]:.0f}, R² = {regressor.score(X, y):.1f}")
        3, R² = 0.9
    """

    def fit(
        self,
        X: Table,
        y: Column,
        sample_weight: Column | None = None,
        *,
        events: Column | None = None,
        trials: Column | int | None = None,
    ) -> Self:
        """Fit the posterior, and return this estimator.

        Args:
            X: the predictors, a row per sample.
            y: the outcome.
            sample_weight: multiplies each row's log likelihood.
            events: for survival times: 1 where y was observed, and 0 where it is right-censored.
            trials: for successes out of a known number of trials.
        """
        others = response_of(events=events, trials=trials)
        auto = "cox" if "events" in others else "binomial" if others else "normal"
        likelihood = auto if is_auto(self.likelihood) else self.likelihood
        return self._fit(X, self._labels(X, y, sample_weight), sample_weight, likelihood, **others)

    def predict(
        self, X: Table, return_std: bool = False, *, trials: Column | int | None = None
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The posterior predictive mean, or the median of a survival time.

        Args:
            X: the predictors, as in `fit`.
            return_std: whether to return the predictive sd too, which includes the noise.
            trials: of a binomial fit. By default one.
        """
        table = self._predict(X, trials=trials)
        if "median" in table:
            if return_std:
                raise InputError("A survival time is predicted with no sd. See fit_.predict.")
            return table["median"].to_numpy(copy=True)
        mean, sd = (table[name].to_numpy(copy=True) for name in ("mean", "sd"))
        return (mean, sd) if return_std else mean

    def score(
        self,
        X: Table,
        y: Column,
        sample_weight: Column | None = None,
        *,
        events: Column | None = None,
        trials: Column | int | None = None,
    ) -> float:
        """R², or for survival times the concordance index.

        Args:
            X: the predictors, as in `fit`.
            y: their outcomes.
            sample_weight: how much each row counts toward R².
            events: if the fit had them.
            trials: likewise.
        """
        check_is_fitted(self)
        likelihood = result_of(self.fit_).setup.likelihood
        likelihood.require_columns(response_of(y=y, events=events, trials=trials))
        if events is not None:
            if sample_weight is not None:
                raise InputError("The concordance index takes no sample_weight.")
            return self.fit_.concordance(self._table(X), y, events=events)
        warn_unless_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        weights = as_numpy_backed(sample_weight)
        return r2_score(as_numpy_backed(y), self.predict(X, trials=trials), sample_weight=weights)


class ShrinkageClassifier(ClassifierMixin, _Shrinkage):
    """A sparse Bayesian model of classes, for scikit-learn.

    Args:
        model: "linear", "mlp", "cnn" or a Flax NNX module; by default "linear".
        likelihood: "auto" is "bernoulli" for two classes, and otherwise "categorical". Ordered
            classes can have "ordinal".
        prior: by default "regularized-horseshoe", or "ard" for a network.
        method: the inference method; "auto" chooses one.
        formula: the terms to use, such as "a + s(b) + (1 | g)"; by default every column.
        column_groups: columns that share one local scale, as {"name": ["a", "b"], ...}.
        unshrunk: predictors that get the intercept's wide prior.
        standardize: whether the prior's scales refer to standardized data.
        missing: for a missing value in X: "impute", "drop" or "error".
        likelihood_weight: tempers the likelihood, as in `shrinkzoo.fit`.
        random_state: the seed, or a NumPy `RandomState` to draw one from.
        progress: whether to show progress.
        device: "cpu", "gpu", "gpu:1", "all" or a mesh; by default JAX's.

    Attributes:
        classes_: the labels, sorted.
        fit_: the `Fit`, with its summary and diagnostics.

    Examples:
        >>> labels = np.where(y > 10, "high", "low")
        >>> classifier = ShrinkageClassifier(prior="normal(scale=1)", method="map").fit(X, labels)
        >>> print(f"{classifier.score(X, labels):.1f}")
        0.9
    """

    def fit(self, X: Table, y: Column, sample_weight: Column | None = None) -> Self:
        """Fit the posterior, and return this estimator.

        Args:
            X: the predictors, a row per sample.
            y: the outcome.
            sample_weight: multiplies each row's log likelihood.
        """
        likelihood = _with_order(self.likelihood, y)
        y = self._labels(X, y, sample_weight)
        with np.errstate(invalid="ignore"):
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) == 1:
            raise InputError("A classifier cannot learn from one class.")
        auto = "bernoulli" if len(self.classes_) == 2 else "categorical"
        return self._fit(X, y, sample_weight, auto if is_auto(likelihood) else likelihood)

    def predict_proba(self, X: Table) -> np.ndarray:
        """The posterior predictive probabilities, with a column for each of `classes_`.

        Args:
            X: the predictors, as in `fit`.
        """
        return self._predict(X).reindex(columns=self.classes_, fill_value=0.0).to_numpy(copy=True)

    def predict(self, X: Table) -> np.ndarray:
        """The most probable class of each row.

        Args:
            X: the predictors, as in `fit`.
        """
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Table, y: Column, sample_weight: Column | None = None) -> float:
        """The accuracy.

        Args:
            X: the predictors, as in `fit`.
            y: their outcomes.
            sample_weight: how much each row counts.
        """
        warn_unless_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        return super().score(X, as_numpy_backed(y), as_numpy_backed(sample_weight))


def _with_order(likelihood: Any, y: Any) -> Any:
    """With the levels of an ordered category, which scikit-learn's checks of y would lose."""
    dtype = getattr(as_numpy_backed(y), "dtype", None)
    is_ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    if is_auto(likelihood) or LIKELIHOODS.resolve(likelihood) != OrdinalLikelihood():
        return likelihood
    return OrdinalLikelihood(levels=tuple(dtype.categories)) if dtype and is_ordered else likelihood


def _arrange(table: pd.DataFrame, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit, and their weights.

    scikit-learn expects a whole weight to equal repeating its row, to the last digit and in any
    order. A seeded sampler can meet that only if it is handed the very same table.
    """
    rows = np.arange(len(y))
    if not all(dtype.kind in "biuf" for dtype in table.dtypes):
        return rows, weights
    if (weights % 1 == 0).all() and weights.mean() <= _MOST_REPEATS:
        rows = rows.repeat(weights.astype(int))
        weights = np.ones(len(y))
    rows = rows[np.lexsort([*table.to_numpy(float, na_value=np.nan)[rows].T, y[rows]])]
    return rows, weights[rows]
