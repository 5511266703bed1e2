"""What Markov chain methods share: their options, and drawing until the chains have mixed."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np
from jax import Array

from shrinkzoo.errors import whole
from shrinkzoo.inference.base import KEPT_BYTES, Method, Observer, Posterior, Run
from shrinkzoo.inference.engine.loop import concatenate
from shrinkzoo.inference.engine.mixing import Mixing, measure_mixing
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.diagnostics import Remedies, Tally, diagnose_chains, too_divergent
from shrinkzoo.inference.mcmc.modes.check import check_modes
from shrinkzoo.inference.mcmc.modes.survey import search_for
from shrinkzoo.inference.mcmc.runner import ChainRunner
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors import Prior

FIRST_DRAWS = 1000
_APART = 1.5  # an R-hat that only chains in different places reach
_MAX_KEPT = 10_000_000  # weights × draws, beyond which a run that extends itself is thinned


@dataclass(frozen=True, kw_only=True)
class Sampler(Method):
    """Left out, `draws` per chain grows from 1,000 until R-hat and ESS are good."""

    max_draws: ClassVar[int]
    growth: ClassVar[float]
    precedence: ClassVar[int]  # among reference posteriors, lowest first
    chains: int = 4
    warmup: int = 1000
    draws: int | None = None

    def __post_init__(self) -> None:
        self.check(whole, "chains", most=1024)
        self.check(whole, "warmup", least=0)
        self.check(whole, "draws", least=4)

    @abstractmethod
    def spent(self, statistics: Arrays, target: Target) -> np.ndarray:
        """The share of each chain's budget that a chunk of draws took."""

    @abstractmethod
    def draw(
        self, target: Target, key: Array, observer: Observer, search: Search | None
    ) -> Posterior:
        """Run the chains, by `sample`. The search has fits of a linear model to start them from."""

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        search = search_for(target)
        posterior = self.draw(target, key, observer, search)
        return check_modes(posterior, target, search, observer.inputs)

    def divergence_remedies(self) -> list[str]:
        """Besides another prior."""
        return []

    def remedies(self, prior: Prior | None) -> Remedies:
        lighter = []
        if prior is None or prior.heavy_tailed:
            lighter = ["use a prior with lighter tails such as regularized-horseshoe"]
        advice = ", or ".join([*self.divergence_remedies(), *lighter])
        return Remedies(self.name, "".join(lighter), f"{advice[:1].upper()}{advice[1:]}.")

    def memory(self, target: Target) -> float:
        return KEPT_BYTES * target.num_weights * self.chains * (self.draws or FIRST_DRAWS)

    def inspect(self, statistics: Arrays) -> None:
        """Raise if a chunk shows that there is no use in going on."""

    def sample(
        self,
        runner: ChainRunner,
        target: Target,
        observer: Observer,
        has_fallback: bool = False,
        has_modes: bool = False,
    ) -> Posterior:
        """With a fallback, a run that diverges often is not extended.

        Nor is one whose chains keep to different modes, where it `has_modes` to jump between.
        """
        for done, (_, statistics) in runner.run(self.warmup):
            self.inspect(statistics)
            observer.progress("warming up", done, self.warmup)
        chunks = []
        have = 0
        want = self.draws or FIRST_DRAWS
        thin = 1
        divergences = 0
        spent = np.zeros(self.chains)
        while True:
            for done, (draws, statistics) in runner.run(want - have):
                self.inspect(statistics)
                divergences += int(statistics["diverging"].sum())
                spent += self.spent(statistics, target)
                start = have + done - statistics["diverging"].shape[1]
                chunks.append(_every(thin, (draws, statistics), start))
                observer.progress("sampling", have + done, want)
            have = want
            chunks = [concatenate(chunks, axis=1)]
            draws, statistics = chunks[0]
            names, quantities = observer.quantities(draws)
            is_last = self.draws or have >= self.max_draws or spent.max() >= 1
            is_last = is_last or (has_modes and _are_apart(quantities))
            if is_last or (has_fallback and too_divergent(divergences, self.chains * have)):
                mixing = measure_mixing(quantities)
                break
            good = _good_mixing(quantities)
            if good:
                mixing = good
                break
            del quantities
            want = min(round(self.growth * want), self.max_draws)
            if target.num_weights * self.chains * want / thin > _MAX_KEPT:
                chunks = [_every(2, chunks[0], 0)]
                thin *= 2
        counted = thin * statistics["diverging"].shape[1]
        tally = Tally(self.chains, self.warmup + have, counted, divergences, runner.placement)
        checks = diagnose_chains(self.remedies(target.prior), tally, names, mixing)
        run = Run(checks, sampled=True, precedence=self.precedence)
        return Posterior(draws, statistics, run, mixing=mixing)


def _good_mixing(quantities: np.ndarray) -> Mixing | None:
    # The global variables come last and are the slowest, so they often spare the rest.
    if quantities.shape[2] > 100 and measure_mixing(quantities[..., -5:]).bad.any():
        return None
    mixing = measure_mixing(quantities)
    return mixing if mixing.good else None


def _are_apart(quantities: np.ndarray) -> bool:
    return bool(np.any(measure_mixing(quantities[..., -5:]).r_hat > _APART))


def _every[T](thin: int, chunk: T, start: int) -> T:
    """The draws of a chunk that begins at draw `start`, whose numbers are multiples of `thin`."""
    return jax.tree.map(lambda draws: draws[:, -start % thin :: thin].copy(), chunk)
