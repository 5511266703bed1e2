"""A chain of the Numba kernel, with its own memory and its own random numbers."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.joint import update_jointly
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.loading import load_sweep
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    BLOCK,
    NUM_GLOBALS,
    Columns,
    Latent,
    Plan,
    Prior,
    Record,
    State,
    new_record,
)


class Common(NamedTuple):
    """What all chains read."""

    columns: Columns
    plan: Plan
    prior: Prior
    modes: np.ndarray


class Walker:
    def __init__(self, start: State, seed: np.random.SeedSequence) -> None:
        self.state = State(*(part.copy() for part in start))
        self._bits = np.random.SFC64(seed)
        self._block = new_record(BLOCK)
        self._latent = Latent(*np.zeros((2, start.predictor.shape[1])))

    def advance(self, common: Common, steps: int) -> Record:
        outputs, columns = self.state.entries.shape
        record = Record(
            coefficients=np.empty((steps, outputs, columns)),
            local_scales=np.empty((steps, outputs, common.plan["num_shrunk"])),
            globals=np.empty((steps, NUM_GLOBALS)),
            spoiled=np.zeros(steps, bool),
        )
        rng = np.random.Generator(self._bits)
        own = self.state, self._block, self._latent
        advance = load_sweep((*common, *own, record, rng))
        period = common.plan["joint_period"]
        done = 0
        while done < steps:
            end = done + period - self.state.chain["taken"] % period if period else steps
            advance(*common, *own, Record(*(array[done:end] for array in record)), rng)
            done = end
            if period and done <= steps:
                update_jointly(common.columns.dense, *common[1:3], self.state, self._latent, rng)
        return record

    def save(self) -> list[np.ndarray]:
        return [*(np.array(part.copy()) for part in self.state), self._bits.state["state"]["state"]]

    def restore(self, saved: list[np.ndarray]) -> None:
        self.state = State(*(part.copy()[()] for part in saved[:-1]))
        self._bits.state = {**self._bits.state, "state": {"state": saved[-1]}}
