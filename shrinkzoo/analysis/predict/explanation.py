"""Which inputs a network leans on, and which instances drove a bag's prediction."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from shrinkzoo.analysis.predict.new_rows import encode_inputs
from shrinkzoo.analysis.predict.predictive import Predictive, in_blocks, joined
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.data.observations import Observations
from shrinkzoo.errors import InputError
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.design import DenseDesign, Inputs
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.networks.mil import Mil
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import computing_on

_ROWS = 1000
_IMAGES = 256
_DRAWS = 128


@once_per_result
def relevance(result: FitResult) -> pd.Series:
    """The mean squared gradient of the prediction in each standardized input, on training rows.

    A bag's input is moved in all its instances at once.
    """
    predictive = Predictive.of(result).thinned(_DRAWS).placed()
    rows = result.rows.thinned(_IMAGES if result.setup.model.image else _ROWS)

    def of_block(positions: np.ndarray) -> Array:
        return _squared_gradient(predictive, rows.inputs.take(positions))

    squares = joined(in_blocks(of_block, len(rows), predictive.block_size(len(rows))))
    mean = np.average(squares, axis=0, weights=rows.weights)
    index = pd.Index(result.setup.features.names, name="input")
    return pd.Series(mean * result.rows.mean_squares(), index, name="relevance")


def instance_effects(result: FitResult, given: Observations) -> pd.DataFrame:
    new = encode_inputs(result.setup, result.rows, given)
    grouping = new.grouping
    bags = new.rows.inputs
    if grouping is None or not isinstance(bags, Bags):
        raise InputError("instance_effects is for a fit of the mil model.")
    predictive = Predictive.of(result)
    count = len(grouping.rows)
    singles = Bags.of(bags.instances, np.ones(len(bags.bag), int))
    whole = predictive.over(Mixture.mean, new.rows)
    alone = predictive.over(Mixture.mean, Rows(singles))
    with computing_on():
        without = np.asarray(_without_each(predictive, bags.take(np.arange(len(bags)))))

    # With more than two classes, the figures are for the one that the bag is most likely to have.
    shown = whole.argmax(1) if whole.shape[1] > 2 else np.full(len(whole), whole.shape[1] - 1)
    bag = bags.bag[:count]
    pick = np.arange(count), shown[bag]
    known = (bags.sizes[bag] > 1) | result.rows.has_empty_bags
    figures = np.full((2, len(grouping.codes)), np.nan)
    figures[0, grouping.rows] = np.where(known, whole[bag][pick] - without[pick], np.nan)
    figures[1, grouping.rows] = alone[pick]
    table = {"bag": grouping.ids[grouping.codes], "effect": figures[0], "alone": figures[1]}
    labels = result.setup.encoding.labels
    if labels:
        table["label"] = np.array(labels)[shown][grouping.codes]
    return pd.DataFrame(table, index=new.table_index)


@jax.jit
def _squared_gradient(predictive: Predictive, inputs: Inputs) -> Array:
    """Summed over the probabilities of a softmax. Rows are independent, so one pass serves all."""

    def total(weights: Tree, parameters: Tree, values: Array) -> Array:
        moved = (
            replace(inputs, instances=values) if isinstance(inputs, Bags) else DenseDesign(values)
        )
        expected = _expectation(predictive, predictive.model.apply(weights, moved), parameters)
        return expected[:, -predictive.num_outputs :].sum(0)

    def gradient(weights: Tree, parameters: Tree) -> Array:
        return jax.jacrev(partial(total, weights, parameters))(inputs.to_dense())

    mean = _mean_over_draws(gradient, predictive)
    by_row = jax.vmap(inputs.total)(mean) if isinstance(inputs, Bags) else mean
    return jnp.sum(by_row**2, axis=0)


@jax.jit
def _without_each(predictive: Predictive, bags: Bags) -> Array:
    model = predictive.model
    assert isinstance(model, Mil)

    def expected(weights: Tree, parameters: Tree) -> Array:
        return _expectation(predictive, model.apply_without_each(weights, bags), parameters)

    return _mean_over_draws(expected, predictive)


def _expectation(predictive: Predictive, output: Array, parameters: Tree) -> Array:
    predictor = predictive.centre + predictive.scale * output
    return predictive.likelihood.expectation(predictor, parameters)


def _mean_over_draws(function: Callable[[Tree, Tree], Array], predictive: Predictive) -> Array:
    """One draw at a time, so that memory does not grow with their number."""
    draws = predictive.weights, predictive.parameters
    one = jax.eval_shape(function, *jax.tree.map(lambda array: array[0], draws))

    def add(total: Array, draw: Any) -> tuple[Array, None]:
        return total + function(*draw), None

    return jax.lax.scan(add, jnp.zeros(one.shape), draws)[0] / predictive.num_draws
