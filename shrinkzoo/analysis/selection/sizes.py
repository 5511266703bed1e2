"""The size of each term's effect in each draw, in the units of the linear predictor.

It is the sd, over the training rows, of what the term adds to that predictor. For one predictor
that is |coefficient| · sd.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection.terms import input_variances, named_terms, weighted_columns
from shrinkzoo.analysis.units import pooled
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.design import DenseDesign, Inputs
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.runtime.memory import blocks

_NETWORK_DRAWS = 200
_NETWORK_ROWS = 256


class Sizes(ABC):
    """Terms go by their numbers."""

    def __init__(self, result: FitResult) -> None:
        self.result = result
        self.terms = named_terms(result)

    @property
    def variances(self) -> np.ndarray:
        """Of the encoded predictors."""
        return input_variances(self.result)

    @staticmethod
    def of(result: FitResult) -> "Sizes":
        return LinearSizes(result) if result.setup.has_coefficients else NetworkSizes(result)

    @abstractmethod
    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some terms, and their sizes as (draws, terms). Each term comes once."""

    @abstractmethod
    def joint(self, numbers: list[int]) -> np.ndarray:
        """For each draw, the size of these terms together."""

    def directions(self, numbers: np.ndarray) -> np.ndarray:
        """A unit column for each term, whose products are the terms' correlations."""
        places = [self.terms[number].places for number in numbers]
        columns = weighted_columns(self.result, [own[0] for own in places])
        for index, own in enumerate(places):
            if len(own) > 1:
                columns[:, index] = self._leading(own)
        return columns / np.linalg.norm(columns, axis=0).clip(1e-300)

    def _leading(self, places: list[int]) -> np.ndarray:
        """The one column that best stands for these."""
        return np.linalg.svd(weighted_columns(self.result, places), full_matrices=False)[0][:, 0]


class LinearSizes(Sizes):
    """A softmax cannot see a shift common to all classes, so each is set against their average."""

    def __init__(self, result: FitResult) -> None:
        super().__init__(result)
        self._draws = pooled(result.draws, "weight")
        self._scales = np.array(result.setup.features.scale)
        self._outputs = len(result.setup.output_labels)

    def coefficients(self, places: list[int] | np.ndarray) -> np.ndarray:
        """Of the encoded predictors, as (draws, predictors, outputs)."""
        if isinstance(self._draws, PackedDraws):
            flat = np.add.outer(np.multiply(places, self._outputs), range(self._outputs)).ravel()
            draws = self._draws.columns(flat)
        else:
            draws = self._draws[:, places]
        draws = draws.reshape(len(draws), -1, self._outputs) * self._scales[places, None]
        return draws - draws.mean(2, keepdims=True) if self._outputs > 1 else draws

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        widths = np.array([len(term.places) for term in self.terms])
        single = np.flatnonzero(widths == 1)
        for part in blocks(len(single), len(self._draws) * self._outputs):
            places = [self.terms[number].places[0] for number in single[part]]
            squares = np.mean(self.coefficients(places) ** 2, axis=2)
            yield single[part], np.sqrt(squares * self.variances[places])
        for number in np.flatnonzero(widths > 1).tolist():
            yield np.array([number]), self.joint([number])[:, None]

    def joint(self, numbers: list[int]) -> np.ndarray:
        places = [place for number in numbers for place in self.terms[number].places]
        return self._size_of(self.coefficients(places), places)

    def spread(self, numbers: list[int]) -> float:
        """The posterior sd of what these terms add together."""
        places = [place for number in numbers for place in self.terms[number].places]
        draws = self.coefficients(places)
        return float(np.sqrt(np.mean(self._size_of(draws - draws.mean(0), places) ** 2)))

    def _size_of(self, coefficients: np.ndarray, places: list[int]) -> np.ndarray:
        root = np.linalg.qr(weighted_columns(self.result, places), mode="r")
        return np.sqrt(np.mean(np.sum((root @ coefficients) ** 2, axis=1), axis=1))

    def _leading(self, places: list[int]) -> np.ndarray:
        """That along which the posterior has most of the term's effect."""
        basis, root = np.linalg.qr(weighted_columns(self.result, places))
        effects = (root @ self.coefficients(places)).swapaxes(0, 1).reshape(len(root), -1)
        return basis @ np.linalg.eigh(effects @ effects.T)[1][:, -1]


class NetworkSizes(Sizes):
    """The root mean square of the output's gradient in an input stands for its coefficient."""

    @cached_property
    def squares(self) -> np.ndarray:
        """As (draws, terms)."""
        predictive = Predictive.of(self.result).thinned(_NETWORK_DRAWS)
        rows = self.result.rows.thinned(_NETWORK_ROWS)
        with computing_on():
            shares = rows.weights / rows.weights.sum()
            by_input = np.asarray(_mean_squared_gradients(predictive, rows.inputs, shares))
        by_input = by_input * self.variances
        return np.column_stack([by_input[:, term.places].sum(1) for term in self.terms])

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield np.arange(len(self.terms)), np.sqrt(self.squares)

    def joint(self, numbers: list[int]) -> np.ndarray:
        return np.sqrt(self.squares[:, numbers].sum(1))


@jax.jit
def _mean_squared_gradients(predictive: Predictive, inputs: Inputs, shares: Array) -> Array:
    """As (draws, inputs). A bag's gradient is the sum of its instances' absolute gradients."""

    def total(values: Array, weights: Tree) -> Array:
        is_bags = isinstance(inputs, Bags)
        moved = replace(inputs, instances=values) if is_bags else DenseDesign(values)  # type: ignore[type-var]
        output = predictive.scale * predictive.model.apply(weights, moved).sum(0)
        return output - output.mean() if len(output) > 1 else output

    def of_draw(weights: Tree) -> Array:
        gradient = jnp.abs(jax.jacrev(total)(inputs.to_dense(), weights))
        by_row = jax.vmap(inputs.total)(gradient) if isinstance(inputs, Bags) else gradient
        return shares @ jnp.mean(by_row**2, axis=0)

    return jax.lax.map(of_draw, predictive.weights)
