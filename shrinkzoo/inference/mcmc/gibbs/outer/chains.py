"""A chain that takes an outer step, and then one of the Numba kernel."""

from typing import Any, NamedTuple

import jax
import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.chains import Common, Walker
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    SCALE,
    Columns,
    Record,
    State,
)
from shrinkzoo.inference.mcmc.gibbs.outer.base import OuterStep
from shrinkzoo.inference.mcmc.gibbs.outer.general import GeneralStep
from shrinkzoo.inference.mcmc.gibbs.outer.handover import Handover
from shrinkzoo.inference.mcmc.gibbs.outer.one_variance import OneVarianceStep, has_one_variance
from shrinkzoo.inference.mcmc.gibbs.outer.packing import Packing, copy_into
from shrinkzoo.inference.mcmc.gibbs.outer.problem import Problem
from shrinkzoo.runtime.devices import computing_on


class OuterRecord(NamedTuple):
    """The kernel's record, and each step's `Others` as one flat row."""

    coefficients: np.ndarray
    local_scales: np.ndarray
    globals: np.ndarray
    spoiled: np.ndarray
    others: np.ndarray


class OuterWalker(Walker):
    def __init__(self, start: State, seed: np.random.SeedSequence, problem: Problem) -> None:
        self._problem = problem
        self.state = State(*(part.copy() for part in start))
        rng = np.random.default_rng(seed.spawn(1)[0])
        kind = OneVarianceStep if has_one_variance(problem.inputs.target) else GeneralStep
        with computing_on(problem.device):
            self._outer: OuterStep = kind(problem, rng)
            self.retune()
            rows, point = self._outer.take(self.state, 0.0, rng)
        self.others = self._outer.others
        regression = self._centring.regression(point, 0)
        self.handover = Handover(problem, start, rows, regression, self._centring.num_prior_rows)
        super().__init__(self.handover.with_room(self.state), seed)
        self.handover.write(self.state, rows, regression, self.others.shapes)

    @property
    def curvature(self) -> np.ndarray:
        """Of each of the kernel's rows."""
        return self.handover.curvature(self._curvature)

    def retune(self) -> None:
        with computing_on(self._problem.device):
            self._centre(self._outer.retune(self.state))

    def advance(self, common: Common, steps: int) -> Any:
        common = common._replace(columns=Columns.of_dense(self.handover.columns))
        rng = np.random.Generator(self._bits)
        records = [super().advance(common, 0)]
        others = np.empty((steps, Packing.of(self.others).size))
        views = [leaf.reshape(-1, copy=False) for leaf in jax.tree.leaves(self.others)]
        with computing_on(self._problem.device):
            for row in others:
                records.append(self._step(common, rng))
                np.concatenate(views, out=row)
        record = OuterRecord._make([*map(np.concatenate, zip(*records, strict=True)), others])
        self._state_smooths_scales(record)
        return record

    def save(self) -> list[np.ndarray]:
        return [*map(np.array, self._outer.memory), self._curvature, *super().save()]

    def restore(self, saved: list[np.ndarray]) -> None:
        count = len(self._outer.memory)
        copy_into(self._outer.memory, saved[:count])
        curvature, *own = saved[count:]
        self._centre(curvature)
        super().restore(own)

    def _centre(self, curvature: np.ndarray) -> None:
        self._curvature = curvature
        self._centring = self._problem.centring(curvature)

    def _step(self, common: Common, rng: np.random.Generator) -> Record:
        """The kernel's part is centred for one group-level term. They take turns."""
        effects, shapes = self.others.effects, self.others.shapes
        taken = int(self.state.chain["taken"])
        term = taken % max(1, len(effects))
        rate = (1 + taken / 5) ** -0.6 if taken < common.plan["warmup"] else 0.0
        rows, point = self._outer.take(self.state, rate, rng)
        regression = self._centring.regression(point, term)
        self.handover.write(self.state, rows, regression, shapes)
        record = super().advance(common, 1)
        if effects:
            moved = self._problem.reduction.coefficients(record.coefficients[0, 0], shapes)
            effects[term] += regression.following @ (point.coefficients - moved)
        return record

    def _state_smooths_scales(self, record: OuterRecord) -> None:
        """The local scale of a smooth's coefficients is its size, over the global scale."""
        smooths = self._problem.reduction.smooths
        shrunk = smooths[smooths < record.local_scales.shape[2]]
        sizes = np.abs(record.coefficients[..., shrunk])
        record.local_scales[..., shrunk] = sizes * np.exp(-record.globals[:, SCALE, None, None])
