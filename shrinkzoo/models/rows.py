"""All that has a value for each row, in one pytree."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np

from shrinkzoo.models.bags import Bags
from shrinkzoo.models.design import Inputs

type Response = dict[str, Any]  # an array for each column that the likelihood reads, such as "y"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """Rows are subset, batched, joined and padded only here, so that no part is left behind.

    Where the inputs are bags, a row is a bag.
    """

    inputs: Inputs
    response: Response = field(default_factory=dict)  # empty if they are only to be predicted
    weights: Any = None  # multiply the log likelihood
    offset: Any = None  # is added to the predictor
    ids: Any = None  # of bags, as text, which no device can hold
    sources: Any = None  # (rows, columns) of the table that the inputs cannot give back

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def has_empty_bags(self) -> bool:
        """Among those that count."""
        return isinstance(self.inputs, Bags) and bool(self.weights[self.inputs.sizes == 0].any())

    @property
    def offsets(self) -> Any:
        """Zeros if there is no offset."""
        return np.zeros(len(self)) if self.offset is None else self.offset

    def with_offset(self, predictor: Any) -> Any:
        """For a predictor of shape (..., rows, outputs)."""
        if self.offset is None:
            return predictor
        return predictor + self.offset.reshape(*[1] * (predictor.ndim - 2), -1, 1)

    def take(self, rows: Any, capacity: int | None = None) -> Self:
        """As `Inputs.take`."""
        return self._mapped(self.inputs.take(rows, capacity), lambda values: values[rows])

    def subset(self, rows: np.ndarray) -> Self:
        """These rows on the host, to be learned from."""
        return self._mapped(self.inputs.take(rows).unpadded(), lambda values: values[rows])

    def counted(self) -> Self:
        """The rows that have any weight."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))

    def joined(self, later: Self) -> Self:
        inputs = self.inputs.joined(later.inputs)
        return self._mapped(inputs, lambda *parts: np.concatenate(parts), later)

    def padded(self, size: int) -> Self:
        """With more rows of no weight, up to `size`. Not for bags."""
        lacking = size - len(self)

        def pad(values: np.ndarray) -> np.ndarray:
            return np.pad(values, [(0, lacking)] + [(0, 0)] * (values.ndim - 1))

        return jax.tree.map(pad, self) if lacking else self

    def blanked(self) -> Self:
        """Zeros in the rows of no weight, so that junk there sets no starting point or step."""
        counted = self.weights > 0
        if counted.all():
            return self
        inputs = self.inputs.blanked(counted)
        return self._mapped(inputs, lambda values: np.where(counted, values, 0))

    def reweighted(self, weights: Any) -> Self:
        return replace(self, weights=weights)

    def bare(self) -> Self:
        """Without what only describes them, and no method needs."""
        return replace(self, ids=None, sources=None)

    def evenly_spaced(self, most: int) -> np.ndarray:
        """The positions of up to `most` rows, of those that count."""
        rows = np.flatnonzero(self.weights)
        return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]

    def thinned(self, most: int) -> Self:
        """Up to `most` evenly spaced rows, of those that count."""
        return self.take(self.evenly_spaced(most))

    def by_weight(self, count: int) -> Self:
        """So many rows, in order, with each as often as its weight asks."""
        levels = (np.arange(count) + 0.5) / count
        return self.take(np.searchsorted(self.weights.cumsum() / self.weights.sum(), levels))

    def mean_squares(self) -> np.ndarray:
        """Of each input over the rows or instances: 1 for standardized rows."""
        return self.inputs.mean_squares(self.weights)

    def root_mean_squares(self, places: tuple[int, ...]) -> np.ndarray:
        """Of a few inputs."""
        weights = self.inputs.by_instance(self.weights)
        return np.sqrt(np.average(self.inputs.columns(places) ** 2, axis=0, weights=weights))

    def _mapped(self, inputs: Inputs, function: Callable[..., Any], *others: Self) -> Self:
        """These inputs, with `function` of every other per-row array."""
        no_inputs: dict[str, Any] = {"inputs": None}
        rest = jax.tree.map(function, *(replace(rows, **no_inputs) for rows in (self, *others)))
        return replace(rest, inputs=inputs)


@dataclass(frozen=True)
class Stream:
    """Rows that are read from disk. Each chunk is as long as the sample, and stands for all."""

    chunks: int  # per epoch
    read: Callable[[int], Rows] = field(compare=False)  # the n-th chunk
