"""NUTS, the ground truth."""

from dataclasses import dataclass
from math import prod

import jax
import numpy as np
from jax import Array

from shrinkzoo.errors import InputError, positive, whole
from shrinkzoo.inference.base import Arrays, Method, Observer, Posterior, Run
from shrinkzoo.inference.indicators import find_neighbours
from shrinkzoo.inference.loop import Loop, concatenate
from shrinkzoo.inference.mixing import MAX_DIVERGENT_SHARE, measure_mixing
from shrinkzoo.inference.nuts_kernel import Inputs, NutsKernel
from shrinkzoo.inference.pilot import fit_pilot
from shrinkzoo.models.joint import Draw, Target

FIRST_DRAWS = 1000
MAX_DRAWS = 8000
MAX_GRADIENTS = 1_000_000
TARGET_ACCEPTS = (0.9, 0.99)
_MAX_DENSE_WEIGHTS = 30


@dataclass(frozen=True, kw_only=True)
class Nuts(Method):
    """NumPyro's No-U-Turn sampler, with Gibbs steps for a point mass. The ground truth.

    Left out, `draws` per chain doubles from 1,000 until R-hat and ESS are good, up to 8,000 or
    until a chain has spent a million gradients on them. Left out, `target_accept` is 0.9, and the
    run starts again at 0.99 if 1% of the draws diverge.
    """

    chains: int = 4
    warmup: int = 1000
    draws: int | None = None
    target_accept: float | None = None
    max_tree_depth: int = 10

    def __post_init__(self) -> None:
        self.check(whole, "chains", most=1024)
        self.check(whole, "warmup", least=0)
        self.check(whole, "draws", least=4)
        self.check(whole, "max_tree_depth", most=20)
        self.check(positive, "target_accept", below=1)

    def prepare(self, target: Target, key: Array) -> tuple[NutsKernel, Inputs]:
        few = sum(prod(shape) for shape in target.shapes.values()) <= _MAX_DENSE_WEIGHTS
        kernel = NutsKernel(self.warmup, self.max_tree_depth, few and self.warmup >= 500)
        neighbours = find_neighbours(target) if target.point_masses else None
        target_accept = self.target_accept or TARGET_ACCEPTS[0]
        return kernel, Inputs(target, fit_pilot(target, key), target_accept, neighbours)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        pilot_key, key = jax.random.split(key)
        kernel, inputs = self.prepare(target, pilot_key)
        posterior = self._sample(kernel, inputs, key, observer)
        if self._should_restart(posterior.statistics, inputs):
            inputs = inputs._replace(target_accept=TARGET_ACCEPTS[1])
            posterior = self._sample(kernel, inputs, key, observer)
        return posterior

    def _sample(
        self, kernel: NutsKernel, inputs: Inputs, key: Array, observer: Observer
    ) -> Posterior:
        loop = Loop(kernel, inputs, key, self.chains)
        for done, _ in loop.run(inputs, self.warmup):
            observer.progress("warming up", done, self.warmup)
        chunks, have, want = [], 0, self.draws or FIRST_DRAWS
        while have < want:
            for done, chunk in loop.run(inputs, want - have):
                _require_finite(chunk[1]["energy"])
                chunks.append(chunk)
                observer.progress("sampling", have + done, want)
            chunks, have = [concatenate(chunks, axis=1)], want
            draws, statistics = chunks[0]
            if self._should_extend(draws, statistics, inputs, observer):
                want *= 2
        chains = "vectorized" if loop.vectorized else "threads"
        return Posterior(draws, statistics, Run(True, self.warmup + have, chains))

    def _should_restart(self, statistics: Arrays, inputs: Inputs) -> bool:
        may = not (self.target_accept or self.draws) and inputs.target_accept < TARGET_ACCEPTS[1]
        return bool(may and statistics["diverging"].mean() >= MAX_DIVERGENT_SHARE)

    def _should_extend(
        self, draws: Draw, statistics: Arrays, inputs: Inputs, observer: Observer
    ) -> bool:
        gradients = statistics["n_steps"]
        spent = gradients.shape[1] >= MAX_DRAWS or gradients.sum(1).max() >= MAX_GRADIENTS
        if self.draws or spent or self._should_restart(statistics, inputs):
            return False
        watched = [x.reshape(*gradients.shape, -1) for x in observer.quantities(draws).values()]
        return not measure_mixing(np.concatenate(watched, axis=2)).good


def _require_finite(energy: np.ndarray) -> None:
    if not np.isfinite(energy).all():
        raise InputError(
            "The posterior density is not finite where NUTS is sampling. Check the prior's and "
            "the likelihood's options for extreme values, and leave standardizing on."
        )
