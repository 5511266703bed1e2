"""The multi-instance network (thesis 1.9)."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier

from shrinkzoo.choices import among
from shrinkzoo.models.arrays import Shape, Tree
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.base import Layer
from shrinkzoo.models.changes import drop
from shrinkzoo.models.design import Inputs
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.networks.mlp import ACTIVATIONS, OUTPUT, Network, run_layers, stack, widths
from shrinkzoo.models.networks.pooling import POOLINGS, Pool

ATTENTION = "attention_weight"  # scores an instance by its embedding
EMPTY = "empty_bag"  # what stands in for the pooled embedding of a bag with no instances


@dataclass(frozen=True, kw_only=True)
class Mil(Network):
    """Multiple-instance learning: layers on each instance, pooling by bag, then layers on the bag.

    Args:
        instance: the number of units in each layer before the pooling.
        pooling: "mean-max", "mean", "max", "min" or "attention".
        bag: the number of units in each layer after it. There may be none.
        activation: "relu", "tanh", "sigmoid" or "identity".

    Examples:
        >>> bags = np.arange(len(X)) // 4
        >>> model = Mil(pooling="attention")
        >>> sz.prior_predictive(X, bags=bags, model=model, prior="normal(scale=1)").shape
        (1000, 30)

    References:
        Pevný & Somol (2017), Using neural network formalism to solve multiple-instance problems.
        Ilse, Tomczak & Welling (2018), Attention-based deep multiple instance learning.
    """

    limits = "It needs bags, and no other model takes them."
    bagged = True
    instance: tuple[int, ...] = (10,)
    pooling: str = "mean-max"
    bag: tuple[int, ...] = (10,)
    activation: str = "tanh"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(widths, "instance")
        self.check(widths, "bag", least=0)
        self.check(among, "pooling", known=tuple(POOLINGS))

    @property
    def layers(self) -> list[Layer]:
        first, *rest = *stack("bag", self.bag, self.activation), OUTPUT
        pooled = first._replace(pooling=POOLINGS[self.pooling])
        return [*stack("instance", self.instance, self.activation), pooled, *rest]

    @property
    def arrays(self) -> list[str]:
        return [*super().arrays, *self._attention, EMPTY]

    @property
    def _attention(self) -> dict[str, Shape]:
        return {ATTENTION: (self.instance[-1], 1)} if self.pooling == "attention" else {}

    def shrunk_shapes(self, layout: Layout) -> dict[str, Shape]:
        return super().shrunk_shapes(layout) | self._attention

    def wide_shapes(self, layout: Layout) -> dict[str, Shape]:
        pooled = self.instance[-1] * len(POOLINGS[self.pooling])
        return super().wide_shapes(layout) | {EMPTY: (pooled,)}

    def apply(self, weights: Tree, inputs: Inputs) -> Array:
        assert isinstance(inputs, Bags)
        pooled = [pool.average(inputs) for pool in self._pools(weights, inputs)]
        return self._finish(weights, pooled, inputs.sizes)

    def apply_without_each(self, weights: Tree, inputs: Bags) -> Array:
        """For each instance, the predictor of its bag if it were left out."""
        pooled = [pool.without_each(inputs) for pool in self._pools(weights, inputs)]
        return self._finish(weights, pooled, inputs.sizes[inputs.bag] - 1)

    def _pools(self, weights: Tree, inputs: Bags) -> list[Pool]:
        values = self._embed(weights, inputs.instances)
        return [Pool.of(kind, values, weights.get(ATTENTION)) for kind in POOLINGS[self.pooling]]

    def _embed(self, weights: Tree, instances: Array) -> Array:
        """As `run_layers`, but with the instances on the last axis, where the barriers keep them.

        They far outnumber the units, so on a CPU this takes half the time.
        """
        values = instances.T
        for layer in self.layers[: len(self.instance)]:
            matrix = optimization_barrier(weights[layer.weight].T)
            values = matrix @ drop(values, layer.weight, weights)
            values = ACTIVATIONS[layer.activation](values + weights[str(layer.bias)][:, None])
        return optimization_barrier(values).T

    def _finish(self, weights: Tree, pooled: list[Array], sizes: Array) -> Array:
        values = jnp.where(sizes[:, None] > 0, jnp.hstack(pooled), weights[EMPTY][None])
        return run_layers(self.layers[len(self.instance) :], weights, values)
