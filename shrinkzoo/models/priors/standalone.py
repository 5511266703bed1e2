"""A prior inside a NumPyro model of your own."""

from math import prod
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.errors import InputError, whole
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.priors.base import Context, Prior

# Keys in a site's `infer`, under a prior with factors.
SHRUNK = "shrinkzoo_prior"  # of the weights: that prior
SCALE_OF = "shrinkzoo_weights"  # of its scales: the name of those weights


class Matrix(NamedTuple):
    """An array as a prior sees it: the last axis is the outputs, and a vector has one."""

    shape: tuple[int, ...]

    @property
    def rows_and_columns(self) -> tuple[int, int]:
        return (
            (prod(self.shape[:-1]), self.shape[-1])
            if len(self.shape) > 1
            else (prod(self.shape), 1)
        )

    def of(self, array: Array) -> Array:
        return array.reshape(self.rows_and_columns)

    def back(self, matrix: Array) -> Array:
        return jnp.broadcast_to(matrix, self.rows_and_columns).reshape(self.shape)


def has_factors(prior: Prior) -> bool:
    return prior.factors({"": jnp.ones((1, 1))}, {"": Groups()}) is not None


def sample_weights(prior: Prior, name: str, shape: Any, noise: Any, num_rows: Any) -> Array:
    if prior.flat:
        raise InputError("The flat prior has no sites. Use NumPyro's ImproperUniform.")
    sizes = shape if isinstance(shape, tuple | list) else [shape]
    matrix = Matrix(tuple(whole("Each size in shape", size) for size in sizes))
    scale_shape = prior.scale_shape(matrix.rows_and_columns)
    prior = prior.resolve(prod(scale_shape))
    mark = {SCALE_OF: name} if has_factors(prior) else {}
    with numpyro.handlers.infer_config(config_fn=lambda _: mark):
        with numpyro.handlers.scope(prefix=name, divider="."):
            shared = prior.shared(Context(noise, num_rows, prod(scale_shape)))
        try:
            local = prior.local_scales({name: matrix.rows_and_columns}, shared)[name]
        except AssertionError as error:  # NumPyro's, when two plates ask for one axis
            raise InputError(
                f"Declare {name!r} outside any plate, with all its axes in shape."
            ) from error
    if prior.point_mass:
        indicators = dist.Bernoulli(jnp.full(scale_shape, shared["inclusion"])).to_event()
        local *= numpyro.sample(f"{name}.included", indicators)
    scale = matrix.back(local * shared.get("scale", 1.0))
    if has_factors(prior):  # those are for the weights themselves
        return numpyro.sample(name, dist.Normal(0.0, scale).to_event(), infer={SHRUNK: prior})
    standard = numpyro.sample(f"{name}.standard", dist.Normal().expand(matrix.shape).to_event())
    return numpyro.deterministic(name, scale * standard)
