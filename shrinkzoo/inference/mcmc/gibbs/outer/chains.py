"""A chain that takes an outer step, and then one of the Numba kernel."""

from typing import Any, NamedTuple

import jax
import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.chains import Common, Walker
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    PARAMETER,
    ROW,
    SCALE,
    SLAB,
    State,
)
from shrinkzoo.inference.mcmc.gibbs.outer import step
from shrinkzoo.inference.mcmc.gibbs.outer.centring import (
    Centring,
    Gram,
    GramCentring,
    Point,
    Regression,
    RowCentring,
    Sums,
)
from shrinkzoo.inference.mcmc.gibbs.outer.reduction import Reduction
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.likelihoods.law import FamilyRows
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import Device, computing_on


class Problem(NamedTuple):
    """What all chains read."""

    inputs: step.Inputs
    rows: Rows  # on the host
    levels: list[int]  # of each group-level term
    design: np.ndarray  # a row for each coefficient
    gram: Gram | None
    reduction: Reduction
    has_noise: bool
    guess: Arrays  # at the likelihood's parameters
    device: Device

    def sums(self, weights: np.ndarray) -> list[Sums]:
        pairs = zip(self.rows.inputs.memberships, self.levels, strict=True)
        return [Sums.of(membership, count, self.design, weights) for membership, count in pairs]


class OuterRecord(NamedTuple):
    """The kernel's record, and the rest of each step's draw as one flat row."""

    coefficients: np.ndarray
    local_scales: np.ndarray
    globals: np.ndarray
    spoiled: np.ndarray
    others: np.ndarray


class Others(NamedTuple):
    effects: list[Any]
    roots: list[Any]
    shapes: Any
    parameters: dict[str, Any]


