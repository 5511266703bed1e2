"""Chains of the Numba kernel with an outer step."""

from typing import Any

import jax
import numpy as np
from jax import Array

from shrinkzoo.inference.gaussian.linalg import design
from shrinkzoo.inference.glm.fitting import Glm, Scoring
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.chains import Walker
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import Tables
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.runner import NumbaRunner
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Record, State
from shrinkzoo.inference.mcmc.gibbs.outer.centring import Gram
from shrinkzoo.inference.mcmc.gibbs.outer.chains import OuterRecord, OuterWalker, Problem
from shrinkzoo.inference.mcmc.gibbs.outer.reduction import Reduction, is_long, kernel_target
from shrinkzoo.inference.mcmc.gibbs.outer.step import Inputs
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.runtime.devices import find_device
from shrinkzoo.runtime.memory import blocks
from shrinkzoo.runtime.parallel import one_blas_thread


class OuterRunner(NumbaRunner):
    record_type = OuterRecord

    @one_blas_thread()
    def __init__(
        self, target: Target, tables: Tables, search: Search, key: Array, chains: int, warmup: int
    ) -> None:
        """The tables are those of `kernel_target`, and the search is on `plain_target`."""
        self._glm = search.glm
        self._names = list(target.group_shapes)
        rows = self._glm.rows if not target.layout.is_hierarchical else jax.device_get(target.rows)
        matrix = design(target.population) if target.layout.smooths else self._glm.design.T
        guess = search.best.expansion.parameters
        self._problem = Problem(
            inputs=Inputs.of(target),
            rows=rows,
            levels=[term.num_levels for term in target.layout.group_terms],
            design=matrix,
            gram=None,
            reduction=Reduction(target),
            has_noise=target.likelihood.family(guess).name in ("normal", "student-t"),
            guess=guess,
            device=find_device(),
        )
        if is_long(target):
            self._problem = self._problem._replace(gram=_gram(self._problem))
        super().__init__(kernel_target(target), tables, search, key, chains, warmup)
        self._most = max(1, self._most * target.population.num_weights // target.num_weights)

    def _walker(self, start: State, seed: np.random.SeedSequence) -> Walker:
        return OuterWalker(start, seed, self._problem)

    def _kernel_problem(self, glm: Glm, curvature: np.ndarray) -> tuple[Glm, np.ndarray, int]:
        first: Any = self._walkers[0]
        own = Scoring(glm.likelihood, glm.rows, first.columns.T, glm.num_shrunk, 1)
        return own, first.curvature, first.num_prior_rows

    def _retune(self, steps: int) -> None:
        self._tuner.glm = self._kernel_problem(self._glm, np.zeros(0))[0]
        super()._retune(steps)
        walkers: Any = self._walkers
        for walker in walkers:
            walker.retune()

    def _draws(self, record: Any) -> Draw:
        first: Any = self._walkers[0]
        leaves, structure = jax.tree.flatten(first.template)
        parts = np.split(record.others, np.cumsum([leaf.size for leaf in leaves])[:-1], axis=2)
        shaped = [
            x.reshape(*x.shape[:2], *leaf.shape) for x, leaf in zip(parts, leaves, strict=True)
        ]
        others = jax.tree.unflatten(structure, shaped)
        draws = self._problem.reduction.expanded(
            super()._draws(Record(*record[:-1])), others.shapes
        )
        effects = {name: x[..., None] for name, x in zip(self._names, others.effects, strict=True)}
        return draws._replace(
            weights=draws.weights | effects,
            parameters=draws.parameters | others.parameters,
            roots=dict(zip(self._names, others.roots, strict=True)),
        )


def _gram(problem: Problem) -> Gram:
    weights = problem.rows.weights
    response = problem.rows.response["y"]
    matrix = problem.design
    parts = blocks(matrix.shape[1], len(matrix))
    products = sum(matrix[:, part] * weights[part] @ matrix[:, part].T for part in parts)
    return Gram(
        problem.sums(weights),
        np.asarray(products),
        matrix @ (weights * response),
        response,
        weights,
    )
