"""The posterior predictive distribution in the user's units, a block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from operator import add
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from shrinkzoo.analysis.predict.group_draws import GroupDraws
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.analysis.units import pooled
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.base import Model
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.packed import PackedDraws
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.sparse import SparseDesign
from shrinkzoo.runtime.devices import computing_on, random_key

_BLOCK_CELLS = 4_000_000  # rows × draws × outputs held at once
_HIDDEN_CELLS = 400  # what a row is taken to need however few the draws
_IMAGES = 64  # as each takes a convolution long, and much memory
_INPUT_CELLS = 16_000_000  # rows × inputs, where those are very many


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Predictive:
    model: Model = field(metadata={"static": True})
    likelihood: Likelihood
    weights: dict[str, Any]  # as the model applies them, with a leading axis of draws
    parameters: dict[str, Any]  # the likelihood's
    centre: float = 0.0  # the predictor is centre + scale · the model's output, plus any offset
    scale: float = 1.0
    groups: tuple[GroupDraws, ...] = ()  # which add to that
    group_scalings: tuple[Any, ...] = ()  # of their columns, to the user's units

    @classmethod
    def of(cls, result: FitResult) -> Self:
        return cls.from_draws(result.draws, result.setup)

    @classmethod
    def from_draws(cls, draws: Arrays, setup: Setup) -> Self:
        model = setup.model
        weights = model.to_model_units({x: pooled(draws, x) for x in model.arrays}, setup.units)
        parameters = {x: pooled(draws, x) for x in setup.likelihood.parameter_names if x in draws}
        encoding = setup.encoding
        groups = tuple(GroupDraws.of(draws, setup, name) for name in setup.group_terms)
        scalings = tuple(np.linalg.inv(term.unscaling) for term in setup.group_terms.values())
        units = encoding.centre, encoding.scale
        return cls(model, setup.likelihood, weights, parameters, *units, groups, scalings)

    @property
    def num_draws(self) -> int:
        return len(self.weights[self.model.arrays[0]])

    @property
    def num_outputs(self) -> int:
        return self.model.num_outputs(self.weights)

    def mean(self) -> Self:
        """One draw: the mean of them all."""
        return self._mapped(lambda draws: draws.mean(0, keepdims=True))

    def take(self, picked: np.ndarray) -> Self:
        return self._mapped(lambda draws: draws[picked])

    def thinned(self, most: int) -> Self:
        return self.take(np.linspace(0, self.num_draws - 1, min(most, self.num_draws)).astype(int))

    def at(self, rows: Rows) -> Mixture:
        """For all these rows at once, under `computing_on`."""
        bare = Rows(rows.inputs, offset=rows.offset)
        own = self._packed() if isinstance(rows.inputs, SparseDesign) else self
        compute = _predictor if own._is_packed else _compiled_predictor
        predictor = compute(self.model, own.weights, self.centre, self.scale, bare)
        if self.groups:
            predictor += self.group_predictor(rows)
        return Mixture(self.likelihood, predictor, self.parameters, rows.response)

    def group_predictor(self, rows: Rows) -> Array:
        """What the group-level terms add."""
        return _group_predictor(self.groups, self.group_scalings, rows.inputs.memberships)

    def block_size(self, num_rows: int) -> int:
        """A power of two, to which blocks are padded so that few shapes are ever compiled."""
        most = max(1, _BLOCK_CELLS // max(self.num_draws * self.num_outputs, _HIDDEN_CELLS))
        if self.model.image:
            most = min(most, _IMAGES)
        if self._is_packed:
            width = self.weights[self.model.arrays[0]].shape[1]
            most = min(most, max(1, _INPUT_CELLS // width))
        return min(2 ** (most.bit_length() - 1), max(16, 2 ** (num_rows - 1).bit_length()))

    def placed(self) -> Self:
        """With its draws on the device, once for all blocks. Packed ones stay on the host."""
        if self._is_packed:
            return self
        with computing_on():
            return self._mapped(jax.device_put)

    def blocks(self, function: Callable[[Mixture], Any], rows: Rows) -> Iterator[Any]:
        """`function` of one block after another. Its results must lead with the axis of rows."""
        placed = self.placed()

        def of_block(positions: np.ndarray) -> Any:
            return function(placed.at(rows.take(positions)))

        return in_blocks(of_block, len(rows), self.block_size(len(rows)))

    def over(self, function: Callable[[Mixture], Any], rows: Rows) -> Any:
        return joined(self.blocks(function, rows))

    def simulate(self, rows: Rows, draws: int, seed: int) -> np.ndarray:
        """Values of y, as (draws, rows). One draw of the weights serves all rows."""
        return self._resampled(draws, seed).simulate_each(rows, seed)

    def simulate_each(self, rows: Rows, seed: int) -> np.ndarray:
        """One value of y for each draw and row."""
        starts = count(0, self.block_size(len(rows)))

        def simulate(mixture: Mixture) -> Array:
            return mixture.simulate(jax.random.fold_in(random_key(seed), next(starts)))

        return self._with_new_levels(rows, seed).over(simulate, rows).T

    def simulate_regression(self, rows: Rows, draws: int, seed: int) -> np.ndarray:
        """The regression function behind each value of `simulate`, as (draws, rows, labels)."""
        predictive = self._resampled(draws, seed)._with_new_levels(rows, seed)
        return predictive.over(self.likelihood.regression, rows).swapaxes(0, 1)

    def mean_loss(self, rows: Rows) -> float:
        """The negative log predictive density, averaged by the rows' weights."""
        return -float(np.average(self.over(Mixture.log_density, rows), weights=rows.weights))

    @property
    def _is_packed(self) -> bool:
        return any(isinstance(draws, PackedDraws) for draws in self.weights.values())

    def _packed(self) -> Self:
        """In the form that a sparse design multiplies on the host. Nothing is copied."""
        if self._is_packed:
            return self
        name = self.model.arrays[0]
        draws = np.asarray(self.weights[name])
        packed = PackedDraws(draws.reshape(len(draws), -1), draws.shape)
        return replace(self, weights=self.weights | {name: packed})

    def _resampled(self, draws: int, seed: int) -> Self:
        """In a random order, in which none is repeated until all are used."""
        return self.take(np.resize(np.random.default_rng(seed).permutation(self.num_draws), draws))

    def _with_new_levels(self, rows: Rows, seed: int) -> Self:
        rng = np.random.default_rng([seed, 1])
        pairs = zip(self.groups, rows.inputs.memberships, strict=True)
        groups = tuple(draws.with_new_levels(membership, rng) for draws, membership in pairs)
        return replace(self, groups=groups)

    def _mapped(self, function: Callable[[Any], Any]) -> Self:
        by_draw = self.weights, self.parameters, self.groups
        weights, parameters, groups = jax.tree.map(function, by_draw)
        return replace(self, weights=weights, parameters=parameters, groups=groups)


def in_blocks(function: Callable[[np.ndarray], Any], num_rows: int, size: int) -> Iterator[Any]:
    """`function` of the positions in each block. The last is padded, and its results cut."""
    for start in range(0, num_rows, size):
        with computing_on():
            results = jax.device_get(function(np.arange(start, start + size) % num_rows))
        yield jax.tree.map(lambda array, real=num_rows - start: array[:real], results)


def joined(blocks: Iterator[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)


def _predictor(model: Model, weights: Any, centre: float, scale: float, rows: Rows) -> Array:
    return rows.with_offset(centre + scale * model.apply_draws(weights, rows.inputs))


_compiled_predictor = jax.jit(_predictor, static_argnums=0)


@jax.jit
def _group_predictor(groups: tuple[GroupDraws, ...], scalings: Any, memberships: Any) -> Array:
    return reduce(add, map(GroupDraws.predictor, groups, memberships, scalings))
