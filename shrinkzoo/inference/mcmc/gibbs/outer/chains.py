"""A chain that takes an outer step, and then one of the Numba kernel."""

from typing import Any, NamedTuple

import jax
import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.chains import Common, Walker
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import PARAMETER, SCALE, SLAB, State
from shrinkzoo.inference.mcmc.gibbs.outer import step
from shrinkzoo.inference.mcmc.gibbs.outer.centring import Point, Regression
from shrinkzoo.inference.mcmc.gibbs.outer.handover import Handover, product
from shrinkzoo.inference.mcmc.gibbs.outer.problem import Problem
from shrinkzoo.runtime.devices import computing_on


class OuterRecord(NamedTuple):
    """The kernel's record, and each step's `Others` as one flat row."""

    coefficients: np.ndarray
    local_scales: np.ndarray
    globals: np.ndarray
    spoiled: np.ndarray
    others: np.ndarray


class Others(NamedTuple):
    """The parts of a draw that the kernel does not have."""

    effects: list[Any]
    roots: list[Any]
    shapes: Any
    parameters: dict[str, Any]


class OuterWalker(Walker):
    def __init__(self, start: State, seed: np.random.SeedSequence, problem: Problem) -> None:
        self._problem = problem
        self.state = State(*(part.copy() for part in start))
        with computing_on(problem.device):
            key = seed.generate_state(jax.random.key_data(jax.random.key(0)).size)
            self._outer = step.first_state(problem.inputs, key, problem.guess)
            self.retune()
            outcome, regression = self._step_outside(rate=0.0)
        self._template = self._others(outcome)
        num_prior_rows = self._centring.num_prior_rows
        self.handover = Handover(problem, start, outcome.rows, regression, num_prior_rows)
        super().__init__(self.handover.with_room(self.state), seed)
        self.handover.write(self.state, outcome.rows, regression, self._shapes)

    @property
    def curvature(self) -> np.ndarray:
        """Of each of the kernel's rows."""
        return self.handover.curvature(self._curvature)

    def retune(self) -> None:
        with computing_on(self._problem.device):
            self._outer, curvature = step.tuned(self._problem.inputs, self._outer, self._inner(0.0))
        self._centre(np.asarray(curvature))

    def advance(self, common: Common, steps: int) -> Any:
        common = common._replace(columns=self.handover.columns)
        records = [super().advance(common, 0)]
        others = np.empty((steps, sum(x.size for x in jax.tree.leaves(self._template))))
        with computing_on(self._problem.device):
            for row in others:
                taken = self.state.chain["taken"]
                rate = (1 + taken / 5) ** -0.6 if taken < common.plan["warmup"] else 0.0
                outcome, regression = self._step_outside(rate)
                self.handover.write(self.state, outcome.rows, regression, self._shapes)
                before = self._coefficients()
                records.append(super().advance(common, 1))
                if self._problem.levels:
                    self._move_effects(regression.following @ (before - self._coefficients()))
                np.concatenate(list(map(np.ravel, jax.tree.leaves(self._others(outcome)))), out=row)
        record = OuterRecord._make([*map(np.concatenate, zip(*records, strict=True)), others])
        self._state_smooths_scales(record)
        return record

    def unflatten(self, others: np.ndarray) -> Others:
        """Those of several chains' records, on axes (chain, step)."""
        leaves, structure = jax.tree.flatten(self._template)
        parts = np.split(others, np.cumsum([leaf.size for leaf in leaves])[:-1], axis=2)
        pairs = zip(parts, leaves, strict=True)
        shaped = [part.reshape(*part.shape[:2], *leaf.shape) for part, leaf in pairs]
        return jax.tree.unflatten(structure, shaped)

    def save(self) -> list[np.ndarray]:
        return [*map(np.array, jax.tree.leaves(self._outer)), self._curvature, *super().save()]

    def restore(self, saved: list[np.ndarray]) -> None:
        leaves, structure = jax.tree.flatten(self._outer)
        self._outer = jax.tree.unflatten(structure, saved[: len(leaves)])
        curvature, *own = saved[len(leaves) :]
        self._centre(curvature)
        super().restore(own)

    def _centre(self, curvature: np.ndarray) -> None:
        self._curvature = curvature
        self._centring = self._problem.centring(curvature)

    @property
    def _term(self) -> int:
        """The one that the kernel's step is centred for. They take turns."""
        return self._turn % max(1, len(self._problem.levels))

    @property
    def _shapes(self) -> np.ndarray:
        return np.asarray(self._outer.shapes)

    def _coefficients(self) -> np.ndarray:
        return self._problem.reduction.coefficients(self.state.entries["value"][0], self._shapes)

    def _active(self) -> np.ndarray:
        """The kernel's coefficients that grow with the likelihood's held parameters."""
        entries = self.state.entries[0]
        is_active = (entries["variance"] > entries["cut"]) & bool(len(self._outer.held))
        is_active[self._problem.reduction.smooths] = False
        return is_active

    def _inner(self, rate: float) -> step.Inner:
        reduction = self._problem.reduction
        globals = self.state.chain["globals"]
        values = self.state.entries["value"][0]
        variances = self.state.entries["variance"][0].copy()
        shrunk = variances[: reduction.num_shrunk]
        shrunk /= 1 + shrunk * np.exp(-2 * globals[SLAB])
        is_active = self._active()
        numbers = step.Numbers(
            parameter=globals[PARAMETER],
            rate=rate,
            intercept=values[-1],
            intercept_variance=variances[-1],
            num_active=is_active.sum(),
            active_squares=np.sum(values[is_active] ** 2 / variances[is_active]),
        )

        def predictor(values: np.ndarray) -> np.ndarray:
            return product(reduction.coefficients(values, None), self._problem.design)

        return step.Inner(
            predictor=predictor(values),
            active=predictor(values * is_active) if len(self._outer.held) else None,
            sizes=np.stack([values[reduction.smooths], variances[reduction.smooths]]),
            numbers=np.array(numbers),
        )

    def _step_outside(self, rate: float) -> tuple[step.Outcome, Regression]:
        problem = self._problem
        self._turn = int(self.state.chain["taken"])
        self._outer, outcome = step.step(problem.inputs, self._outer, self._inner(rate))
        outcome = jax.tree.map(np.asarray, outcome)
        growth, shift = outcome.change
        values = self.state.entries["value"][0]
        values[problem.reduction.smooths] = outcome.sizes
        values[self._active()] *= growth
        values[-1] += shift
        effects = list(map(np.asarray, self._outer.effects))
        point = Point(
            self._coefficients(), effects, outcome.roots, outcome.of_groups, outcome.predictor
        )
        return outcome, self._centring.regression(point, self._term)

    def _move_effects(self, change: np.ndarray) -> None:
        effects = list(self._outer.effects)
        effects[self._term] = np.asarray(effects[self._term]) + change
        self._outer = self._outer._replace(effects=effects)

    def _others(self, outcome: step.Outcome) -> Others:
        return Others(self._outer.effects, outcome.roots, self._outer.shapes, outcome.parameters)

    def _state_smooths_scales(self, record: OuterRecord) -> None:
        """The local scale of a smooth's coefficients is its size, over the global scale."""
        smooths = self._problem.reduction.smooths
        shrunk = smooths[smooths < record.local_scales.shape[2]]
        sizes = np.abs(record.coefficients[..., shrunk])
        record.local_scales[..., shrunk] = sizes * np.exp(-record.globals[:, SCALE, None, None])
