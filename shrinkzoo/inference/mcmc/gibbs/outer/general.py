"""The outer step for any model: it hands the kernel's state to the JAX function, and back."""

import jax
import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import PARAMETER, SLAB, State
from shrinkzoo.inference.mcmc.gibbs.outer import step
from shrinkzoo.inference.mcmc.gibbs.outer.base import Others, OuterStep
from shrinkzoo.inference.mcmc.gibbs.outer.centring import Point
from shrinkzoo.inference.mcmc.gibbs.outer.handover import product
from shrinkzoo.inference.mcmc.gibbs.outer.packing import PackedStep, copy_into
from shrinkzoo.inference.mcmc.gibbs.outer.problem import Problem
from shrinkzoo.models.likelihoods.law import FamilyRows


class GeneralStep(OuterStep):
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem = problem
        first = step.first_state(problem.inputs, rng.random(), problem.guess)
        self._step = PackedStep(step.step, problem.inputs, first, step.Inner.blank(first))
        self._inner = self._step.given
        self._state = self._step.state
        self._outcome = self._step.outcome
        self.memory = jax.tree.leaves(self._state)
        self.others = Others(
            self._state.effects, self._outcome.roots, self._state.shapes, self._outcome.parameters
        )

    def retune(self, kernel: State) -> np.ndarray:
        self._write_inner(kernel)
        tuned = step.tuned(self._problem.inputs, self._state, self._inner)
        state, curvature = jax.device_get(tuned)
        copy_into(self._state, state)
        return curvature

    def take(
        self, kernel: State, rate: float, rng: np.random.Generator
    ) -> tuple[FamilyRows, Point]:
        reduction, state, outcome = self._problem.reduction, self._state, self._outcome
        active = self._write_inner(kernel)
        self._inner.rate[()] = rate
        self._inner.seed[()] = rng.random()
        self._step()

        values = kernel.entries["value"][0]
        values[reduction.smooths] = outcome.sizes
        values[active] *= outcome.growth
        values[-1] += outcome.shift
        coefficients = reduction.coefficients(values, state.shapes)
        return outcome.rows, Point(
            coefficients, state.effects, outcome.roots, outcome.of_groups, outcome.predictor
        )

    def _write_inner(self, kernel: State) -> np.ndarray:
        """Also gives the places of the coefficients that grow with the held parameters."""
        inner, reduction = self._inner, self._problem.reduction
        globals, entries = kernel.chain["globals"], kernel.entries[0]
        values, variances = entries["value"], entries["variance"].copy()
        shrunk = variances[: reduction.num_shrunk]
        shrunk /= 1 + shrunk * np.exp(-2 * globals[SLAB])

        inner.predictor[:] = self._plain_predictor(values)
        inner.sizes[:] = values[reduction.smooths]
        inner.size_variances[:] = variances[reduction.smooths]
        inner.parameter[()] = globals[PARAMETER]
        inner.intercept[()] = values[-1]
        inner.intercept_variance[()] = variances[-1]
        if not len(self._state.held):
            return np.zeros(0, int)

        is_active = entries["variance"] > entries["cut"]
        is_active[reduction.smooths] = False
        active = np.flatnonzero(is_active)
        inner.active[:] = self._plain_predictor(values * is_active)
        inner.num_active[()] = len(active)
        inner.active_squares[()] = np.sum(values[active] ** 2 / variances[active])
        return active

    def _plain_predictor(self, values: np.ndarray) -> np.ndarray:
        return product(self._problem.reduction.coefficients(values, None), self._problem.design)
