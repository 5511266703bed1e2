"""The convolutional network."""

from dataclasses import dataclass
from functools import partial
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.errors import InputError, whole
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.base import Layer
from shrinkzoo.models.changes import drop
from shrinkzoo.models.design import Inputs
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.networks.mlp import ACTIVATIONS, OUTPUT, Network, run_layers, stack, widths

POOL = 2  # the side of a max pooling's window, and its stride
_AT_ONCE = 256  # images, whose patches take far more memory than their pixels


def _image_shape(name: str, value: object) -> tuple[int, ...]:
    if not isinstance(value, list | tuple) or len(value) not in (2, 3):
        raise InputError(
            f"{name} must be [height, width, channels], as in [28, 28, 1], but is {value!r}."
        )
    return tuple(whole(f"Each size in {name}", size) for size in (*value, 1)[:3])


@dataclass(frozen=True, kw_only=True)
class Cnn(Network):
    """A convolutional network for images, by default LeNet-5.

    Each convolution has valid padding, the activation and 2 × 2 max pooling. Under a prior with
    `per="unit"`, all weights that read one channel share a scale.

    Args:
        shape: the height, width and channels of an image. Its row of X is `image.ravel()`.
        channels: how many each convolution makes.
        kernel: the side of a convolution's window.
        hidden: the number of units in each dense layer after the convolutions. There may be none.
        activation: "relu", "tanh", "sigmoid" or "identity".

    Examples:
        >>> images = np.random.default_rng(0).random((30, 8 * 8))
        >>> model = Cnn(shape=(8, 8, 1), channels=(4,), kernel=3, hidden=(10,))
        >>> sz.prior_predictive(images, model=model, prior="normal(scale=1)").shape
        (1000, 30)

    References:
        LeCun, Bottou, Bengio & Haffner (1998), Gradient-based learning applied to document
        recognition.
        Louizos, Ullrich & Welling (2017), Bayesian compression for deep learning.
    """

    limits = "X must hold only pixels, with no missing value."
    shape: tuple[int, ...] = (28, 28, 1)
    channels: tuple[int, ...] = (20, 50)
    kernel: int = 5
    hidden: tuple[int, ...] = (500,)
    activation: str = "relu"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(_image_shape, "shape")
        self.check(widths, "channels")
        self.check(whole, "kernel")
        self.check(widths, "hidden", least=0)
        least = 1
        for _ in self.channels:
            least = POOL * least + self.kernel - 1
        if min(self.shape[:2]) < least:
            raise InputError(
                f"With kernel={self.kernel} and channels={list(self.channels)}, cnn needs images "
                f"of at least {least} × {least} pixels, but [height, width, channels] is "
                f"{list(self.shape)}. Use a smaller kernel, or fewer convolutions."
            )

    @property
    def image(self) -> tuple[int, ...]:
        return self.shape

    @property
    def layers(self) -> list[Layer]:
        sides = self.shape[:2]
        convolutions = []
        for layer in stack("conv", self.channels, self.activation):
            sides = tuple(side - self.kernel + 1 for side in sides)
            convolutions.append(
                layer._replace(kernel=self.kernel, span=self.kernel**2, positions=prod(sides))
            )
            sides = tuple(side // POOL for side in sides)
        first, *rest = *stack("hidden", self.hidden, self.activation), OUTPUT
        return [*convolutions, first._replace(span=prod(sides)), *rest]

    def bound(self, layout: Layout) -> "Cnn":
        if layout.unshrunk:
            raise InputError("All pixels share a cnn's weights, so none can be unshrunk.")
        return self

    def groups(self, layout: Layout) -> dict[str, Groups]:
        shapes = self.shrunk_shapes(layout)
        groups = dict.fromkeys(shapes, Groups())
        for layer in self.layers:
            if layout.per_unit and layer.span > 1:
                channels = shapes[layer.weight][0] // layer.span
                groups[layer.weight] = Groups((layer.span,) * channels)
        return groups

    def average_by_weight[A: (Array, np.ndarray)](self, by_input: A) -> A:
        return by_input.reshape(-1, self.shape[-1]).mean(0).repeat(self.kernel**2)

    def apply(self, weights: Tree, inputs: Inputs) -> Array:
        pixels = inputs.to_dense()
        features = partial(self._features, weights)
        if len(pixels) <= _AT_ONCE:
            values = features(pixels)
        else:
            count = -(-len(pixels) // _AT_ONCE)
            size = -(-len(pixels) // count)
            padded = jnp.pad(pixels, ((0, count * size - len(pixels)), (0, 0)))
            blocks = jax.lax.map(jax.checkpoint(features), padded.reshape(count, size, -1))
            values = blocks.reshape(count * size, -1)[: len(pixels)]
        return run_layers(self.layers[len(self.channels) :], weights, values)

    def _features(self, weights: Tree, pixels: Array) -> Array:
        """What the last convolution makes of each image, one channel after another."""
        maps = pixels.reshape(-1, *self.shape).transpose(3, 1, 2, 0)
        for layer in self.layers[: len(self.channels)]:
            # An activation keeps the order of values, so it can wait until fewer are left.
            pooled = _max_pool(_convolve(layer, weights, maps))
            maps = ACTIVATIONS[layer.activation](
                pooled + weights[str(layer.bias)][:, None, None, None]
            )
        return maps.reshape(-1, len(pixels)).T


def _convolve(layer: Layer, weights: Tree, maps: Array) -> Array:
    """Maps are on axes (channel, height, width, image).

    It is one matrix product with the patches, as inside a compiled loop on a CPU the gradient of
    `lax.conv` is over ten times as slow.
    """
    _, height, width, images = maps.shape
    height -= layer.kernel - 1
    width -= layer.kernel - 1
    shifts = range(layer.kernel)
    windows = [maps[:, y : y + height, x : x + width] for y in shifts for x in shifts]
    patches = jnp.stack(windows, axis=1).reshape(-1, height * width, images)
    patches *= drop(jnp.ones((len(patches), 1, images), maps.dtype), layer.weight, weights)
    products = weights[layer.weight].T @ patches.reshape(len(patches), -1)
    return products.reshape(-1, height, width, images)


def _max_pool(maps: Array) -> Array:
    """An odd row or column at the end is left out."""
    channels, height, width, images = maps.shape
    height //= POOL
    width //= POOL
    whole_windows = maps[:, : POOL * height, : POOL * width]
    return whole_windows.reshape(channels, height, POOL, width, POOL, images).max((2, 4))
