"""The one definition of the joint density: scales, then weights, then the outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.sharding import Mesh

from shrinkzoo.models.arrays import Shape, Tree
from shrinkzoo.models.base import Model
from shrinkzoo.models.changes import Change
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.group_effects import group_predictor
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.priors.base import Context, Prior, Shared
from shrinkzoo.models.rows import Rows, Stream
from shrinkzoo.models.weight_law import WeightLaw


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
    wide_scales: dict[str, Any]  # the prior sd of each array that is not shrunk, or of its sds
    change: Change | None = None  # to the assembled weights, before they are applied
    stream: Stream | None = field(default=None, metadata={"static": True})  # `rows` is its sample
    mesh: Mesh | None = field(default=None, metadata={"static": True})  # shares out a batch

    @property
    def shrunk_shapes(self) -> dict[str, Shape]:
        return self.model.shrunk_shapes(self.layout)

    @property
    def shapes(self) -> dict[str, Shape]:
        return self.shrunk_shapes | self.model.wide_shapes(self.layout) | self.group_shapes

    @property
    def group_shapes(self) -> dict[str, Shape]:
        outputs = self.layout.free_outputs
        return {x.name: (x.num_levels, x.width, outputs) for x in self.layout.group_terms}

    @property
    def population(self) -> "Target":
        """Without its group-level terms, and with a smooth's columns as any others."""
        if not self.layout.is_hierarchical:
            return self
        layout = replace(self.layout, smooths=(), group_terms=())
        rows = replace(self.rows, inputs=DenseDesign(self.rows.inputs.to_dense()))
        return replace(self, layout=layout, rows=rows)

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

    def densified(self) -> "Target":
        return replace(self, rows=replace(self.rows, inputs=self.rows.inputs.densified()))

    def counted(self) -> "Target":
        """Without the rows that have no weight."""
        return replace(self, rows=self.rows.counted())

    def reweighted(self, weights: Any) -> "Target":
        return replace(self, rows=self.rows.reweighted(weights))

    def predictor(self, weights: Tree) -> Array:
        return self.apply(self.assemble(weights))

    def assemble(self, weights: Tree) -> Tree:
        effects = {name: weights[name] @ self.layout.contrasts for name in self.group_shapes}
        return self.model.assemble(weights, self.layout) | effects

    def apply(self, assembled: Tree) -> Array:
        weights = self.change(assembled) if self.change else assembled
        predictor = self.model.apply(weights, self.rows.inputs)
        return self.rows.with_offset(sum(self.group_predictors(weights), predictor))

    def group_predictors(self, assembled: Tree) -> list[Array]:
        pairs = zip(self.group_shapes, self.rows.inputs.memberships, strict=True)
        return [group_predictor(assembled[name], membership) for name, membership in pairs]

    def log_likelihood(self, predictor: Array, parameters: Tree) -> Array:
        by_row = self.likelihood.log_prob(predictor, parameters, self.rows.response)
        return jnp.sum(self.rows.weights * by_row)

    def information(self, predictor: Array, parameters: Tree) -> Array:
        """The curvature of that in each row's predictor."""
        by_row = self.likelihood.information(predictor, parameters, self.rows.response)
        return by_row * self.rows.weights[:, None]


class Scales(NamedTuple):
    """Everything above the weights in the hierarchy."""

    laws: dict[str, WeightLaw]
    local: Tree  # α
    shared: Tree  # the prior's learned global variables
    parameters: Tree  # the likelihood's learned parameters
    roots: Tree  # of each group-level term's covariance


class Draw(NamedTuple):
    """One draw from the posterior, or many on leading axes (chain, draw)."""

    weights: Tree  # as assembled by the model
    local_scales: Tree
    shared: Tree
    parameters: Tree
    roots: Tree = {}  # noqa: RUF012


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
    roots = {x.name: x.sample_root(target.wide_scales[x.name]) for x in target.layout.group_terms}
    for term in target.layout.group_terms:
        shape = target.shapes[term.name]
        laws[term.name] = WeightLaw.of_levels(shape, roots[term.name], term.correlated)
    roughness = _sample_roughness(target.layout)
    if "unshrunk" in roughness:
        scale = target.wide_scales["unshrunk"] * roughness["unshrunk"]
        laws["unshrunk"] = laws["unshrunk"]._replace(scale=scale)
    if prior.flat or not shapes:
        return Scales(laws, {}, {}, parameters, roots)
    local = dict(prior.local_scales(target.model.unit_shapes(target.layout), shared))
    for name, groups in target.groups.items():
        inclusion = jnp.full(local[name].shape, shared["inclusion"]) if prior.point_mass else None
        local[name] = groups.expand(local[name]) * roughness.get(name, 1.0)
        scale = local[name] * shared.get("scale", 1.0)
        laws[name] = WeightLaw(shapes[name], scale, inclusion, groups)
    learned = {name: value for name, value in shared.items() if isinstance(value, Array)}
    return Scales(laws, local, learned, parameters, roots)


def _sample_roughness(layout: Layout) -> Tree:
    """By block, a factor on each input's prior sd: HalfNormal(1) for each smooth, and else 1.

    The sd of a smooth's coefficients then has the law of the size of one coefficient. So it is
    learned under any prior, even one whose scale is fixed (Scheipl, Fahrmeir & Kneib 2012).
    """
    if not layout.smooths:
        return {}
    law = dist.HalfNormal().expand([len(layout.smooths)]).to_event()
    factors = jnp.append(numpyro.sample("roughness", law), 1.0)
    owners = np.full(layout.num_inputs, -1)
    for number, basis in enumerate(layout.smooths):
        owners[list(basis)] = number
    blocks = {"weight": list(layout.shrunk), "unshrunk": list(layout.unshrunk)}
    return {name: factors[owners[places], None] for name, places in blocks.items() if len(places)}


def joint(target: Target, sample_weights: WeightSampler = WeightLaw.sample) -> Draw:
    """The NumPyro model. An engine may pass `sample_weights` to change their coordinates."""
    scales = sample_scales(target)
    weights = {name: sample_weights(law, name) for name, law in scales.laws.items()}
    numpyro.factor("y", target.log_likelihood(target.predictor(weights), scales.parameters))
    local = scales.local | {
        name: scales.local[name] * _any_nonzero(weights[name], scales.local[name].shape)
        for name in target.point_masses
    }
    return Draw(target.assemble(weights), local, scales.shared, scales.parameters, scales.roots)


def _any_nonzero(weights: Array, shape: Shape) -> Array:
    return (weights != 0).reshape(*shape, -1).any(-1)
