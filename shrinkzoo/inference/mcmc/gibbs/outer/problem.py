"""What all chains with an outer step read."""

from typing import NamedTuple, Self

import jax
import numpy as np

from shrinkzoo.inference.gaussian.linalg import design
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.gibbs.outer.centring import (
    Centring,
    Gram,
    GramCentring,
    RowCentring,
    Sums,
)
from shrinkzoo.inference.mcmc.gibbs.outer.reduction import Reduction, is_long
from shrinkzoo.inference.mcmc.gibbs.outer.step import Inputs
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Target
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import Device, find_device
from shrinkzoo.runtime.memory import blocks


class Problem(NamedTuple):
    inputs: Inputs
    rows: Rows  # on the host
    levels: list[int]  # of each group-level term
    design: np.ndarray  # a row for each coefficient
    gram: Gram | None  # of a long table
    reduction: Reduction
    has_noise: bool
    guess: Arrays  # at the likelihood's parameters
    device: Device

    @classmethod
    def of(cls, target: Target, search: Search) -> Self:
        """The search is on `plain_target`."""
        layout = target.layout
        guess = search.best.expansion.parameters
        problem = cls(
            inputs=Inputs.of(target),
            rows=jax.device_get(target.rows) if layout.is_hierarchical else search.glm.rows,
            levels=[term.num_levels for term in layout.group_terms],
            design=design(target.population) if layout.smooths else search.glm.design.T,
            gram=None,
            reduction=Reduction(target),
            has_noise=target.likelihood.family(guess).name in ("normal", "student-t"),
            guess=guess,
            device=find_device(),
        )
        return problem._replace(gram=problem._gram()) if is_long(target) else problem

    def centring(self, curvature: np.ndarray) -> Centring:
        """For a chain in which the rows have this curvature."""
        if self.gram:
            return GramCentring(self.design, self.gram, self.precision(curvature))
        return RowCentring(self.design, self._sums(curvature), 1.0)

    def precision(self, curvature: np.ndarray) -> float:
        """The mean curvature of a row of weight one."""
        return curvature.sum() / self.rows.weights.sum()

    def _sums(self, weights: np.ndarray) -> list[Sums]:
        pairs = zip(self.rows.inputs.memberships, self.levels, strict=True)
        return [Sums.of(membership, count, self.design, weights) for membership, count in pairs]

    def _gram(self) -> Gram:
        weights = self.rows.weights
        response = self.rows.response["y"]
        parts = blocks(self.design.shape[1], len(self.design))
        products = sum(self.design[:, x] * weights[x] @ self.design[:, x].T for x in parts)
        pulls = self.design @ (weights * response)
        return Gram(self._sums(weights), np.asarray(products), pulls, response, weights)