class OuterWalker(Walker):
    def __init__(self, start: State, seed: np.random.SeedSequence, problem: Problem) -> None:
        self._problem = problem
        self.state = State(*(part.copy() for part in start))
        self._written: np.ndarray | None = None
        with computing_on(problem.device):
            key = seed.generate_state(jax.random.key_data(jax.random.key(0)).size)
            self._outer = step.first_state(problem.inputs, key, problem.guess)
            self.retune()
            outcome, regression = self._step_outside(rate=0.0)
        self.template = self._others(outcome)

        own = regression.columns.shape[1]
        self._copies = 1 if problem.gram else len(outcome.rows.weight) // own
        self.num_prior_rows = self._centring.num_prior_rows
        count = self._copies * own + self.num_prior_rows
        is_constant = self._copies == 1 and not (problem.levels or len(self._outer.shapes))
        shape = start.entries.shape[1], count
        self.columns = regression.columns if is_constant else np.zeros(shape)
        rows = np.zeros((1, count), ROW)
        super().__init__(self.state._replace(rows=rows, predictor=np.zeros((1, count))), seed)
        self._hand_over(outcome, regression)

    @property
    def curvature(self) -> np.ndarray:
        """Roughly, of each of the kernel's rows."""
        count = self.columns.shape[1] - self.num_prior_rows
        own = self._precision if self._problem.gram else self._curvature / self._copies
        return np.append(np.resize(own, count), np.ones(self.num_prior_rows))[None]

    def retune(self) -> None:
        with computing_on(self._problem.device):
            self._outer, curvature = step.tuned(self._problem.inputs, self._outer, self._inner(0.0))
        self._centre(np.asarray(curvature))

    def advance(self, common: Common, steps: int) -> Any:
        common = common._replace(columns=self.columns)
        records = [super().advance(common, 0)]
        others = np.empty((steps, sum(x.size for x in jax.tree.leaves(self.template))))
        with computing_on(self._problem.device):
            for number in range(steps):
                taken = self.state.chain["taken"]
                rate = (1 + taken / 5) ** -0.6 if taken < common.plan["warmup"] else 0.0
                outcome, regression = self._step_outside(rate)
                self._hand_over(outcome, regression)
                before = self._coefficients()
                records.append(super().advance(common, 1))
                if self._problem.levels:
                    self._move_effects(regression.following @ (before - self._coefficients()))
                leaves = jax.tree.leaves(self._others(outcome))
                np.concatenate([np.ravel(leaf) for leaf in leaves], out=others[number])
        record = OuterRecord._make([*map(np.concatenate, zip(*records, strict=True)), others])
        smooths = self._problem.reduction.smooths
        shrunk = smooths[smooths < record.local_scales.shape[2]]
        sizes = np.abs(record.coefficients[..., shrunk])
        record.local_scales[..., shrunk] = sizes * np.exp(-record.globals[:, SCALE, None, None])
        return record

    def save(self) -> list[np.ndarray]:
        return [*map(np.array, jax.tree.leaves(self._outer)), self._curvature, *super().save()]

    def restore(self, saved: list[np.ndarray]) -> None:
        leaves, structure = jax.tree.flatten(self._outer)
        self._outer = jax.tree.unflatten(structure, saved[: len(leaves)])
        curvature, *own = saved[len(leaves) :]
        self._centre(curvature)
        super().restore(own)

    def _centre(self, curvature: np.ndarray) -> None:
        problem = self._problem
        self._curvature = curvature
        self._precision = curvature.sum() / problem.rows.weights.sum()
        self._centring: Centring = (
            GramCentring(problem.design, problem.gram, self._precision)
            if problem.gram
            else RowCentring(problem.design, problem.sums(curvature), 1.0)
        )

    @property
    def _term(self) -> int:
        """The one that the kernel's step is centred for. They take turns."""
        return self._turn % max(1, len(self._problem.levels))

    def _coefficients(self) -> np.ndarray:
        values = self.state.entries["value"][0]
        return self._problem.reduction.coefficients(values, np.asarray(self._outer.shapes))

    def _inner(self, rate: float) -> step.Inner:
        problem = self._problem
        entries = self.state.entries[0]
        globals = self.state.chain["globals"]
        values = entries["value"]
        variances = entries["variance"].copy()
        shrunk = variances[: problem.reduction.num_shrunk]
        shrunk /= 1 + shrunk * np.exp(-2 * globals[SLAB])
        smooths = problem.reduction.smooths
        self._is_active = entries["variance"] > entries["cut"]
        self._is_active[smooths] = False
        self._is_active &= bool(len(self._outer.held))
        numbers = step.Numbers(
            parameter=globals[PARAMETER],
            rate=rate,
            intercept=values[-1],
            intercept_variance=variances[-1],
            num_active=self._is_active.sum(),
            active_squares=np.sum(values[self._is_active] ** 2 / variances[self._is_active]),
        )
        return step.Inner(
            predictor=_product(problem.reduction.coefficients(values, None), problem.design),
            active=_product(
                problem.reduction.coefficients(values * self._is_active, None), problem.design
            )
            if len(self._outer.held)
            else None,
            sizes=np.stack([values[smooths], variances[smooths]]),
            numbers=np.array(numbers),
        )

    def _step_outside(self, rate: float) -> tuple[step.Outcome, Regression]:
        problem = self._problem
        self._turn = int(self.state.chain["taken"])
        self._outer, outcome = step.step(problem.inputs, self._outer, self._inner(rate))
        outcome = jax.tree.map(np.asarray, outcome)
        values = self.state.entries["value"][0]
        values[problem.reduction.smooths] = outcome.sizes
        values[self._is_active] *= outcome.change[0]
        values[-1] += outcome.change[1]
        effects = list(map(np.asarray, self._outer.effects))
        point = Point(
            self._coefficients(), effects, outcome.roots, outcome.of_groups, outcome.predictor
        )
        return outcome, self._centring.regression(point, self._term)

    def _hand_over(self, outcome: step.Outcome, regression: Regression) -> None:
        """Write the kernel's columns, rows and predictor."""
        problem = self._problem
        reduction = problem.reduction
        shapes = np.asarray(self._outer.shapes)
        own = regression.columns.shape[1]
        count = self._copies * own
        if self.columns is not regression.columns:
            for start in range(0, count, own):
                part = self.columns[:, start : start + own]
                if self._written is not regression.columns:
                    reduction.write_plain(regression.columns, part)
                reduction.write_smooths(regression.columns, shapes, part)
            self._written = regression.columns
            end = count + len(regression.prior_response)
            reduction.write_plain(regression.prior_columns, self.columns[:, count:end])
            reduction.write_smooths(regression.prior_columns, shapes, self.columns[:, count:end])
            self.columns[:, end:] = 0

        given = FamilyRows(0.0, 1.0, 0.0) if problem.gram else outcome.rows
        offset = given.offset + np.tile(regression.offset, self._copies)
        rows = self.state.rows[0]
        rows["weight"][:count] = given.weight
        rows["response"][:count] = given.response - offset if problem.has_noise else given.response
        rows["offset"][:count] = 0 if problem.has_noise else offset
        rows["response"][count:] = 0
        rows["response"][count:][: len(regression.prior_response)] = regression.prior_response
        self.state.predictor[0] = _product(self.state.entries["value"][0], self.columns)

    def _move_effects(self, change: np.ndarray) -> None:
        effects = list(self._outer.effects)
        effects[self._term] = np.asarray(effects[self._term]) + change
        self._outer = self._outer._replace(effects=effects)

    def _others(self, outcome: step.Outcome) -> Others:
        return Others(self._outer.effects, outcome.roots, self._outer.shapes, outcome.parameters)


def _product(coefficients: np.ndarray, columns: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(coefficients)
    is_sparse = 4 * len(used) < len(coefficients)
    return (
        coefficients[used] @ columns[used]
        if is_sparse
        else np.ascontiguousarray(coefficients) @ columns
    )
