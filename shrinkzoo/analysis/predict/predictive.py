"""The posterior predictive distribution, a block of rows at a time. Everything is standardized."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import entr

from shrinkzoo.models.bags import Inputs
from shrinkzoo.models.base import Model
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.runtime.devices import computing_on, map_networks, random_key

_BLOCK_CELLS = 4_000_000  # rows × draws × outputs held at once
_HIDDEN_CELLS = 400  # what a row is taken to need however few the draws


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shifted:
    """Stands in for inputs whose predictor has an offset."""

    inputs: Inputs
    offset: Any

    @classmethod
    def of(cls, inputs: Inputs, offset: np.ndarray | None) -> Inputs:
        return inputs if offset is None else cls(inputs, offset)

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, rows: np.ndarray) -> "Shifted":
        return Shifted(self.inputs[rows], self.offset[rows])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Predictive:
    model: Model = field(metadata={"static": True})
    likelihood: Likelihood
    weights: dict[str, Any]  # with a leading axis of draws
    parameters: dict[str, Any]

    @property
    def num_draws(self) -> int:
        return len(self.weights[self.model.arrays[0]])

    @property
    def num_outputs(self) -> int:
        return self.model.num_outputs(self.weights)

    def mean(self) -> Self:
        """One draw: the mean of them all."""
        means = jax.tree.map(lambda x: x.mean(0, keepdims=True), (self.weights, self.parameters))
        return replace(self, weights=means[0], parameters=means[1])

    def take(self, draws: np.ndarray) -> Self:
        weights, parameters = jax.tree.map(lambda x: x[draws], (self.weights, self.parameters))
        return replace(self, weights=weights, parameters=parameters)

    def thinned(self, count: int) -> Self:
        count = min(count, self.num_draws)
        return self.take(np.linspace(0, self.num_draws - 1, count).astype(int))

    def predictor(self, inputs: Inputs) -> Array:
        if isinstance(inputs, Shifted):
            return self.predictor(inputs.inputs) + inputs.offset[None, :, None]
        if self.model.identified:
            return jax.vmap(self.model.apply, (0, None))(self.weights, inputs)
        return map_networks(lambda weights: self.model.apply(weights, inputs), self.weights)

    def by_draw(self) -> dict[str, Array]:
        """The likelihood's parameters, shaped to broadcast against (draws, rows)."""
        return {name: value[:, None] for name, value in self.parameters.items()}

    def blocks(self, function: Callable[..., Any], *by_row: Inputs) -> Iterator[Any]:
        """`function(self, *arrays)` for one block of rows after another; results lead with rows."""
        num_rows, cells = len(by_row[0]), self.num_draws * self.num_outputs
        # Blocks are padded to a power of two, so that few shapes are ever compiled.
        most = max(1, _BLOCK_CELLS // max(cells, _HIDDEN_CELLS))
        size = min(2 ** (most.bit_length() - 1), max(16, 2 ** (num_rows - 1).bit_length()))
        with computing_on():
            placed = jax.device_put(self)
        for start in range(0, num_rows, size):
            rows = np.arange(start, start + size) % num_rows
            with computing_on():
                result = jax.device_get(function(placed, *(array[rows] for array in by_row)))
            yield jax.tree.map(lambda array, count=num_rows - start: array[:count], result)

    def once(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with computing_on():
            return jax.device_get(function(self, *arguments))

    def over(self, function: Callable[..., Any], *by_row: Inputs) -> Any:
        return jax.tree.map(lambda *parts: np.concatenate(parts), *self.blocks(function, *by_row))

    def simulate(self, inputs: np.ndarray, draws: int, seed: int) -> np.ndarray:
        """Outcomes of shape (draws, rows). One draw of the weights serves all rows."""
        picked = np.resize(np.random.default_rng(seed).permutation(self.num_draws), draws)
        return self.take(picked).outcomes(inputs, seed)

    def outcomes(self, inputs: np.ndarray, seed: int) -> np.ndarray:
        """One outcome for each draw and row."""
        rows = np.arange(len(inputs))
        return self.over(lambda *args: _outcomes(*args, random_key(seed)), inputs, rows).T


@jax.jit
def _outcomes(predictive: Predictive, inputs: Array, rows: Array, key: Array) -> Array:
    law = predictive.likelihood.distribution(predictive.predictor(inputs), predictive.by_draw())
    return law.sample(jax.random.fold_in(key, rows[0])).T


@jax.jit
def expectation(predictive: Predictive, inputs: Array) -> Array:
    """Each row's mean, or its probability of each label."""
    return predictive.likelihood.expectation(predictive.predictor(inputs)).mean(0)


@jax.jit
def expectation_by_draw(predictive: Predictive, inputs: Array) -> Array:
    """Of shape (rows, draws, labels or 1)."""
    return predictive.likelihood.expectation(predictive.predictor(inputs)).swapaxes(0, 1)


@jax.jit
def uncertainty(predictive: Predictive, inputs: Array) -> Array:
    """Each row's aleatoric and epistemic part: of the entropy for labels, else of the variance."""
    predictor = predictive.predictor(inputs)
    means = predictive.likelihood.expectation(predictor)
    if predictive.likelihood.labelled:
        aleatoric = entr(means).sum(-1).mean(0)
        epistemic = jnp.maximum(entr(means.mean(0)).sum(-1) - aleatoric, 0)
    else:
        law = predictive.likelihood.distribution(predictor, predictive.by_draw())
        aleatoric, epistemic = law.variance.mean(0), means[..., 0].var(0)
    return jnp.stack([aleatoric, epistemic], axis=1)


@jax.jit
def curvature(predictive: Predictive, inputs: Array) -> Array:
    bend = jax.vmap(predictive.likelihood.curvature)
    return bend(predictive.predictor(inputs), predictive.parameters).mean(0)


@jax.jit
def log_likelihood(predictive: Predictive, inputs: Array, outcome: Array) -> Array:
    """Of shape (rows, draws)."""
    law = predictive.likelihood.distribution(predictive.predictor(inputs), predictive.by_draw())
    return law.log_prob(outcome[None]).T


@jax.jit
def log_density(predictive: Predictive, inputs: Array, outcome: Array) -> Array:
    return score(predictive, inputs, outcome)[0]


@jax.jit
def score(predictive: Predictive, inputs: Array, outcome: Array) -> tuple[Array, Array]:
    """`log_density` and `expectation` from one pass through the model."""
    predictor, likelihood = predictive.predictor(inputs), predictive.likelihood
    by_draw = likelihood.distribution(predictor, predictive.by_draw()).log_prob(outcome[None])
    density = jax.nn.logsumexp(by_draw, axis=0) - jnp.log(predictive.num_draws)
    return density, likelihood.expectation(predictor).mean(0)
