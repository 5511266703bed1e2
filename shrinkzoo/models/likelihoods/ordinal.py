"""Ordered classes: the cumulative logit, or proportional odds, model."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array
from scipy.special import expit

from shrinkzoo.errors import InputError, listing
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.likelihoods.base import (
    Columns,
    Encoding,
    Fault,
    Label,
    Likelihood,
    OutputLayer,
)
from shrinkzoo.models.likelihoods.classes import BernoulliLikelihood, ClassLikelihood
from shrinkzoo.models.likelihoods.labels import find_labels
from shrinkzoo.models.likelihoods.law import Bounds, FamilyRows
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Response, Rows

_GAP_SCALE = 5.0
_OUTERMOST = 1e4  # a cut that no predictor passes


def _distinct_labels(name: str, value: Any) -> tuple[Label, ...]:
    is_list = isinstance(value, list | tuple | range | np.ndarray | pd.Index)
    labels = tuple(x.item() if isinstance(x, np.generic) else x for x in value) if is_list else ()
    is_alike = any(all(isinstance(x, kind) for x in labels) for kind in (str, int | float))
    if not is_alike or len(set(labels)) < max(2, len(labels)):
        raise InputError(
            f"{name} must list two or more distinct labels, all text or all numbers, from the "
            f"lowest to the highest; not {value!r}."
        )
    return labels


@dataclass(frozen=True, kw_only=True)
class OrdinalLikelihood(ClassLikelihood):
    """Ordered classes, by the cumulative logit: logit P(y ≤ k) = cutₖ − predictor.

    The gaps between neighbouring cuts are HalfNormal(5). Their mean has the intercept's wide prior.

    Args:
        levels: the labels, from lowest to highest. Numbers and ordered categories need none.

    Examples:
        >>> import pandas as pd
        >>> grades = pd.cut(y, [-np.inf, 8, 12, np.inf], labels=["low", "medium", "high"])
        >>> fit = sz.fit(X, grades, likelihood=OrdinalLikelihood())
        >>> list(fit.summary().index[-2:])
        ['cut[low|medium]', 'cut[medium|high]']

    References:
        McCullagh (1980), Regression models for ordinal data.
    """

    name = "ordinal"
    parameter_names = ("cut_gap",)
    static_options = ("levels",)
    steady_hessian = False
    longest_step = 2.0
    absorbs_intercept = True
    has_family = True

    levels: tuple[Label, ...] | None = None

    def __post_init__(self) -> None:
        self.check(_distinct_labels, "levels")

    # The law. The cuts average zero here, and the predictor has an intercept.

    def parameters(self) -> Tree:
        if not self._num_gaps:
            return {}
        law = dist.HalfNormal(_GAP_SCALE).expand([self._num_gaps]).to_event()
        return {"cut_gap": numpyro.sample("cut_gap", law)}

    def guess_parameters(self, residual_sd: Array) -> Tree:
        gaps = jnp.full(self._num_gaps, 5 / (self._num_gaps + 2))
        return {"cut_gap": gaps} if self._num_gaps else {}

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.Categorical(logits=self._log_chances(predictor, parameters))

    def log_prob(self, predictor: Array, parameters: Tree, response: Response) -> Array:
        lower, upper = self._neighbours(parameters, response["y"])
        return _log_between(lower, upper, predictor[..., 0])

    def expectation(self, predictor: Array, parameters: Tree) -> Array:
        return jnp.exp(self._log_chances(predictor, parameters))

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        cubes = jnp.sum(self.expectation(predictor, parameters) ** 3, axis=-1, keepdims=True)
        return jnp.maximum(1 - cubes, 0.0) / 3

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        true_chances = self.expectation(reference, parameters)
        return -jnp.sum(true_chances * self._log_chances(predictor, parameters), axis=-1)

    def bounds(self, response: Response) -> Bounds:
        return Bounds.of(below=response["y"] > 0, above=response["y"] <= self._num_gaps)

    def family_law(self) -> Likelihood:
        return BernoulliLikelihood()

    def family_rows(self, key: Array, predictor: Array, parameters: Tree, rows: Rows) -> FamilyRows:
        """Given the cuts, a row is two logistic ones: above its lower cut, and below its upper."""
        y = rows.response["y"]
        is_cut = jnp.concatenate([y > 0, y <= self._num_gaps])
        cuts = jnp.concatenate(self._neighbours(parameters, y))
        return FamilyRows(
            response=jnp.repeat(jnp.array([1.0, 0.0]), len(y)),
            weight=jnp.tile(rows.weights, 2) * is_cut,
            offset=jnp.tile(rows.offsets, 2) - cuts * is_cut,
        )

    # The response.

    def find_labels(self, columns: Columns) -> list[Label] | None:
        y = columns["y"]
        found = find_labels(y)
        if self.levels:
            unlisted = [label for label in found if label not in self.levels]
            if unlisted:
                raise InputError(
                    f"y holds {listing(map(repr, unlisted))}, but the levels of ordinal are "
                    f"{listing(map(repr, self.levels), 12)}."
                )
            return list(self.levels)
        if isinstance(y.dtype, pd.CategoricalDtype) and y.dtype.ordered:
            return list(_distinct_labels("The categories of y", y.dtype.categories))
        if isinstance(found[0], str):
            raise InputError(
                f"The labels of y are text with no order: {listing(map(repr, found), 12)}. List "
                'them from the lowest to the highest, as in likelihood="ordinal(levels=[low, mid, '
                'high])", or give an ordered category.'
            )
        return found

    def stand_in(self, count: int) -> np.ndarray | None:
        return np.resize(np.array(self.levels), count) if self.levels else None

    def learn(
        self, rows: Rows, labels: list[Label] | None, centred: bool, standardize: bool
    ) -> tuple[Self, Encoding]:
        return replace(self, levels=tuple(labels or ())), Encoding(labels)

    # What its predictor means.

    def predictor_name(self, encoding: Encoding) -> str:
        return "the log odds of a higher level"

    def affected_name(self, outcome: str, encoding: Encoding) -> str:
        return f"odds of a higher level of {outcome}"

    def coefficient_notices(self, encoding: Encoding) -> list[str]:
        order = " < ".join(map(repr, encoding.labels or ()))
        return [f"Coefficients are log odds of a higher level, in the order {order}."]

    def estimands(self, parameters: Arrays, intercept: np.ndarray | None) -> Arrays:
        if intercept is None:
            return {}
        cuts = _cuts(np, parameters) - intercept[..., None]
        names = (f"cut[{lower}|{upper}]" for lower, upper in pairwise(self.levels or ()))
        return dict(zip(names, np.moveaxis(cuts, -1, 0), strict=True))

    def output_layer(self, parameters: Arrays) -> OutputLayer:
        """Each class is the difference of two neighbouring chances of lying above a cut."""
        cuts = np.concatenate([[-_OUTERMOST], _cuts(np, parameters).ravel()])
        differences = np.eye(len(cuts)) - np.eye(len(cuts), k=-1)
        return OutputLayer("Sigmoid", (1.0,) * len(cuts), -cuts, differences)

    # What checks of the model ask.

    def rank_bounds(self, mixture: Mixture) -> np.ndarray | None:
        if not self._num_gaps:
            return None
        mixture = jax.device_get(mixture)
        outermost = -_OUTERMOST, _OUTERMOST
        edges = np.pad(_cuts(np, mixture.parameters), [(0, 0), (1, 1)], constant_values=outermost)
        neighbours = edges[:, mixture.response["y"][:, None] + np.arange(2)]
        return expit(neighbours - mixture.predictor).swapaxes(0, 1)

    def remedy(self, fault: Fault) -> str:
        return "likelihood='categorical', which does not assume proportional odds"

    @property
    def _label_ranks(self) -> np.ndarray | slice:
        return np.argsort(np.argsort(np.array(self.levels, object)))

    @property
    def _num_gaps(self) -> int:
        return len(self.levels) - 2 if self.levels else 0

    def _log_chances(self, predictor: Array, parameters: Tree) -> Array:
        edges = _edges(parameters)
        edges = edges.reshape(*[1] * (predictor.ndim - edges.ndim), *edges.shape)
        return _log_between(edges[..., :-1], edges[..., 1:], predictor)

    def _neighbours(self, parameters: Tree, y: Array) -> tuple[Array, Array]:
        """The cuts below and above each row's level."""
        edges = _edges(parameters)
        edges = edges.reshape(*[1] * (y.ndim + 1 - edges.ndim), *edges.shape)
        lower, upper = (jnp.take_along_axis(edges, x[..., None], axis=-1) for x in (y, y + 1))
        return lower[..., 0], upper[..., 0]


def _cuts(xp: Any, parameters: Any) -> Any:
    gaps = parameters.get("cut_gap", np.zeros(0))
    cuts = xp.cumulative_sum(gaps, axis=-1, include_initial=True)
    return cuts - cuts.mean(-1, keepdims=True)


def _edges(parameters: Tree) -> Array:
    cuts = _cuts(jnp, parameters)
    outermost = jnp.full((*cuts.shape[:-1], 1), _OUTERMOST, cuts.dtype)
    return jnp.concatenate([-outermost, cuts, outermost], axis=-1)


def _log_between(lower: Array, upper: Array, predictor: Array) -> Array:
    """The log of sigmoid(upper − predictor) − sigmoid(lower − predictor), with no cancellation."""
    gap = jnp.maximum(upper - lower, 1e-30)
    inside = jax.nn.log_sigmoid(upper - predictor) + jax.nn.log_sigmoid(predictor - lower)
    return inside + jnp.log(-jnp.expm1(-gap))
