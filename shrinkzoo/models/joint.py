"""The one definition of the joint density: scales, then weights, then the outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.sharding import Mesh

from shrinkzoo.models.arrays import Shape, Tree
from shrinkzoo.models.base import Model
from shrinkzoo.models.changes import Change
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.priors.base import Context, Prior, Shared
from shrinkzoo.models.rows import Rows, Stream


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Target:
    """A posterior to be found: the choices that define it, and the rows in the model's units."""

    model: Model = field(metadata={"static": True})
    layout: Layout = field(metadata={"static": True})
    prior: Prior = field(metadata={"static": True})
    likelihood: Likelihood
    rows: Rows
    sample_size: Any  # the sum of the rows' weights before any tempering, which a minibatch keeps
    wide_scales: dict[str, Any]  # the prior sd of each array that is not shrunk
    change: Change | None = None  # to the assembled weights, before they are applied
    stream: Stream | None = field(default=None, metadata={"static": True})  # `rows` is its sample
    mesh: Mesh | None = field(default=None, metadata={"static": True})  # shares out a batch

    @property
    def shrunk_shapes(self) -> dict[str, Shape]:
        return self.model.shrunk_shapes(self.layout)

    @property
    def shapes(self) -> dict[str, Shape]:
        return self.shrunk_shapes | self.model.wide_shapes(self.layout)

    @property
    def num_weights(self) -> int:
        return sum(prod(shape) for shape in self.shapes.values())

    @property
    def point_masses(self) -> dict[str, Shape]:
        """The shape of the indicators of each array whose weights can be exactly zero."""
        return self.scale_shapes if self.prior.point_mass else {}

    @property
    def groups(self) -> dict[str, Groups]:
        return self.model.groups(self.layout)

    @property
    def scale_shapes(self) -> dict[str, Shape]:
        units = self.model.unit_shapes(self.layout)
        return {name: self.prior.scale_shape(shape) for name, shape in units.items()}

    def reweighted(self, weights: Any) -> "Target":
        return replace(self, rows=self.rows.reweighted(weights))

    def predictor(self, weights: Tree) -> Array:
        return self.apply(self.model.assemble(weights, self.layout))

    def apply(self, assembled: Tree) -> Array:
        weights = self.change(assembled) if self.change else assembled
        predictor = self.model.apply(weights, self.rows.inputs)
        return self.rows.with_offset(predictor)

    def log_likelihood(self, predictor: Array, parameters: Tree) -> Array:
        by_row = self.likelihood.log_prob(predictor, parameters, self.rows.response)
        return jnp.sum(self.rows.weights * by_row)


class WeightLaw(NamedTuple):
    """The law of one weight array given the scales: N(0, scale²), perhaps mixed with a zero."""

    shape: Shape
    scale: Array | None  # None under a flat prior
    inclusion: Array | None = None  # with a row per group
    groups: Groups = Groups()

    @property
    def precision(self) -> Array:
        return jnp.broadcast_to(0.0 if self.scale is None else self.scale**-2, self.shape)

    def sample(self, name: str) -> Array:
        if self.scale is None:
            return numpyro.sample(name, dist.ImproperUniform(dist.constraints.real, self.shape, ()))
        slab = numpyro.sample(name, dist.Normal(0.0, jnp.broadcast_to(self.scale, self.shape)))
        return slab * self.sample_included(name)

    def sample_included(self, name: str) -> Array:
        if self.inclusion is None:
            return jnp.array(1.0)
        included = numpyro.sample(f"{name}.included", dist.Bernoulli(self.inclusion))
        return self.groups.expand(included)


class Scales(NamedTuple):
    """Everything above the weights in the hierarchy."""

    laws: dict[str, WeightLaw]
    local: Tree  # α
    shared: Tree  # the prior's learned global variables
    parameters: Tree  # the likelihood's learned parameters


class Draw(NamedTuple):
    """One draw from the posterior, or many on leading axes (chain, draw)."""

    weights: Tree  # as assembled by the model
    local_scales: Tree
    shared: Tree
    parameters: Tree


type WeightSampler = Callable[[WeightLaw, str], Array]


def count_scales(prior: Prior, shapes: dict[str, Shape]) -> int:
    return sum(prod(prior.scale_shape(shape)) for shape in shapes.values())


def sample_shared(target: Target) -> tuple[Tree, Shared]:
    """The likelihood's parameters, and what the prior's local scales have in common."""
    prior = target.prior
    shapes = target.model.unit_shapes(target.layout)
    parameters = target.likelihood.parameters()
    if prior.flat or not shapes:
        return parameters, {}
    noise = target.likelihood.noise_sd(parameters)
    return parameters, prior.shared(Context(noise, target.sample_size, count_scales(prior, shapes)))


def sample_scales(target: Target) -> Scales:
    prior = target.prior
    shapes = target.shrunk_shapes
    parameters, shared = sample_shared(target)
    laws = {
        name: WeightLaw(shape, target.wide_scales.get(name))
        for name, shape in target.shapes.items()
    }
    if prior.flat or not shapes:
        return Scales(laws, {}, {}, parameters)
    local = dict(prior.local_scales(target.model.unit_shapes(target.layout), shared))
    for name, groups in target.groups.items():
        inclusion = jnp.full(local[name].shape, shared["inclusion"]) if prior.point_mass else None
        local[name] = groups.expand(local[name])
        scale = local[name] * shared.get("scale", 1.0)
        laws[name] = WeightLaw(shapes[name], scale, inclusion, groups)
    learned = {name: value for name, value in shared.items() if isinstance(value, Array)}
    return Scales(laws, local, learned, parameters)


def joint(target: Target, sample_weights: WeightSampler = WeightLaw.sample) -> Draw:
    """The NumPyro model. An engine may pass `sample_weights` to change their coordinates."""
    scales = sample_scales(target)
    weights = {name: sample_weights(law, name) for name, law in scales.laws.items()}
    numpyro.factor("y", target.log_likelihood(target.predictor(weights), scales.parameters))
    local = scales.local | {
        name: scales.local[name] * _any_nonzero(weights[name], scales.local[name].shape)
        for name in target.point_masses
    }
    assembled = target.model.assemble(weights, target.layout)
    return Draw(assembled, local, scales.shared, scales.parameters)


def _any_nonzero(weights: Array, shape: Shape) -> Array:
    return (weights != 0).reshape(*shape, -1).any(-1)
