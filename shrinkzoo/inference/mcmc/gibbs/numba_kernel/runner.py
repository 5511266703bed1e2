"""Chains of the Numba kernel, each in a thread that releases the GIL."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, pairwise
from typing import Any

import jax
import numpy as np
from jax import Array

from shrinkzoo.inference.engine import replay
from shrinkzoo.inference.engine.loop import CHUNK_SECONDS
from shrinkzoo.inference.glm.fitting import Glm
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.chains import Common, Walker
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.draws import Translator
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.hierarchy import Tables
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.starts import Starts
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    Columns,
    Record,
    State,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.tuning import Tuner
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.runtime.parallel import one_blas_thread

_CHUNK_CELLS = 2_000_000  # coefficients in one chunk of all chains
_FIRST_TUNING = 20  # steps. The next comes after twice as many, and the last when warm-up ends
_ALL_JUMP = 100  # coefficients, up to which a jump integrates them all out
_PILOT_STEPS = 9  # so few that a pilot seldom leaves its mode


class NumbaRunner:
    placement = "threads"
    record_type: Any = Record
    _walkers: Sequence[Walker]

    @one_blas_thread()
    def __init__(
        self,
        target: Target,
        tables: Tables,
        search: Search,
        key: Array,
        chains: int,
        warmup: int,
    ) -> None:
        glm = search.glm
        self._translator = Translator(target, tables)
        self._journal = replay.current.get()
        self._taken = 0
        self._count = 1  # of the steps in the next chunk
        self._most = max(1, _CHUNK_CELLS // (chains * target.num_weights))
        doublings = (_FIRST_TUNING << power for power in range(warmup.bit_length()))
        tunings = [0, *(x for x in doublings if 2 * x <= warmup), warmup]
        self._windows = {end: end - start for start, end in pairwise(tunings) if end}

        starts = Starts(target, tables, search)
        self.has_modes = bool(starts.modes)
        required = search.best.columns if self.has_modes else np.zeros(0, int)
        if self.has_modes and target.num_weights <= _ALL_JUMP:
            required = np.arange(glm.matrix.shape[1])
        family = glm.likelihood.family(search.best.expansion.parameters)
        seeds = np.random.SeedSequence(np.asarray(jax.random.key_data(key)).tolist())
        each = enumerate(seeds.spawn(chains))
        self._walkers = [self._walker(starts.of(chain), seed) for chain, seed in each]
        pilots = [self._walker(state, seeds.spawn(1)[0]) for state in starts.modes]
        shares, curvature = starts.first_tuning()
        glm, curvature, num_prior_rows = self._kernel_problem(glm, curvature)
        self._tuner = Tuner(glm, family, tables.prior, warmup, required, num_prior_rows)
        self.sweeps_per_step = int(self._tuner.plan["sweeps"])
        self.step_cost = self._tuner.step_cost(bool(target.point_masses))
        columns = Columns.of(glm.matrix[:] if family.name == "gumbel" else glm.matrix)
        no_modes = np.zeros((0, glm.outputs, glm.matrix.shape[1]))
        self._common = Common(columns, self._tuner.plan, tables.prior, no_modes)

        self._tuner.tune([x.state for x in (*self._walkers, *pilots)], shares, curvature)
        self._walkers[0].advance(self._common, 0)  # which compiles here, where Ctrl-C is heard
        if pilots:
            self._locate_modes(pilots, search.best.columns)

    def run(self, steps: int) -> Iterator[tuple[int, tuple[Draw, Arrays]]]:
        start = self._taken
        with ThreadPoolExecutor(self._num_threads()) as pool, one_blas_thread():
            while left := start + steps - self._taken:
                record = self._replay() or self._compute(pool, left)
                statistics = {"diverging": record.spoiled}
                yield self._taken - start, (self._draws(record), statistics)

    # What chains with an outer step do otherwise.

    def _num_threads(self) -> int:
        return len(self._walkers)

    def _walker(self, start: State, seed: np.random.SeedSequence) -> Walker:
        return Walker(start, seed)

    def _kernel_problem(self, glm: Glm, curvature: np.ndarray) -> tuple[Glm, np.ndarray, int]:
        """The kernel's design, the curvature of its rows, and how many of those are a prior's."""
        return glm, curvature, 0

    def _retune(self, steps: int) -> None:
        self._tuner.retune([walker.state for walker in self._walkers], steps)

    def _draws(self, record: Record) -> Draw:
        return self._translator.draws(record)

    # Chunks, and their checkpoints.

    def _replay(self) -> Record | None:
        if not (self._journal and (entry := self._journal.replay())):
            return None
        if entry.states:
            plan, *saved = entry.states
            self._tuner.plan = plan.copy()[()]
            self._common = self._common._replace(plan=self._tuner.plan)
            each = batched(saved, len(saved) // len(self._walkers))
            for walker, own in zip(self._walkers, each, strict=True):
                walker.restore(list(own))
        self._taken += entry.steps
        return self.record_type(*entry.outputs)

    def _compute(self, pool: ThreadPoolExecutor, left: int) -> Record:
        """One chunk. It is sized by the clock, which has no effect on the results."""
        until_tuning = (end - self._taken for end in self._windows if end > self._taken)
        count = min(self._count, self._most, left, *until_tuning)
        started = time.perf_counter()
        records = list(pool.map(lambda walker: walker.advance(self._common, count), self._walkers))
        affordable = int(count * CHUNK_SECONDS / (time.perf_counter() - started))
        self._count = max(1, min(affordable, 16 * self._count))
        self._taken += count
        if self._taken in self._windows:
            self._retune(self._windows[self._taken])
        record = self.record_type(*map(np.stack, zip(*records, strict=True)))
        if self._journal:
            saved = self._saved() if count == left or self._journal.is_due() else []
            self._journal.record(replay.Entry(count, list(record), saved), count == left)
        return record

    def _saved(self) -> list[np.ndarray]:
        return [
            np.array(self._common.plan.copy()),
            *(x for own in self._walkers for x in own.save()),
        ]

    def _locate_modes(self, pilots: list[Walker], columns: np.ndarray) -> None:
        """At the medians of a short run from each. A jump shifts these columns' variances."""
        plan = self._common.plan
        columns = columns[columns < plan["num_shrunk"]]
        modes = np.full((len(pilots), *pilots[0].state.entries.shape), np.nan)
        for number, pilot in enumerate(pilots):
            globals = []
            variances = []
            first = pilot.state.entries["variance"][:, columns]
            for _ in range(_PILOT_STEPS):
                globals.append(pilot.advance(self._common, 1).globals[0])
                variances.append(pilot.state.entries["variance"][:, columns])
            plan["modes"][number] = np.median(globals, axis=0)
            median = np.median(variances, axis=0)  # but it includes the columns that its start does
            modes[number][:, columns] = np.where(first * median > 0, median, first)
        plan["num_modes"] = len(pilots)
        self._common = self._common._replace(modes=modes)
