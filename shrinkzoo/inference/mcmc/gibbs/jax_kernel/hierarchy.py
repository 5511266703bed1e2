"""A target's NumPyro hierarchy, as a sampler needs it: sites on the real line, local and global."""

from math import prod
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.inference.engine.sites import at_reals, starting_sites
from shrinkzoo.inference.gaussian.linalg import stack
from shrinkzoo.inference.mcmc.modes.places import Place
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Scales, Target, sample_scales, sample_shared
from shrinkzoo.models.priors.base import Prior

_PREFIX = "weight."


class Position(NamedTuple):
    shared: Array  # the global sites and the likelihood's, in one vector
    local: (
        Array  # (shrunk columns or groups, scales of each, sites); a point mass is a site of 0 or 1
    )


class Level(NamedTuple):
    """The hierarchy at a position."""

    variances: Array  # of the weights, as (rows of the design, outputs)
    log_prior: Array  # of the position
    parameters: Tree

    @property
    def noise(self) -> Array:
        return self.parameters.get("noise", jnp.ones(()))


class Hierarchy:
    def __init__(self, target: Target) -> None:
        self.target = target
        values, self._transforms = starting_sites(target, {})
        self.local_names = [name for name in values if name.startswith(_PREFIX)]
        self._shared_shapes = {x: v.shape for x, v in values.items() if x not in self.local_names}
        names = [name for name, shape in self._shared_shapes.items() for _ in range(prod(shape))]
        # Latent variables are drawn given the likelihood's parameters, which only the noise scales.
        held = set(target.likelihood.parameter_names) - {"noise"}
        self.collapsible = [place for place, name in enumerate(names) if name not in held]
        self.point_mass = bool(target.point_masses)
        self.shape = target.scale_shapes.get("weight", (0, 1))
        self.groups = target.layout.groups
        self.num_shrunk = len(target.layout.shrunk)
        self.num_sites = len(self.local_names) + self.point_mass
        self.can_swap = self.num_sites > 0 and self.num_shrunk > 1 and not self.groups

    def shared_reals(self, known: Tree) -> Array:
        """The global sites at these values, and the others at the origin."""
        parts = [
            self._transforms[name].inv(known[name]) if name in known else jnp.zeros(shape)
            for name, shape in self._shared_shapes.items()
        ]
        return jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, parts)])

    def place(self, position: Position, weights: Array) -> Place:
        sites = self._named(position.shared) | self._named_local(position.local)
        return Place(sites, position.local[..., -1] if self.point_mass else jnp.ones(()), weights)

    def position(self, place: Place) -> Position:
        shared = [place.sites[name].ravel() for name in self._shared_shapes]
        local = [place.sites[name] for name in self.local_names]
        local += [place.included] * self.point_mass
        return Position(
            jnp.concatenate([jnp.zeros(0), *shared]),
            jnp.stack(local, axis=-1) if local else jnp.zeros((*self.shape, 0)),
        )

    def scales(self, position: Position) -> tuple[Scales, Array]:
        """The target's own `sample_scales`, and the log density of the position."""
        reals = self._named(position.shared) | self._named_local(position.local)
        scales, densities = at_reals(lambda: sample_scales(self.target), reals)
        total = sum((x.sum() for x in densities.values()), jnp.zeros(()))
        if not self.point_mass:
            return scales, total
        included = position.local[..., -1]
        law = scales.laws["weight"]
        assert law.scale is not None
        assert law.inclusion is not None
        laws = scales.laws | {"weight": law._replace(scale=law.scale * included)}
        scales = scales._replace(local={"weight": scales.local["weight"] * included}, laws=laws)
        return scales, total + _log_bernoulli(included, law.inclusion).sum()

    def level(self, position: Position) -> Level:
        scales, log_prior = self.scales(position)
        sds = stack(self.target, {name: law.scale for name, law in scales.laws.items()})  # type: ignore[misc]
        return Level(sds**2, log_prior, scales.parameters)

    def untied(self, shared_reals: Array, local: Array) -> tuple[Array, Array]:
        """The variance and the log prior density of each entry of `local`, on its own."""
        prior = self.target.prior
        shape = local.shape[:-1]
        shared = at_reals(lambda: sample_shared(self.target), self._named(shared_reals))[0][1]
        flat = {name: x.reshape(-1, 1) for name, x in self._named_local(local).items()}
        column = {"weight": (prod(shape), 1)}
        scales, densities = at_reals(lambda: Prior.local_scales(prior, column, shared), flat)
        variances = (scales["weight"].reshape(shape) * shared.get("scale", 1.0)) ** 2
        density = sum((x.reshape(shape) for x in densities.values()), jnp.zeros(shape))
        if self.point_mass:
            included = local[..., -1]
            return variances * included, density + _log_bernoulli(included, shared["inclusion"])
        return variances, density

    def is_exchangeable(self) -> bool:
        """Whether shuffling the local sites of the columns only shuffles their variances."""
        rng = np.random.default_rng(0)
        local = rng.random((*self.shape, self.num_sites))
        shared = self.shared_reals({})
        if self.point_mass:
            local[..., -1] = 1
        order = np.roll(np.arange(len(local)), 1), rng.permutation(len(local))
        one, *others = (
            self.level(Position(shared, jnp.asarray(local[x]))) for x in (slice(None), *order)
        )
        return all(
            np.allclose(one.variances[x], other.variances[: len(x)], rtol=1e-4, atol=0)
            and np.isclose(one.log_prior, other.log_prior, rtol=1e-4)
            for x, other in zip(order, others, strict=True)
        )

    def _named(self, shared: Array) -> Tree:
        named = {}
        start = 0
        for name, shape in self._shared_shapes.items():
            size = prod(shape)
            named[name] = shared[start : start + size].reshape(shape)
            start = start + size
        return named

    def _named_local(self, local: Array) -> Tree:
        return {name: local[..., index] for index, name in enumerate(self.local_names)}


def _log_bernoulli(included: Array, probability: Array) -> Array:
    return jnp.where(included > 0, jnp.log(probability), jnp.log1p(-probability))
