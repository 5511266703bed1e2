"""What Markov chain methods share: their options, and drawing until the chains have mixed."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jax import Array

from shrinkzoo.errors import whole
from shrinkzoo.inference.base import Method, Observer, Posterior, Run
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.diagnostics import Remedies, Tally, diagnose_chains, too_divergent
from shrinkzoo.inference.mcmc.modes.check import check_modes
from shrinkzoo.inference.mcmc.modes.survey import search_for
from shrinkzoo.inference.mcmc.runner import ChainRunner
from shrinkzoo.inference.mcmc.trace import Trace, trace_memory
from shrinkzoo.inference.mcmc.watch import Watch
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors import Prior
from shrinkzoo.runtime.parallel import count_cores

FIRST_DRAWS = 1000
_MAX_KEPT = 10_000_000  # stored coefficients, beyond which a run that extends itself is thinned


@dataclass(frozen=True, kw_only=True)
class Sampler(Method):
    """Left out, `draws` per chain grows from 1,000 until R-hat and ESS are good."""

    max_draws: ClassVar[int]
    growth: ClassVar[float]
    precedence: ClassVar[int]  # among reference posteriors, lowest first
    takes_hierarchies = True
    design_copies = 1  # the search's
    chains: int = 4
    warmup: int = 1000
    draws: int | None = None

    def __post_init__(self) -> None:
        self.check(whole, "chains", most=1024)
        self.check(whole, "warmup", least=0)
        self.check(whole, "draws", least=4)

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
        first = self.chains * (self.draws or FIRST_DRAWS)
        return trace_memory(target, first, first if self.draws else 2 * first)

    def seconds(self, target: Target) -> float:
        steps = self.chains * (self.warmup + (self.draws or FIRST_DRAWS))
        return steps * self.step_seconds(target) / min(self.chains, count_cores())

    def step_seconds(self, target: Target) -> float:
        """Roughly, for one chain."""
        raise NotImplementedError

    def spent(self, statistics: Arrays) -> np.ndarray:
        """The share of each chain's budget that a chunk took, if steps vary in cost."""
        return np.zeros(self.chains)

    def inspect(self, statistics: Arrays) -> None:
        """Raise if a chunk shows that there is no use in going on."""

    def sample(
        self,
        runner: ChainRunner,
        target: Target,
        observer: Observer,
        has_fallback: bool = False,
        has_modes: bool = False,
        affordable: float = np.inf,
    ) -> Posterior:
        """With a fallback, a run that diverges often is not extended.

        Nor is one whose chains keep to different modes, where it `has_modes` to jump between,
        nor one that has as many draws as are `affordable`.
        """
        for done, (_, statistics) in runner.run(self.warmup):
            self.inspect(statistics)
            observer.progress("warming up", done, self.warmup)
        want = self.draws or FIRST_DRAWS
        trace = Trace(target, self.chains * want)
        watch = Watch(observer.quantities)
        divergences = 0
        spent = np.zeros(self.chains)
        while True:
            for _, (draws, statistics) in runner.run(want - trace.length):
                self.inspect(statistics)
                divergences += int(statistics["diverging"].sum())
                spent += self.spent(statistics)
                trace.append(draws, statistics)
                observer.progress("sampling", trace.length, want)
            is_last = self.draws or want >= min(self.max_draws, affordable) or spent.max() >= 1
            if is_last or (has_fallback and too_divergent(divergences, self.chains * want)):
                names, mixing = watch.measure(trace)
                break
            found = watch.check(trace, stop_if_apart=has_modes)
            if found:
                names, mixing = found
                break
            want = min(round(self.growth * want), self.max_draws)
            kept = want / trace.thin
            is_large = trace.stored_per_draw * self.chains * kept > _MAX_KEPT
            if is_large and kept >= 2 * FIRST_DRAWS:  # fewer could not show that they have mixed
                trace.halve()
                watch.halve()
        draws, statistics = trace.whole()
        counted = trace.thin * statistics["diverging"].shape[1]
        tally = Tally(self.chains, self.warmup + want, counted, divergences, runner.placement)
        checks = diagnose_chains(self.remedies(target.prior), tally, names, mixing)
        run = Run(checks, sampled=True, precedence=self.precedence)
        return Posterior(draws, statistics, run, mixing=mixing)
