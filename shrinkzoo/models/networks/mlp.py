"""Neural networks: what all chains of dense layers share, and the multilayer perceptron."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.choices import among
from shrinkzoo.errors import InputError, whole
from shrinkzoo.models.arrays import Arrays, Shape, Tree
from shrinkzoo.models.base import Layer, Model
from shrinkzoo.models.changes import drop
from shrinkzoo.models.design import Inputs
from shrinkzoo.models.layout import WIDE, Layout
from shrinkzoo.models.rows import Rows

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
}
OUTPUT = Layer("output_weight", "output_bias", None)
HIDDEN_SD = 1.0


def widths(name: str, value: object, least: int = 1) -> tuple[int, ...]:
    """The units of each layer, from a list of at least `least` numbers, or from one number."""
    several = isinstance(value, list | tuple | np.ndarray)
    sizes = tuple(whole(f"Each width in {name}", x) for x in (value if several else [value]))  # type: ignore[attr-defined]
    if len(sizes) < least:
        raise InputError(f"{name} must list the size of at least one layer, as in [50].")
    return sizes


def stack(prefix: str, sizes: tuple[int, ...], activation: str) -> list[Layer]:
    return [
        Layer(f"{prefix}{number}_weight", f"{prefix}{number}_bias", width, activation)
        for number, width in enumerate(sizes, start=1)
    ]


def run_layers(layers: Iterable[Layer], weights: Tree, values: Array) -> Array:
    for layer in layers:
        assert layer.bias is not None
        values = (
            drop(values, layer.weight, weights) @ weights[layer.weight] + weights[layer.bias][None]
        )
        values = ACTIVATIONS[layer.activation](values)
    return values


@dataclass(frozen=True, kw_only=True)
class Network(Model):
    """Hidden units can be permuted, so only its predictions can be compared between fits."""

    default_prior = "ard"
    activation: str

    def __post_init__(self) -> None:
        self.check(among, "activation", known=tuple(ACTIVATIONS))

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        dims: dict[str, tuple[str, ...]] = {}
        before = "feature"
        for layer in self.layers:
            units = layer.weight.replace("_weight", "_unit") if layer.width else "output"
            if layer.pooling:
                before = "pooled"
            elif layer.kernel or layer.span > 1:
                before = layer.weight.replace("_weight", "_input")
            dims[layer.weight] = (before, units)
            dims[str(layer.bias)] = (units,)
            before = units
        return dims

    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        shapes = {}
        before = self.image[-1] if self.image else len(layout.shrunk)
        for layer in self.layers:
            width = layer.width or layout.num_outputs
            shapes[layer.weight] = (before * layer.span * max(1, len(layer.pooling)), width)
            before = width
        return {name: shape for name, shape in shapes.items() if prod(shape)}

    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {
            layer.bias: (layer.width or layout.num_outputs,) for layer in self.layers if layer.bias
        }
        if layout.unshrunk:
            shapes["unshrunk"] = (len(layout.unshrunk), self.layers[0].width or 0)
        return shapes

    def wide_sds(self, layout: Layout, rows: Rows, size: float) -> Arrays:
        # A hidden unit's range is set by its activation, not by the outcome.
        sds = dict.fromkeys(self.wide_shapes(layout), np.array(HIDDEN_SD))
        sds[str(OUTPUT.bias)] = np.array(WIDE * size)
        if layout.unshrunk:
            sds["unshrunk"] = HIDDEN_SD / rows.root_mean_squares(layout.unshrunk)[:, None]
        return sds

    def assemble(self, weights: Tree, layout: Layout) -> Tree:
        if not (layout.unshrunk or layout.ranking):
            return weights
        first = self.layers[0].weight
        rows = [weights[name] for name in (first, "unshrunk") if name in weights]
        others = {name: array for name, array in weights.items() if name != "unshrunk"}
        return others | {first: jnp.concatenate(rows)[layout.order]}


@dataclass(frozen=True, kw_only=True)
class Mlp(Network):
    """A multilayer perceptron. The prior applies to every weight matrix.

    Args:
        hidden: the number of units in each hidden layer.
        activation: "relu", "tanh", "sigmoid" or "identity".

    Examples:
        >>> model = Mlp(hidden=(8, 4), activation="tanh")
        >>> sz.prior_predictive(X, model=model, prior="normal(scale=1)").shape
        (1000, 120)
    """

    hidden: tuple[int, ...] = (50,)
    activation: str = "relu"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(widths, "hidden")

    @property
    def layers(self) -> list[Layer]:
        return [*stack("hidden", self.hidden, self.activation), OUTPUT]

    def apply(self, weights: Tree, inputs: Inputs) -> Array:
        return run_layers(self.layers, weights, inputs.to_dense())
