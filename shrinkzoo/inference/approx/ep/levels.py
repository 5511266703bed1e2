"""The factors of one group-level term: its levels' effects share a covariance that is learned."""

from copy import copy
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from scipy.special import logsumexp, softmax

from shrinkzoo.inference.approx.ep.cloud import NODES, Cloud, moves, resample
from shrinkzoo.inference.approx.ep.gaussian import Cavities, Normals
from shrinkzoo.inference.engine.sites import at_reals, supports
from shrinkzoo.models.design import Membership
from shrinkzoo.models.group_effects import GroupEffects
from shrinkzoo.runtime.compiling import QUICK_COMPILE
from shrinkzoo.runtime.memory import blocks


class Levels:
    """Its effects are in the `places` from `start` on, level after level."""

    def __init__(self, term: GroupEffects, size: float, start: int) -> None:
        self.term = term
        self.places = start + np.arange(term.num_levels * term.width)
        self._size = size
        self._cloud = Cloud(np.zeros(jax.eval_shape(lambda: _origin(term)[0]).size))

    def fork(self) -> "Levels":
        other = copy(self)
        other._cloud = copy(self._cloud)
        return other

    def columns(self, membership: Membership) -> np.ndarray:
        """As (effects, rows)."""
        rows = np.arange(len(membership.groups))
        columns = np.zeros((self.term.num_levels, self.term.width, len(rows)))
        columns[membership.groups, :, rows] = membership.columns
        return columns.reshape(-1, len(rows))

    def tilt(self, cavities: Cavities, reals: np.ndarray) -> Normals:
        for is_last in moves():
            nodes, log_widths = self._cloud.nodes()
            roots, log_prior = self._roots(nodes)
            evidence, given = self._given(roots, cavities)
            log_weights = log_widths + log_prior + evidence
            if is_last or not self._cloud.move(log_weights):
                break
        weights = softmax(log_weights)
        mean = weights @ given.mean
        return Normals(mean, weights @ (given.variance + (given.mean - mean) ** 2))

    def draw(
        self, cavities: Cavities, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Roots of the covariance, and the log of their prior over the density they come from."""
        nodes, log_widths = self._cloud.nodes(count)
        roots, log_prior = self._roots(nodes)
        parts = blocks(count, 1, NODES)
        evidence = np.concatenate([self._given(roots[part], cavities)[0] for part in parts])
        log_weights = log_widths + log_prior + evidence
        chosen = resample(log_weights, count, rng)
        return roots[chosen], logsumexp(log_weights) - evidence[chosen]

    def _roots(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [_root(self.term, self._size, nodes[x]) for x in blocks(len(nodes), 1, NODES)]
        roots, log_prior = map(np.concatenate, zip(*parts, strict=True))
        return np.nan_to_num(roots), np.where(np.isfinite(log_prior), log_prior, -np.inf)

    def _given(self, roots: np.ndarray, cavities: Cavities) -> tuple[np.ndarray, Normals]:
        """For each root, the log evidence and the effects' moments."""
        shape = self.term.num_levels, self.term.width
        precision, pull = (x.reshape(shape) for x in cavities)
        whitened = np.einsum("kea,le,keb->klab", roots, precision, roots) + np.eye(shape[1])
        roots = roots[:, None]
        if shape[1] == 1:
            covariance = roots**2 / whitened
            log_determinant = np.log(whitened[..., 0, 0])
        else:
            covariance = roots @ np.linalg.pinv(whitened, rtol=0, hermitian=True) @ roots.mT
            log_determinant = np.linalg.slogdet(whitened)[1]
        mean = np.einsum("klab,lb->kla", covariance, pull)
        evidence = np.sum(np.vecdot(mean, pull) - log_determinant, axis=1) / 2
        variance = np.diagonal(covariance, axis1=2, axis2=3)
        return evidence, Normals(*(x.reshape(len(roots), -1) for x in (mean, variance)))


def _origin(term: GroupEffects) -> tuple[Array, Any]:
    values, transforms = supports(lambda: term.sample_root(1.0), {})
    shapes = {name: transforms[name].inverse_shape(x.shape) for name, x in values.items()}
    return ravel_pytree({name: jnp.zeros(shape) for name, shape in shapes.items()})


@partial(jax.jit, static_argnums=0, compiler_options=QUICK_COMPILE)
def _root(term: GroupEffects, size: float, nodes: Array) -> tuple[Array, Array]:
    unravel = _origin(term)[1]

    def at(node: Array) -> tuple[Array, Array]:
        root, densities = at_reals(lambda: term.sample_root(size), unravel(node))
        return root, sum((x.sum() for x in densities.values()), jnp.zeros(()))

    return jax.vmap(at)(nodes)
