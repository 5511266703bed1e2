"""What group-level effects add to a prediction. A new group's effect is integrated over."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from shrinkzoo.analysis.group_effects import covariance_roots
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.analysis.units import pooled
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.design import Membership
from shrinkzoo.models.group_effects import group_predictor


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GroupDraws:
    """One term's, in the user's units. Every array leads with the axis of draws."""

    known: Any  # (draws, levels, effects, outputs)
    new: Any  # likewise. The last of these levels stands for all further ones
    roots: Any  # of a level's covariance

    @classmethod
    def of(cls, draws: Arrays, setup: Setup, name: str) -> Self:
        """With one new level, whose draws are stratified so that its Monte Carlo error is small."""
        known = pooled(draws, name)
        known = known if known.ndim == 4 else known[..., None]
        count, _, width, outputs = known.shape
        roots = covariance_roots(draws, name).reshape(count, width, width)
        scores = ndtri((np.arange(count) + 0.5) / count).reshape(-1, 1, 1, 1)
        rng = np.random.default_rng(list(setup.group_terms).index(name))
        standard = rng.permuted(np.tile(scores, (1, 1, width, outputs)), axis=0)
        return cls(known, _coloured(roots, standard), roots)

    def with_new_levels(self, membership: Membership, rng: np.random.Generator) -> Self:
        """With independent effects for each new level of these rows."""
        draws, levels, *rest = self.known.shape
        count = max(1, int(membership.groups.max()) + 1 - levels)
        return replace(self, new=_coloured(self.roots, rng.standard_normal((draws, count, *rest))))

    def predictor(self, membership: Membership, scaling: Array) -> Array:
        """As (draws, rows, outputs). `scaling` takes the rows' columns to the user's units."""
        groups = membership.groups
        columns = membership.columns @ scaling
        place = (groups - self.known.shape[1]).clip(0, self.new.shape[1] - 1)
        is_new = (groups >= self.known.shape[1])[:, None]
        of_new = group_predictor(self.new, Membership(place, jnp.where(is_new, columns, 0.0)))
        return group_predictor(self.known, Membership(groups, columns)) + of_new


def _coloured(roots: np.ndarray, standard: np.ndarray) -> np.ndarray:
    return np.einsum("dab,dlbo->dlao", roots, standard)
