"""Estimates of the negative log likelihood's curvature in the weights."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Target
from shrinkzoo.models.rows import Response
from shrinkzoo.runtime.devices import map_networks


class Pass(NamedTuple):
    """A forward pass through the model, from which any number of backward ones can start."""

    target: Target
    predictor: Array
    pull_back: Callable[[Array], tuple[Tree]]

    @classmethod
    def through(cls, target: Target, weights: Tree) -> "Pass":
        return cls(target, *jax.vjp(target.predictor, weights))

    def gauss_newton(self, parameters: Tree, key: Array) -> Tree:
        """An unbiased estimate of the Gauss-Newton diagonal: the squared gradient for simulated y.

        Unlike the squared gradient for the real y, this is not inflated by a poor fit or by
        correlated columns, and its relative noise is about √2 at any batch size.
        """
        target = self.target
        if target.likelihood.censored:
            roots = jnp.sqrt(target.information(self.predictor, parameters))
            (gradient,) = self.pull_back(roots * jax.random.rademacher(key, roots.shape))
            return jax.tree.map(jnp.square, gradient)
        simulated = target.likelihood.simulate(
            key, self.predictor, parameters, target.rows.response
        )
        return self._squared_gradient(parameters, simulated, 1.0)

    def per_example(self, parameters: Tree, key: Array) -> Tree:
        """An unbiased estimate of the sum of each row's squared gradient (thesis Eq. 2.34).

        Random signs cancel the products of different rows, so one backward pass serves them all.
        """
        signs = jax.random.rademacher(key, (len(self.target.rows),))
        return self._squared_gradient(parameters, self.target.rows.response, signs)

    def _squared_gradient(self, parameters: Tree, response: Response, signs: Array | float) -> Tree:
        roots = signs * jnp.sqrt(self.target.rows.weights)
        target = replace(
            self.target, rows=replace(self.target.rows, response=response, weights=roots)
        )
        (gradient,) = self.pull_back(jax.grad(target.log_likelihood)(self.predictor, parameters))
        return jax.tree.map(jnp.square, gradient)


def mean_curvature(target: Target, weights: Tree, parameters: Tree, keys: Array) -> Tree:
    """The Gauss-Newton diagonal, averaged over an estimate per key."""
    forward = Pass.through(target, weights)
    samples = map_networks(lambda key: forward.gauss_newton(parameters, key), keys)
    return jax.tree.map(lambda sample: sample.mean(0), samples)


def curvature_matrix(target: Target, weights: Tree, parameters: Tree) -> Array:
    """The Gauss-Newton matrix, which for a linear model is the Hessian (thesis Eq. 2.30)."""
    flat, unravel = ravel_pytree(weights)
    predictor, push = jax.linearize(lambda flat: target.predictor(unravel(flat)), flat)
    bend = jax.linearize(lambda x: jax.grad(target.log_likelihood)(x, parameters), predictor)[1]
    jacobian = jax.vmap(push)(jnp.eye(len(flat)))
    return -jnp.einsum("iro,jro->ij", jacobian, jax.vmap(bend)(jacobian))
