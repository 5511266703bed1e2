"""Priors as penalties on the weights, for the posterior mode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from shrinkzoo.models.groups import Groups


class Penalty(NamedTuple):
    """−log p(θ | τ) with α integrated out: smooth(θ/τ) + kink · Σ|θ/τ|, up to a constant."""

    scale: float | None  # τ; None if it is to be learned
    smooth: Callable[[Array, Groups], Array] | None = None  # of one weight array
    kink: float = 0.0


def gaussian_penalty(weights: Array, groups: Groups) -> Array:
    return jnp.sum(weights**2) / 2


@dataclass(frozen=True)
class StudentPenalty:
    """That of a Student-t, which is multivariate over the weights that share a scale."""

    df: float
    per: str

    def __call__(self, weights: Array, groups: Groups) -> Array:
        count, squares = groups.pool(weights**2, self.per)
        return jnp.sum((self.df + count) / 2 * jnp.log1p(squares / self.df))
