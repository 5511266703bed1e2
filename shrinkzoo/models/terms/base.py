"""What a term declares: its inputs, its prior, its names and its units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from jax import Array

from shrinkzoo.models.arrays import Arrays, Shape, Tree
from shrinkzoo.models.design import Design
from shrinkzoo.models.layout import Layout, Units
from shrinkzoo.models.rows import Rows


class Coefficient(NamedTuple):
    name: str
    input: str | None = None  # the one that it multiplies, if it is that input's effect


@dataclass(frozen=True)
class Term(ABC):
    """One summand of a linear predictor.

    Its coefficients are sampled in blocks, each under one prior, and assembled into one array whose
    last axis is the outputs. A fit keeps that array under the term's `name`.
    """

    name: ClassVar[str]
    dims: ClassVar[tuple[str, ...]] = ()  # of that array, before the outputs

    # Its prior.

    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        """Its blocks under the shrinkage prior, each of shape (coefficients, outputs)."""
        return {}

    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        """Its blocks under a wide Gaussian, whose last axis is `layout.free_outputs` long."""
        return {}

    def wide_sds(self, layout: Layout, rows: Rows, size: float) -> Arrays:
        """The sds of those Gaussians, for an outcome of this size."""
        return {}

    # Its inputs.

    @abstractmethod
    def columns(self, design: Design, layout: Layout) -> Arrays:
        """What each block multiplies, as (rows, coefficients), for the Gaussian methods."""

    @abstractmethod
    def assemble(self, blocks: Tree, layout: Layout) -> Array:
        """Its array, from blocks that have an entry for every output."""

    @abstractmethod
    def apply(self, coefficients: Array, design: Design) -> Array:
        """Its share of the predictor, which broadcasts to (rows, outputs)."""

    # Its names and units. Arrays may lead with axes of draws.

    @abstractmethod
    def coefficients(self, inputs: list[str]) -> list[Coefficient]:
        """The entries of its array for one output, given the names of the inputs."""

    @abstractmethod
    def to_user_units(self, arrays: Arrays, units: Units) -> Arrays:
        """All terms' arrays, with its own converted. Those of earlier terms already are."""

    @abstractmethod
    def to_model_units(self, arrays: Arrays, units: Units) -> Arrays:
        """The inverse. Those of earlier terms are still in the user's units."""
