"""Chains of the Numba kernel with an outer step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import Array

from shrinkzoo.inference.glm.fitting import Glm, Scoring
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import Tables
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.runner import NumbaRunner
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Record, State
from shrinkzoo.inference.mcmc.gibbs.outer.chains import OuterRecord, OuterWalker
from shrinkzoo.inference.mcmc.gibbs.outer.packing import Packing
from shrinkzoo.inference.mcmc.gibbs.outer.problem import Problem
from shrinkzoo.inference.mcmc.gibbs.outer.reduction import kernel_target
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.runtime.parallel import count_cores, one_blas_thread


class OuterRunner(NumbaRunner):
    """The kernel's moves are tuned on the regression that the first chain hands over."""

    record_type = OuterRecord
    _walkers: Sequence[OuterWalker]

    @one_blas_thread()
    def __init__(
        self, target: Target, tables: Tables, search: Search, key: Array, chains: int, warmup: int
    ) -> None:
        """The tables are those of `kernel_target`, and the search is on `plain_target`."""
        self._glm = search.glm
        self._names = list(target.group_shapes)
        self._problem = Problem.of(target, search)
        super().__init__(kernel_target(target), tables, search, key, chains, warmup)
        self._most = max(1, self._most * target.population.num_weights // target.num_weights)

    def _num_threads(self) -> int:
        """Much of a step holds the GIL, so a thread without a core only delays the others."""
        return min(len(self._walkers), count_cores())

    def _walker(self, start: State, seed: np.random.SeedSequence) -> OuterWalker:
        return OuterWalker(start, seed, self._problem)

    def _kernel_problem(self, glm: Glm, curvature: np.ndarray) -> tuple[Glm, np.ndarray, int]:
        first = self._walkers[0]
        return self._kernel_glm(), first.curvature, first.handover.num_prior_rows

    def _kernel_glm(self) -> Glm:
        design = self._walkers[0].handover.columns.T
        return Scoring(self._glm.likelihood, self._glm.rows, design, self._glm.num_shrunk, 1)

    def _retune(self, steps: int) -> None:
        self._tuner.glm = self._kernel_glm()
        super()._retune(steps)
        for walker in self._walkers:
            walker.retune()

    def _draws(self, record: Any) -> Draw:
        others = Packing.of(self._walkers[0].others).unpack(record.others)
        draws = self._problem.reduction.expanded(
            super()._draws(Record(*record[:-1])), others.shapes
        )
        effects = {name: x[..., None] for name, x in zip(self._names, others.effects, strict=True)}
        return draws._replace(
            weights=draws.weights | effects,
            parameters=draws.parameters | others.parameters,
            roots=dict(zip(self._names, others.roots, strict=True)),
        )
