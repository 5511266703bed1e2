"""Which inputs a network leans on, and which instances drove a bag's prediction."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from shrinkzoo.analysis.predict.new_rows import Rows
from shrinkzoo.analysis.predict.predictive import Predictive, expectation
from shrinkzoo.analysis.setup import Setup, Training
from shrinkzoo.models.bags import Bags, Inputs, instances_of
from shrinkzoo.models.networks.mil import Mil

_ROWS, _DRAWS = 1000, 128


def relevance(predictive: Predictive, setup: Setup, training: Training) -> pd.DataFrame:
    """The mean squared gradient of the prediction in each standardized input, on training rows.

    A bag's input is moved in all its instances at once.
    """
    rows = training.spread(_ROWS)
    squares = predictive.thinned(_DRAWS).over(_squared_gradient, training.inputs[rows])
    mean = np.average(squares, axis=0, weights=training.weights[rows])
    index = pd.Index(setup.features.names, name="input")
    return pd.DataFrame(
        {"relevance": mean * training.mean_squares * setup.outcome.scale**2}, index=index
    )


@jax.jit
def _squared_gradient(predictive: Predictive, inputs: Inputs) -> Array:
    """Summed over the probabilities of a softmax. Rows are independent, so one pass serves all."""
    bagged, outputs = isinstance(inputs, Bags), predictive.num_outputs

    def total(weights: dict[str, Array], values: Array) -> Array:
        moved = Bags(values, inputs.bag, inputs.sizes) if bagged else values
        predicted = predictive.likelihood.expectation(predictive.model.apply(weights, moved))
        return predicted[:, -outputs:].sum(0)

    def add(gradient: Array, weights: dict[str, Array]) -> tuple[Array, None]:
        return gradient + jax.jacrev(partial(total, weights))(instances_of(inputs)), None

    zeros = jnp.zeros((outputs, *instances_of(inputs).shape))
    gradient = jax.lax.scan(add, zeros, predictive.weights)[0] / predictive.num_draws
    return jnp.sum((jax.vmap(inputs.total)(gradient) if bagged else gradient) ** 2, axis=0)


def instance_effects(
    predictive: Predictive, setup: Setup, training: Training, rows: Rows
) -> pd.DataFrame:
    grouping, bags, outcome = rows.grouping, rows.inputs, setup.outcome
    assert grouping is not None
    count = len(grouping.rows)
    whole = predictive.over(expectation, bags)
    alone = predictive.over(expectation, Bags.of(bags.instances, np.ones(len(bags.bag), int)))
    without = predictive.once(_without_each, bags[np.arange(len(bags))])[:count]
    # With more than two labels, the figures are for the one that the bag is most likely to have.
    shown = whole.argmax(1) if whole.shape[1] > 2 else np.full(len(whole), whole.shape[1] - 1)
    bag = bags.bag[:count]
    pick = np.arange(count), shown[bag]
    effect = (whole[bag][pick] - without[pick]) * outcome.scale
    known = (bags.sizes[bag] > 1) | training.has_empty_bags
    columns = np.full((2, len(grouping.codes)), np.nan)
    columns[:, grouping.rows] = (
        np.where(known, effect, np.nan),
        outcome.centre + outcome.scale * alone[pick],
    )
    table = {"bag": grouping.ids[grouping.codes], "effect": columns[0], "alone": columns[1]}
    if outcome.labels:
        table["label"] = outcome.decode(shown)[grouping.codes]
    return pd.DataFrame(table, index=rows.table_index)


@jax.jit
def _without_each(predictive: Predictive, bags: Bags) -> Array:
    model = predictive.model
    assert isinstance(model, Mil)

    def add(total: Array, weights: dict[str, Array]) -> tuple[Array, None]:
        return total + predictive.likelihood.expectation(
            model.apply_without_each(weights, bags)
        ), None

    zeros = 0 * predictive.likelihood.expectation(
        jnp.zeros((len(bags.bag), predictive.num_outputs))
    )
    return jax.lax.scan(add, zeros, predictive.weights)[0] / predictive.num_draws
