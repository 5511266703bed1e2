"""scikit-learn estimators over the same four choices as `fit`."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from shrinkzoo.analysis.selection.predictors import importances
from shrinkzoo.choices import is_auto
from shrinkzoo.data.checks import as_row_weights, as_table, has_names
from shrinkzoo.errors import InputError
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.workflow.fit import result_of
from shrinkzoo.workflow.fitting import fit

_MOST_REPEATS = 5  # on average, up to which a whole weight repeats its row


class _Shrinkage(BaseEstimator):
    def __init__(
        self,
        *,
        model: Any = None,
        likelihood: Any = "auto",
        prior: Any = None,
        method: Any = "auto",
        formula: str | None = None,
        unshrunk: str | Iterable[str] = (),
        standardize: bool = True,
        missing: str = "impute",
        likelihood_weight: float | str = "auto",
        random_state: Any = 0,
        progress: bool | None = False,
        device: Any = None,
    ) -> None:
        self.model = model
        self.likelihood = likelihood
        self.prior = prior
        self.method = method
        self.formula = formula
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
        tags.input_tags.sparse = tags.input_tags.string = True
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
    def intercept_(self) -> Any:
        outputs = self._mean("weight")[0].size
        has_intercept = "intercept" in result_of(self.fit_).draws
        means = self._mean("intercept") if has_intercept else np.zeros(outputs)
        return np.ravel(means) if isinstance(self, ClassifierMixin) else means.item()

    def _mean(self, name: str) -> np.ndarray:
        check_is_fitted(self)
        draws = result_of(self.fit_).draws
        if name not in draws:
            raise AttributeError("A network has no coefficients. See feature_importances_.")
        return draws[name].mean((0, 1))

    def _validate(self, X: Any, reset: bool) -> Any:
        """Frames and text stay as they are, since `fit` encodes them."""
        if not has_names(X):
            check = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
            return validate_data(
                self, np.array(X, object) if isinstance(X, list) else X, reset=reset, **check
            )
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _labels(self, y: Any) -> np.ndarray:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if pd.isna(y := column_or_1d(y, warn=True)).any():
            raise InputError("Input y contains NaN. Drop those rows.")
        return y

    def _fit(self, X: Any, y: np.ndarray, sample_weight: Any, likelihood: Any) -> Self:
        options = self.get_params(deep=False) | {"likelihood": likelihood}
        if LIKELIHOODS.resolve(likelihood).classifies != isinstance(self, ClassifierMixin):
            raise InputError(f"{type(self).__name__} cannot take the likelihood {likelihood}.")
        if not isinstance(seed := options.pop("random_state"), int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        table = as_table(X := self._validate(X, reset=True))
        if len(table) != len(y):
            raise InputError(f"X has {len(table):,} rows, but y has {len(y):,}: lengths differ.")
        if len(y) == 1:
            raise InputError("An estimator cannot learn from 1 sample.")
        if np.asarray(sample_weight).ndim > 1:
            raise InputError("sample_weight must have one dimension.")
        rows, weights = _arrange(table, y, as_row_weights(sample_weight, X, np.ones(len(y), bool)))
        self.fit_ = fit(table.iloc[rows], y[rows], weights=weights, seed=seed, **options)
        return self

    def _predict(self, X: Any, **options: Any) -> pd.DataFrame:
        check_is_fitted(self)
        table = as_table(self._validate(X, reset=False))
        return self.fit_.predict(
            table.set_axis(result_of(self.fit_).setup.features.columns, axis=1), **options
        )


class ShrinkageRegressor(RegressorMixin, _Shrinkage):
    """A sparse Bayesian model of numbers or counts. Parameters are as for `shrinkzoo.fit`.

    `random_state` is its seed, and the likelihood "auto" is "normal".

    Attributes:
        fit_: the `Fit`, with its summary, diagnostics and intervals.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        likelihood = "normal" if is_auto(self.likelihood) else self.likelihood
        return self._fit(X, self._labels(y), sample_weight, likelihood)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean, and if asked its sd with the noise."""
        table = self._predict(X)
        mean, sd = (table[name].to_numpy(copy=True) for name in ("mean", "sd"))
        return (mean, sd) if return_std else mean


class ShrinkageClassifier(ClassifierMixin, _Shrinkage):
    """A sparse Bayesian model of classes. Parameters are as for `shrinkzoo.fit`.

    `random_state` is its seed, and the likelihood "auto" is "bernoulli" or "categorical".

    Attributes:
        classes_: the labels, sorted.
        fit_: the `Fit`, with its summary and diagnostics.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with np.errstate(invalid="ignore"):
            check_classification_targets(y := self._labels(y))
        self.classes_ = np.unique(y)
        if len(self.classes_) == 1:
            raise InputError("A classifier cannot learn from one class.")
        auto = "bernoulli" if len(self.classes_) == 2 else "categorical"
        return self._fit(X, y, sample_weight, auto if is_auto(self.likelihood) else self.likelihood)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict(X).reindex(columns=self.classes_, fill_value=0.0).to_numpy(copy=True)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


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
