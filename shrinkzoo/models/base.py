"""What a model declares: named weight arrays, the layers they form, and the predictor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np
from jax import Array

from shrinkzoo.choices import Choice
from shrinkzoo.models.bags import Inputs
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.priors.base import Shape, Tree

WIDE = 10.0  # the prior sd of an intercept, in multiples of the size of y


@dataclass(frozen=True)
class Layout:
    """The sizes that a model takes from the data."""

    num_inputs: int
    num_outputs: int
    unshrunk: tuple[int, ...] = ()
    groups: Groups = field(default_factory=Groups)  # of the shrunk inputs, if they share scales

    @property
    def shrunk(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.num_inputs), self.unshrunk)

    @property
    def order(self) -> np.ndarray:
        """What puts the shrunk inputs, followed by the unshrunk ones, back in their places."""
        return np.argsort([*self.shrunk, *self.unshrunk])


class Layer(NamedTuple):
    """activation(x · weight + bias), where x comes from the layer before."""

    weight: str
    bias: str | None
    width: int | None  # None for the outputs
    activation: str = "identity"
    pooling: tuple[str, ...] = ()  # x is these poolings of the layer before, side by side


@dataclass(frozen=True, kw_only=True)
class Model(Choice, ABC):
    """A function from inputs to predictors, with weights in a tree of named arrays."""

    default_prior: ClassVar[str]
    identified: ClassVar[bool]  # whether a weight means the same in every fit
    bagged: ClassVar[bool] = False  # whether its inputs are `Bags`

    @property
    def centred(self) -> bool:
        """Whether it has biases that make up for centring X and y."""
        return True

    @property
    @abstractmethod
    def layers(self) -> list[Layer]:
        """From the inputs to the outputs, naming the arrays that `apply` takes; none if unknown."""

    @property
    def output_bias(self) -> str | None:
        return self.layers[-1].bias if self.layers else None

    def num_outputs(self, weights: Tree) -> int:
        return weights[self.layers[-1].weight].shape[-1]

    def bound(self, layout: Layout) -> Self:
        """This model, once it is checked against the data's sizes."""
        return self

    def start(self) -> Tree:
        """The first weights, if it brings its own."""
        return {}

    @property
    def arrays(self) -> list[str]:
        """The names of all arrays that `apply` takes."""
        return [name for layer in self.layers for name in (layer.weight, layer.bias) if name]

    @abstractmethod
    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        """The arrays under the shrinkage prior, each of shape (inputs, outputs)."""

    def groups(self, layout: Layout) -> dict[str, Groups]:
        """The rows of each of those arrays that count as one unit."""
        first = self.layers and self.layers[0].weight
        return {x: layout.groups if x == first else Groups() for x in self.shrunk_shapes(layout)}

    def unit_shapes(self, layout: Layout) -> dict[str, Shape]:
        """Those arrays as a prior sees them, with one row for each group."""
        groups = self.groups(layout)
        return {x: groups[x].shape(shape) for x, shape in self.shrunk_shapes(layout).items()}

    @abstractmethod
    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        """The arrays under a wide Gaussian."""

    def wide_sd(self, name: str, size: float) -> float:
        """That Gaussian's sd for a y of this size; for "unshrunk", per sd of the column."""
        return WIDE * size

    @abstractmethod
    def assemble(self, weights: Tree, layout: Layout) -> Tree:
        """Turn the arrays that are sampled into those that `apply` takes."""

    @abstractmethod
    def apply(self, weights: Tree, inputs: Inputs) -> Array:
        """The predictor, of shape (rows, outputs)."""
