"""Draws of a model's parameters from its prior."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Draw, Target, joint
from shrinkzoo.models.weight_law import WeightLaw
from shrinkzoo.runtime.compiling import QUICK_COMPILE
from shrinkzoo.runtime.devices import computing_on, random_key
from shrinkzoo.workflow.target import kept_draws

WIDEST = 1e50  # a vague prior draws scales beyond any float


def draw_once(target: Target, key: Array) -> tuple[Draw, Array]:
    """In the model's units, and whether the sd of any weight was capped at `WIDEST`."""
    capped = []

    def sample_capped(law: WeightLaw, name: str) -> Array:
        assert law.scale is not None
        capped.append(jnp.any(law.scale > WIDEST))
        return law._replace(scale=jnp.minimum(law.scale, WIDEST)).sample(name)

    draw = handlers.seed(joint, key)(target, sample_capped)
    return draw, jnp.stack(capped).any()


def prior_draws(target: Target, setup: Setup, count: int, seed: int) -> Arrays:
    """As a fit keeps its draws, in one chain."""
    one_row = replace(target, rows=target.rows.take(np.arange(1)))  # to compile once for any
    with computing_on():
        draws = jax.device_get(_draw(one_row, random_key(seed), count))
    chain = jax.tree.map(lambda x: x[None], draws)
    scales = jax.tree.map(lambda x: x.clip(max=WIDEST), chain._replace(weights={}))
    return kept_draws(scales._replace(weights=chain.weights), target, setup)


@partial(jax.jit, static_argnums=2, compiler_options=QUICK_COMPILE)
def _draw(target: Target, key: Array, count: int) -> Draw:
    return jax.vmap(partial(draw_once, target))(jax.random.split(key, count))[0]
