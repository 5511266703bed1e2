"""The linear model."""

from dataclasses import dataclass
from math import prod

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import helmert

from shrinkzoo.errors import flag
from shrinkzoo.models.base import Layer, Layout, Model
from shrinkzoo.models.priors.base import Shape, Tree


@dataclass(frozen=True, kw_only=True)
class Linear(Model):
    """predictor = X · weight + intercept."""

    default_prior = "regularized-horseshoe"
    identified = True
    intercept: bool = True

    def __post_init__(self) -> None:
        self.check(flag, "intercept")

    @property
    def centred(self) -> bool:
        return self.intercept

    @property
    def layers(self) -> list[Layer]:
        return [Layer("weight", "intercept" if self.intercept else None, None)]

    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        return {"weight": (len(layout.shrunk), layout.num_outputs)} if len(layout.shrunk) else {}

    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        free = len(_contrasts(layout))
        shapes = {"unshrunk": (len(layout.unshrunk), free), "intercept": (free * self.intercept,)}
        return {name: shape for name, shape in shapes.items() if prod(shape)}

    def assemble(self, weights: Tree, layout: Layout) -> Tree:
        weight = weights.get("weight", jnp.zeros((0, layout.num_outputs)))
        if layout.unshrunk:
            wide = weights["unshrunk"] @ _contrasts(layout)
            weight = jnp.concatenate([weight, wide])[layout.order]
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
