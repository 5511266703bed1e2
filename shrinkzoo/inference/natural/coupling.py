"""A full covariance: the precision is diag(weight_precision) + coupling, over all weights."""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_solve, solve_triangular

from shrinkzoo.models.arrays import Tree


class Coupled:
    def __init__(self, params: dict[str, Any]) -> None:
        self._loc, self._unravel = ravel_pytree(params["weight_loc"])
        self._precision = params["coupling"] + jnp.diag(ravel_pytree(params["weight_precision"])[0])
        self._root = jnp.linalg.cholesky(self._precision)

    @property
    def sds(self) -> Tree:
        return self._unravel(jnp.sqrt(self._variances))

    @property
    def lost_entropy(self) -> Array:
        """The entropy of independent weights with these sds, less that of the joint law."""
        return jnp.sum(jnp.log(self._variances) / 2 + jnp.log(self._root.diagonal()))

    @property
    def _variances(self) -> Array:
        return cho_solve((self._root, True), jnp.eye(len(self._loc))).diagonal()

    def solve(self, gradient: Tree) -> Tree:
        return self._unravel(cho_solve((self._root, True), ravel_pytree(gradient)[0]))

    def colour(self, noise: Tree) -> Tree:
        """Give standard normal noise this covariance."""
        return self._unravel(solve_triangular(self._root.T, ravel_pytree(noise)[0]))

    def sample(self) -> None:
        """Declare the weights in a guide."""
        law = dist.MultivariateNormal(self._loc, precision_matrix=self._precision)
        weights = numpyro.sample("all weights", law, infer={"is_auxiliary": True})
        for name, value in self._unravel(weights).items():
            numpyro.sample(name, dist.Delta(value))
