"""What may come between a model's weights and its predictor."""

from typing import Any, NamedTuple

import jax
from jax import Array
from jax.flatten_util import ravel_pytree

from shrinkzoo.models.arrays import Tree


class Dropout(NamedTuple):
    """Silences a share of the units that each of some weight arrays reads, anew for every row."""

    rate: float
    keys: dict[str, Array]  # by weight array

    def __call__(self, weights: Tree) -> dict[str, Any]:
        return weights | {f"{name}.dropout": (self.rate, key) for name, key in self.keys.items()}

    def redrawn(self, key: Array) -> "Dropout":
        keys = jax.random.split(key, len(self.keys))
        return self._replace(keys=dict(zip(self.keys, keys, strict=True)))


def drop(values: Array, name: str, weights: dict[str, Any]) -> Array:
    """The values as the weight array `name` reads them."""
    if f"{name}.dropout" not in weights:
        return values
    rate, key = weights[f"{name}.dropout"]
    return values * jax.random.bernoulli(key, 1 - rate, values.shape) / (1 - rate)


class Carried(NamedTuple):
    """Turns standard normal weights into those of an earlier posterior, taken as Gaussian."""

    mean: Tree
    root: Array  # of the covariance of the flattened weights; a vector if that is diagonal

    def __call__(self, weights: Tree) -> Tree:
        standard = ravel_pytree(weights)[0]
        mean, unravel = ravel_pytree(self.mean)
        shift = self.root @ standard if self.root.ndim == 2 else self.root * standard
        return unravel(mean + shift)

    def redrawn(self, key: Array) -> "Carried":
        return self


type Change = Dropout | Carried
