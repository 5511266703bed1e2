"""A sampler that hands out made-up draws, for testing all that surrounds a kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkzoo.inference.mcmc.sampler import Sampler
from shrinkzoo.models.joint import Draw

CHUNK = 37


@dataclass(frozen=True, kw_only=True)
class Scripted(Sampler):
    """`script(rng, shape)` gives the coefficients, as (chain, draw, input, output)."""

    max_draws = 6000
    growth = 1.25
    precedence = 1
    warmup: int = 0
    script: Callable

    def run(self, target, key, observer):
        return self.draw(target, key, observer, None)

    def draw(self, target, key, observer, search):
        layout = target.layout
        length = max(self.draws or 0, self.max_draws)
        shape = self.chains, length, layout.num_inputs, layout.num_outputs
        weights = self.script(np.random.default_rng(0), shape)
        intercepts = np.random.default_rng(1).normal(0, 0.1, (*shape[:2], shape[3]))
        local = {"weight": np.abs(weights[:, :, layout.shrunk])}
        return self.sample(_Replay(weights, intercepts, local), target, observer)


class _Replay:
    placement = "threads"

    def __init__(self, weights, intercepts, local):
        self._arrays = {"weight": weights, "intercept": intercepts}, local
        self._done = 0

    def run(self, steps):
        for start in range(0, steps, CHUNK):
            count = min(CHUNK, steps - start)
            part = slice(self._done, self._done + count)
            self._done += count
            weights, local = ({name: x[name][:, part] for name in x} for x in self._arrays)
            statistics = {"diverging": np.zeros(weights["weight"].shape[:2], bool)}
            yield start + count, (Draw(weights, local, {}, {}), statistics)
