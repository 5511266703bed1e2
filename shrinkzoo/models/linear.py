"""The linear model."""

from dataclasses import dataclass
from math import prod

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import helmert

from shrinkzoo.choices import Registry
from shrinkzoo.errors import flag
from shrinkzoo.models.network import Layout, Model
from shrinkzoo.models.priors.base import Shape, Tree


@dataclass(frozen=True, kw_only=True)
class Linear(Model):
    """predictor = X · weight + intercept."""

    default_prior = "regularized-horseshoe"
    intercept: bool = True

    def __post_init__(self) -> None:
        self.check(flag, "intercept")

    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        return {"weight": (len(layout.shrunk), layout.num_outputs)} if len(layout.shrunk) else {}

    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        free = len(_contrasts(layout))
        shapes = {"unshrunk": (len(layout.unshrunk), free), "intercept": (free * self.intercept,)}
        return {name: shape for name, shape in shapes.items() if prod(shape)}

    def assemble(self, weights: Tree, layout: Layout) -> Tree:
        weight = weights.get("weight", jnp.zeros((0, layout.num_outputs)))
        if layout.unshrunk:
            order = np.argsort([*layout.shrunk, *layout.unshrunk])
            weight = jnp.concatenate([weight, weights["unshrunk"] @ _contrasts(layout)])[order]
        if not self.intercept:
            return {"weight": weight}
        return {"weight": weight, "intercept": weights["intercept"] @ _contrasts(layout)}

    def apply(self, weights: Tree, inputs: Array) -> Array:
        predictor = inputs @ weights["weight"]
        return predictor + weights["intercept"][None] if self.intercept else predictor


def _contrasts(layout: Layout) -> np.ndarray:
    # A softmax ignores a shift common to all classes. Under a wide prior that shift would swamp
    # every interval, so those arrays sum to zero over the classes. Predictions are unaffected.
    return helmert(layout.num_outputs) if layout.num_outputs > 1 else np.ones((1, 1))


MODELS: Registry[Linear] = Registry("model", Linear, Linear)
