"""What Markov chain methods share: their options, and drawing until the chains have mixed."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from shrinkzoo.errors import whole
from shrinkzoo.inference.base import KEPT_BYTES, Arrays, Method, Observer, Posterior, Run
from shrinkzoo.inference.engine.loop import Loop, concatenate
from shrinkzoo.inference.engine.mixing import Mixing, measure_mixing
from shrinkzoo.models.joint import Target

FIRST_DRAWS = 1000
_MAX_KEPT = 10_000_000  # weights × draws, beyond which a run that extends itself is thinned


@dataclass(frozen=True, kw_only=True)
class Sampler(Method):
    """Left out, `draws` per chain grows from 1,000 until R-hat and ESS are good."""

    max_draws: ClassVar[int]
    growth: ClassVar[float]
    precedence: ClassVar[int]  # among ground truths, lowest first
    chains: int = 4
    warmup: int = 1000
    draws: int | None = None

    def __post_init__(self) -> None:
        self.check(whole, "chains", most=1024)
        self.check(whole, "warmup", least=0)
        self.check(whole, "draws", least=4)

    @abstractmethod
    def spent(self, statistics: Arrays, inputs: Any) -> np.ndarray:
        """The share of each chain's budget that a chunk of draws took."""

    def memory(self, target: Target) -> float:
        return KEPT_BYTES * target.num_weights * self.chains * (self.draws or FIRST_DRAWS)

    def inspect(self, statistics: Arrays) -> None:
        """Raise if a chunk shows that there is no use in going on."""

    def abandons(self, posterior: Posterior, inputs: Any) -> bool:
        """Whether more draws with these inputs would be wasted."""
        return False

    def sample(self, kernel: Any, inputs: Any, key: Array, observer: Observer) -> Posterior:
        loop = Loop(kernel, inputs, key, self.chains)
        for done, (_, statistics) in loop.run(inputs, self.warmup):
            self.inspect(statistics)
            observer.progress("warming up", done, self.warmup)
        kept, have, want, thin = [], 0, self.draws or FIRST_DRAWS, 1
        divergences, spent = 0, np.zeros(self.chains)
        while True:
            for done, (draws, statistics) in loop.run(inputs, want - have):
                self.inspect(statistics)
                divergences += int(statistics["diverging"].sum())
                spent += self.spent(statistics, inputs)
                start = have + done - statistics["diverging"].shape[1]
                kept.append(_every(thin, (draws, statistics), start))
                observer.progress("sampling", have + done, want)
            kept, have = [concatenate(kept, axis=1)], want
            chains = "vectorized" if loop.vectorized else "threads"
            run = Run(True, self.warmup + have, chains, divergences, thin, self.precedence)
            posterior = Posterior(*kept[0], run)
            last = self.draws or have >= self.max_draws or spent.max() >= 1
            if last or self.abandons(posterior, inputs):
                return posterior
            if mixing := _good_mixing(observer.quantities(posterior.draws)):
                return posterior._replace(mixing=mixing)
            want = min(round(self.growth * want), self.max_draws)
            if inputs.target.num_weights * self.chains * want / thin > _MAX_KEPT:
                kept, thin = [_every(2, kept[0], 0)], 2 * thin


def _good_mixing(quantities: np.ndarray) -> Mixing | None:
    # The global variables come last and are the slowest, so they often spare the rest.
    if quantities.shape[2] > 100 and measure_mixing(quantities[..., -5:]).bad.any():
        return None
    mixing = measure_mixing(quantities)
    return mixing if mixing.good else None


def _every[T](thin: int, chunk: T, start: int) -> T:
    """The draws of a chunk that begins at draw `start`, whose numbers are multiples of `thin`."""
    return jax.tree.map(lambda draws: draws[:, -start % thin :: thin].copy(), chunk)
