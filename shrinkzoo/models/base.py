"""What a model declares: named weight arrays, their terms or layers, and the predictor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from jax import Array

from shrinkzoo.choices import Choice
from shrinkzoo.errors import InputError
from shrinkzoo.models.arrays import Arrays, Shape, Tree
from shrinkzoo.models.design import Inputs
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.layout import WIDE, Layout, Units
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.terms import Term
from shrinkzoo.runtime.devices import map_networks


class Layer(NamedTuple):
    """activation(x · weight + bias), where x comes from the layer before."""

    weight: str
    bias: str | None
    width: int | None  # None for the outputs
    activation: str = "identity"
    pooling: tuple[str, ...] = ()  # x is these poolings of the layer before, side by side
    span: int = 1  # the run of x that each unit before fills: the pixels of a channel
    kernel: int = 0  # if it is a convolution, x is a window of this side
    positions: int = 1  # of that window in an image

    def sources(self, num_rows: int) -> np.ndarray:
        """For each row of its weights, the input, unit or channel that the row reads."""
        copies = max(1, len(self.pooling))
        return np.tile(np.arange(num_rows // copies) // self.span, copies)


@dataclass(frozen=True, kw_only=True)
class Model(Choice, ABC):
    """A function from inputs to predictors, with weights in a tree of named arrays."""

    default_prior: ClassVar[str]
    convex: ClassVar[bool] = False  # whether a convex loss stays convex in its weights
    bagged: ClassVar[bool] = False  # whether its inputs are `Bags`

    @property
    def terms(self) -> tuple[Term, ...]:
        """Those of a linear predictor. A network has none, and so has no coefficients."""
        return ()

    @property
    def centred(self) -> bool:
        """Whether it has biases that make up for centring X and y."""
        return True

    @property
    @abstractmethod
    def layers(self) -> list[Layer]:
        """From the inputs to the outputs, naming the arrays that `apply` takes; none if unknown."""

    @property
    def image(self) -> tuple[int, ...]:
        """The height, width and channels, if its inputs are pixels."""
        return ()

    @property
    def input_weight(self) -> str | None:
        """The array with a row for each input. Without one, inputs are known by their places."""
        return self.layers[0].weight if self.layers and not self.image else None

    @property
    def output_bias(self) -> str | None:
        return self.layers[-1].bias if self.layers else None

    def num_outputs(self, weights: Tree) -> int:
        return weights[self.layers[-1].weight].shape[-1]

    def bound(self, layout: Layout) -> Self:
        """This model, once it is checked against the data's sizes."""
        return self

    def without_intercept(self) -> Self:
        raise InputError("A network always has biases, so its formula cannot drop the intercept.")

    def start(self) -> Tree:
        """The first weights, if it brings its own."""
        return {}

    @property
    def arrays(self) -> list[str]:
        """The names of all arrays that `apply` takes."""
        return [name for layer in self.layers for name in (layer.weight, layer.bias) if name]

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        """The names of those arrays' axes, where they have any."""
        return {}

    @abstractmethod
    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        """The arrays under the shrinkage prior, each of shape (inputs, outputs)."""

    def groups(self, layout: Layout) -> dict[str, Groups]:
        """The rows of each of those arrays that count as one unit."""
        first = self.input_weight
        return {x: layout.groups if x == first else Groups() for x in self.shrunk_shapes(layout)}

    def average_by_weight[A: (Array, np.ndarray)](self, by_input: A) -> A:
        """For each row of the first layer's weights, the mean over the inputs that it reads."""
        return by_input

    def unit_shapes(self, layout: Layout) -> dict[str, Shape]:
        """Those arrays as a prior sees them, with one row for each group."""
        groups = self.groups(layout)
        return {x: groups[x].shape(shape) for x, shape in self.shrunk_shapes(layout).items()}

    @abstractmethod
    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        """The arrays under a wide Gaussian."""

    def wide_sds(self, layout: Layout, rows: Rows, size: float) -> Arrays:
        """The sds of those Gaussians, for an outcome of this size."""
        return dict.fromkeys(self.wide_shapes(layout), np.array(WIDE * size))

    @abstractmethod
    def assemble(self, weights: Tree, layout: Layout) -> Tree:
        """Turn the arrays that are sampled into those that `apply` takes."""

    @abstractmethod
    def apply(self, weights: Tree, inputs: Inputs) -> Array:
        """The predictor, of shape (rows, outputs)."""

    def apply_draws(self, weights: Tree, inputs: Inputs) -> Array:
        """For weights with a leading axis of draws: (draws, rows, outputs)."""
        return map_networks(lambda one: self.apply(one, inputs), weights)

    def to_user_units(self, weights: Arrays, units: Units) -> Arrays:
        """Assembled weights as a fit keeps them. A network's mean nothing one by one, and stay."""
        return weights

    def to_model_units(self, draws: Arrays, units: Units) -> Arrays:
        """The inverse, for weights with one leading axis of draws."""
        return draws
