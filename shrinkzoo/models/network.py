"""What a model declares: named weight arrays, and the predictor they give."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jax import Array

from shrinkzoo.choices import Choice
from shrinkzoo.models.priors.base import Shape, Tree


@dataclass(frozen=True)
class Layout:
    """The sizes that a model takes from the data."""

    num_inputs: int
    num_outputs: int
    unshrunk: tuple[int, ...] = ()

    @property
    def shrunk(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.num_inputs), self.unshrunk)


@dataclass(frozen=True, kw_only=True)
class Model(Choice, ABC):
    """A function from inputs to predictors, with weights in a tree of named arrays."""

    default_prior: ClassVar[str]

    @abstractmethod
    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        """The arrays under the shrinkage prior, each of shape (inputs, outputs)."""

    @abstractmethod
    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        """The arrays under a wide Gaussian."""

    @abstractmethod
    def assemble(self, weights: Tree, layout: Layout) -> Tree:
        """Turn the arrays that are sampled into those that `apply` takes."""

    @abstractmethod
    def apply(self, weights: Tree, inputs: Array) -> Array:
        """The predictor, of shape (rows, outputs)."""
