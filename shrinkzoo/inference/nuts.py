"""NUTS, the ground truth."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array

from shrinkzoo.errors import InputError, positive, whole
from shrinkzoo.inference.base import Method, Observer, Posterior, Run
from shrinkzoo.inference.indicators import find_neighbours
from shrinkzoo.inference.loop import Loop, concatenate
from shrinkzoo.inference.mixing import MAX_DIVERGENT_SHARE, measure_mixing
from shrinkzoo.inference.nuts_kernel import Inputs, NutsKernel
from shrinkzoo.inference.pilot import fit_pilot
from shrinkzoo.inference.whitening import pilot_for_whitening
from shrinkzoo.models.joint import Target

FIRST_DRAWS = 1000
MAX_DRAWS = 8000
MAX_GRADIENTS = 1_000_000
TARGET_ACCEPTS = (0.9, 0.99)
_MAX_DENSE_WEIGHTS = 30
_MAX_NETWORK_WEIGHTS = 5000
_MAX_KEPT = 10_000_000  # weights × draws, beyond which a run that extends itself is thinned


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

    def validate(self, target: Target) -> None:
        super().validate(target)
        if not target.model.identified and target.num_weights > _MAX_NETWORK_WEIGHTS:
            raise InputError(
                f"nuts serves networks of up to {_MAX_NETWORK_WEIGHTS:,} weights, but this one has "
                f"{target.num_weights:,}. Use fewer hidden units, or a method such as vadam."
            )

    def prepare(self, target: Target, key: Array) -> tuple[NutsKernel, Inputs]:
        few = target.num_weights <= _MAX_DENSE_WEIGHTS
        kernel = NutsKernel(self.warmup, self.max_tree_depth, few and self.warmup >= 500)
        neighbours = (
            find_neighbours(target) if target.point_masses and target.model.identified else None
        )
        target_accept = self.target_accept or TARGET_ACCEPTS[0]
        pilot = pilot_for_whitening(target, fit_pilot(target, key))
        return kernel, Inputs(target, pilot, target_accept, neighbours)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        pilot_key, key = jax.random.split(key)
        kernel, inputs = self.prepare(target, pilot_key)
        posterior = self._sample(kernel, inputs, key, observer)
        if self._should_restart(posterior, inputs):
            inputs = inputs._replace(target_accept=TARGET_ACCEPTS[1])
            posterior = self._sample(kernel, inputs, key, observer)
        return posterior

    def _sample(
        self, kernel: NutsKernel, inputs: Inputs, key: Array, observer: Observer
    ) -> Posterior:
        loop = Loop(kernel, inputs, key, self.chains)
        for done, _ in loop.run(inputs, self.warmup):
            observer.progress("warming up", done, self.warmup)
        kept, have, want, thin = [], 0, self.draws or FIRST_DRAWS, 1
        divergences, gradients = 0, np.zeros(self.chains)
        while True:
            for done, (draws, statistics) in loop.run(inputs, want - have):
                _require_finite(statistics["energy"])
                divergences += int(statistics["diverging"].sum())
                gradients += statistics["n_steps"].sum(1)
                start = have + done - statistics["energy"].shape[1]
                kept.append(_every(thin, (draws, statistics), start))
                observer.progress("sampling", have + done, want)
            kept, have = [concatenate(kept, axis=1)], want
            chains = "vectorized" if loop.vectorized else "threads"
            run = Run(True, self.warmup + have, chains, divergences, thin)
            posterior = Posterior(*kept[0], run)
            spent = self.draws or have >= MAX_DRAWS or gradients.max() >= MAX_GRADIENTS
            if spent or self._should_restart(posterior, inputs) or _has_mixed(posterior, observer):
                return posterior
            want *= 2
            if inputs.target.num_weights * self.chains * want / thin > _MAX_KEPT:
                kept, thin = [_every(2, kept[0], 0)], 2 * thin

    def _should_restart(self, posterior: Posterior, inputs: Inputs) -> bool:
        may = not (self.target_accept or self.draws) and inputs.target_accept < TARGET_ACCEPTS[1]
        transitions = posterior.statistics["diverging"].size * posterior.run.thin
        return may and posterior.run.divergences >= MAX_DIVERGENT_SHARE * transitions


def _has_mixed(posterior: Posterior, observer: Observer) -> bool:
    return measure_mixing(observer.quantities(posterior.draws)).good


def _every[T](thin: int, chunk: T, start: int) -> T:
    """The draws of a chunk that begins at draw `start`, whose numbers are multiples of `thin`."""
    return jax.tree.map(lambda draws: draws[:, -start % thin :: thin].copy(), chunk)


def _require_finite(energy: np.ndarray) -> None:
    if not np.isfinite(energy).all():
        raise InputError(
            "The posterior density is not finite where NUTS is sampling. Check the prior's and "
            "the likelihood's options for extreme values, and leave standardizing on."
        )
