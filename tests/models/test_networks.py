import jax
import numpy as np
import pytest
from scipy.special import softmax

from shrinkzoo.models import Mil
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.networks.pooling import POOLINGS
from shrinkzoo.models.registry import MODELS
from shrinkzoo.runtime.devices import computing_on
from tests.problems import random_weights

pytestmark = pytest.mark.brief
SIZES = np.array([3, 0, 1, 5, 2])
INSTANCES = np.random.default_rng(0).normal(size=(11, 4))
INSTANCES[5] = INSTANCES[4]  # a tie


@pytest.mark.parametrize(
    ("model", "layout", "count"),
    [
        ("mlp(hidden=[8])", Layout(4, 3), 67),
        ("mlp(hidden=8)", Layout(4, 3, unshrunk=(1,)), 67),
        ("mil", Layout(166, 2), 1922),
        ("mlp(hidden=[300, 100])", Layout(784, 10), 266_610),
    ],
)
def test_networks_have_the_published_sizes(model, layout, count):
    model = MODELS.resolve(model)
    shapes = model.shrunk_shapes(layout) | model.wide_shapes(layout)
    assert sum(np.prod(shape) for shape in shapes.values()) == count


def by_hand(pooling, weights, instances):
    values = np.tanh(instances @ weights["instance1_weight"] + weights["instance1_bias"])
    if not len(instances):
        pooled = weights["empty_bag"]
    elif pooling == "attention":
        pooled = softmax(values @ weights["attention_weight"][:, 0]) @ values
    else:
        pooled = np.concatenate([getattr(np, kind)(values, 0) for kind in pooling.split("-")])
    hidden = np.tanh(pooled @ weights["bag1_weight"] + weights["bag1_bias"])
    return hidden @ weights["output_weight"] + weights["output_bias"]


@pytest.mark.parametrize("pooling", POOLINGS)
def test_pooling_matches_a_loop_over_bags(pooling):
    model = Mil(instance=[3], bag=[4], pooling=pooling)
    weights = random_weights(model, Layout(4, 2))
    if pooling == "attention":
        weights["attention_weight"] *= 500  # so that one instance takes all of the softmax
    bags = np.split(INSTANCES, SIZES.cumsum()[:-1])
    padded = Bags.of(INSTANCES, SIZES).take(np.arange(5))
    with computing_on():
        whole = jax.jit(model.apply)(weights, padded)
        without = jax.jit(model.apply_without_each)(weights, padded)[:11]
        gradient = jax.jit(jax.grad(lambda weights: model.apply(weights, padded).sum()))(weights)
    np.testing.assert_allclose(whole, [by_hand(pooling, weights, bag) for bag in bags])
    rests = [np.delete(bag, row, axis=0) for bag in bags for row in range(len(bag))]
    np.testing.assert_allclose(without, [by_hand(pooling, weights, rest) for rest in rests])
    assert all(np.isfinite(array).all() for array in gradient.values())
