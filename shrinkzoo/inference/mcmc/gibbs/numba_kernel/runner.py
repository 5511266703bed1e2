"""Chains of the Numba kernel, each in a thread that releases the GIL."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from shrinkzoo.inference.engine import replay
from shrinkzoo.inference.engine.loop import CHUNK_SECONDS
from shrinkzoo.inference.gaussian.linalg import block_widths
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import Hierarchy
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.loading import load_sweep
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.starts import state_at
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    LOGISTIC,
    NEGATIVE_BINOMIAL,
    NORMAL,
    NUM_GLOBALS,
    PARAMETER,
    STUDENT_T,
    Data,
    Modes,
    Record,
    State,
    Tally,
    Tuning,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.tuning import K, tune
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.runtime.parallel import one_blas_thread

_FAMILIES = {
    "normal": NORMAL,
    "student-t": STUDENT_T,
    "logistic": LOGISTIC,
    "negative-binomial": NEGATIVE_BINOMIAL,
}
_CHUNK_CELLS = 2_000_000  # coefficients in one chunk of all chains
_FIRST_TUNING = 20  # steps. The next comes after twice as many, and the last when warm-up ends
_MAX_MODES = 4
_ALL_JUMP = 100  # coefficients, up to which a jump integrates them all out
_PILOT_STEPS = 20


class _Chain(NamedTuple):
    state: State
    tally: Tally
    seed: np.ndarray  # the state of its SFC64 generator

    @classmethod
    def at(cls, state: State, seed: np.random.SeedSequence) -> "_Chain":
        tally = Tally(np.zeros(state.variances.shape), np.zeros(state.predictor.shape))
        bits = np.random.SFC64(seed).state["state"]["state"]
        return cls(State(*(array.copy() for array in state)), tally, bits)


class NumbaRunner:
    placement = "threads"

    def __init__(
        self,
        target: Target,
        hierarchy: Hierarchy,
        search: Search,
        key: Array,
        chains: int,
        warmup: int,
    ) -> None:
        self._target = target
        self._hierarchy = hierarchy
        self._warmup = warmup
        self._data = _data(target, search)
        self._places = _places(target)
        self._journal = replay.current.get()
        self._taken = 0
        self._count = 1  # of the steps in the next chunk
        self._sweeps = sweeps_per_step(target)
        glm = search.glm
        widths = block_widths(target)
        wide = (
            [
                np.broadcast_to(np.ravel(sd) ** 2, widths[x])
                for x in widths
                if (sd := target.wide_scales.get(x)) is not None
            ]
            if False
            else [
                np.broadcast_to(np.ravel(np.asarray(target.wide_scales[x])) ** 2, widths[x])
                for x in widths
                if x in target.wide_scales
            ]
        )
        start = partial(
            state_at, glm=glm, hierarchy=hierarchy, wide_variances=np.concatenate([[], *wide])
        )
        seeds = np.random.SeedSequence(np.asarray(jax.random.key_data(key)).tolist())

        with one_blas_thread():
            ladder = search.ladder()
            best = start(search.best)
            least_shrunk = best if target.point_masses or not search.full else start(search.full)
            most_shrunk = start(ladder[-1] if len(ladder) > 1 else glm.fit(glm.wide))
            self.has_modes = len(ladder) > 1
            self._required = np.zeros(0, int)
            if self.has_modes:
                few = target.num_weights <= _ALL_JUMP
                self._required = np.arange(len(self._data.columns)) if few else search.best.columns
            information = search.best.expansion.information
            curvature = (
                np.ascontiguousarray(np.einsum("roo->or", information)) + 1e-12 * information.max()
            )
            self._tuning = tune(
                self._data, 1.0 * (best.coefficients != 0), curvature, self._required
            )
            self._modes = Modes(np.zeros((0, NUM_GLOBALS)), np.zeros((0, *best.variances.shape)))
            starts = best, most_shrunk, least_shrunk, most_shrunk
            self._chains = [
                _Chain.at(starts[x % 4], seed) for x, seed in enumerate(seeds.spawn(chains))
            ]
            self._advance = load_sweep(self._arguments(self._chains[0], 0))
            if self.has_modes:
                kept = np.unique(np.linspace(0, len(ladder) - 1, _MAX_MODES).round().astype(int))
                pilots = [
                    _Chain.at(start(ladder[x]), seed)
                    for x, seed in zip(kept, seeds.spawn(len(kept)), strict=True)
                ]
                self._modes = self._locate(pilots, search.best.columns)

    def run(self, steps: int) -> Iterator[tuple[int, tuple[Draw, Arrays]]]:
        start = self._taken
        with ThreadPoolExecutor(len(self._chains)) as pool, one_blas_thread():
            while left := start + steps - self._taken:
                record = self._replay() or self._compute(pool, left)
                yield self._taken - start, (self._draws(record), {"diverging": record.spoiled})

    def _replay(self) -> Record | None:
        if not (self._journal and (entry := self._journal.replay())):
            return None
        if entry.states:
            structure = jax.tree.structure((self._chains, self._tuning))
            self._chains, tuning = jax.tree.unflatten(structure, entry.states)
            self._tuning = Tuning(*(x if np.ndim(x) else x.item() for x in tuning))
        self._taken += entry.steps
        return Record(*entry.outputs)

    def _compute(self, pool: ThreadPoolExecutor, left: int) -> Record:
        """One chunk. It is sized by the clock, which has no effect on the results."""
        due = self._next_tuning(self._taken)
        cells = len(self._chains) * self._target.num_weights
        count = min(
            self._count, left, due - self._taken if due else left, _CHUNK_CELLS // cells or 1
        )
        started = time.perf_counter()
        records = list(pool.map(partial(self._step, count), self._chains))
        affordable = int(count * CHUNK_SECONDS / (time.perf_counter() - started))
        self._count = max(1, min(affordable, 16 * self._count))
        self._taken += count
        if self._taken == due:
            self._retune()
        record = Record(*map(np.stack, zip(*records, strict=True)))
        if self._journal:
            is_wanted = count == left or self._journal.is_due()
            states = (
                [np.array(x) for x in jax.tree.leaves((self._chains, self._tuning))]
                if is_wanted
                else []
            )
            self._journal.record(replay.Entry(count, list(record), states), count == left)
        return record

    def _next_tuning(self, taken: int) -> int | None:
        if taken >= self._warmup:
            return None
        due = _FIRST_TUNING
        while due <= taken:
            due *= 2
        return due if 2 * due <= self._warmup else self._warmup

    def _retune(self) -> None:
        active, curvature = (sum(x) for x in zip(*(x.tally for x in self._chains), strict=True))
        previous = max(
            x
            for x in [0, *(_FIRST_TUNING << np.arange(40))]
            if x < self._taken and 2 * x <= self._warmup
        )
        sweeps = (self._taken - previous) * self._sweeps * len(self._chains)
        self._tuning = tune(self._data, active / sweeps, curvature / sweeps, self._required)
        for chain in self._chains:
            for sums in chain.tally:
                sums[:] = 0

    def _arguments(self, chain: _Chain, count: int, taken: int = 0, warmup: int = 0) -> tuple:
        outputs, columns = chain.state.variances.shape
        record = Record(
            coefficients=np.empty((count, outputs, columns)),
            sds=np.empty((count, outputs, self._data.num_shrunk)),
            globals=np.empty((count, NUM_GLOBALS)),
            spoiled=np.zeros(count, bool),
        )
        bits = np.random.SFC64(0)
        bits.state = bits.state | {"state": {"state": chain.seed}}
        return (
            self._data,
            self._hierarchy.global_law,
            self._hierarchy.local_law,
            self._tuning,
            self._modes,
            chain.state,
            chain.tally,
            record,
            taken,
            warmup,
            self._sweeps,
            np.random.Generator(bits),
        )

    def _step(self, count: int, chain: _Chain, warmup: int | None = None) -> Record:
        arguments = self._arguments(
            chain, count, self._taken, self._warmup if warmup is None else warmup
        )
        self._advance(*arguments)
        chain.seed[:] = arguments[-1].bit_generator.state["state"]["state"]
        return arguments[7]

    def _locate(self, pilots: list[_Chain], columns: np.ndarray) -> Modes:
        """The medians of short runs."""
        globals = []
        variances = []
        columns = columns[columns < self._data.num_shrunk]
        for pilot in pilots:
            states = []
            for _ in range(_PILOT_STEPS):
                self._step(1, pilot, warmup=1)
                states.append((pilot.state.globals.copy(), pilot.state.variances[:, columns]))
            own, theirs = (
                np.quantile(x, 0.5, axis=0, method="lower") for x in zip(*states, strict=True)
            )
            globals.append(own)
            variances.append(np.full(pilot.state.variances.shape, np.nan))
            variances[-1][:, columns] = theirs
        return Modes(np.stack(globals), np.stack(variances))

    def _draws(self, record: Record) -> Draw:
        count = self._data.num_shrunk
        coefficients = record.coefficients
        if coefficients.shape[2] > 1:  # wide blocks sum to zero over the classes
            coefficients = coefficients.copy()
            coefficients[..., count:] -= coefficients[..., count:].mean(2, keepdims=True)
        flat = coefficients.reshape(*record.spoiled.shape, -1)
        weights = {name: flat.take(places, axis=2) for name, places in self._places.items()}
        entry = partial(self._hierarchy.entry, globals=record.globals)
        local = (
            {"weight": record.sds.swapaxes(2, 3) / entry("scale")[..., None, None]} if count else {}
        )
        shared = {name: entry(name) for name in self._hierarchy.reported}
        names = (
            self._target.likelihood.parameter_names
            if self._hierarchy.global_law.learned[PARAMETER]
            else ()
        )
        parameters = {name: np.exp(record.globals[..., PARAMETER]) for name in names}
        return Draw(weights, local, shared, parameters)


def sweeps_per_step(target: Target) -> int:
    return int(K("SWEEPS", 2))


def _data(target: Target, search: Search) -> Data:
    glm = search.glm
    rows = glm.rows
    family = glm.likelihood.family(search.best.expansion.parameters)
    count = len(glm.matrix)
    is_reduced = glm.likelihood.gaussian
    return Data(
        columns=np.require(glm.matrix.T, float, "CW"),
        num_shrunk=glm.num_shrunk,
        response=np.array(np.ravel(glm._response if is_reduced else rows.response["y"]), float),
        weights=np.ones(count) if is_reduced else np.array(rows.weights, float),
        offset=np.zeros(count) if rows.offset is None else np.array(rows.offset, float),
        total_weight=float(rows.weights.sum()),
        family=_FAMILIES[family.name],
        df=float(family.df),
    )


def _places(target: Target) -> Arrays:
    """Where each of the model's arrays has its entries, among the flattened coefficients."""
    outputs = target.layout.num_outputs
    widths = block_widths(target)
    numbers = np.arange(outputs * sum(widths.values())).reshape(outputs, -1).T
    parts = np.split(numbers, np.cumsum(list(widths.values()))[:-1])
    blocks = {
        name: part.reshape(*shape[:-1], -1)
        for (name, shape), part in zip(target.shapes.items(), parts, strict=True)
    }
    return {
        x.name: np.asarray(x.assemble(blocks, target.layout)).astype(int)
        for x in target.model.terms
    }
