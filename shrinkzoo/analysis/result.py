"""`FitResult`: all that a fit holds, as frozen data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from weakref import WeakKeyDictionary

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.inference.base import Run
from shrinkzoo.inference.engine.mixing import Mixing
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.rows import Rows


@dataclass(frozen=True)
class Pruning:
    rule: str
    num_parameters: int


@dataclass(frozen=True)
class Provenance:
    """How the posterior was found."""

    method: str
    seed: int
    device: str
    seconds: float
    run: Run  # before any pruning
    version: str | None  # of shrinkzoo
    pruning: Pruning | None = None


@dataclass(frozen=True, eq=False)
class FitResult:
    setup: Setup
    provenance: Provenance
    rows: Rows  # for training: the inputs encoded, and the rest in the user's units
    draws: Arrays  # on axes (chain, draw), as `units` describes
    statistics: Arrays  # the method's, for each draw
    mixing: Mixing | None = None  # of `summary.watch`, if the method has measured it already

    @property
    def run(self) -> Run:
        return self.provenance.run

    @property
    def shape(self) -> tuple[int, ...]:
        """(chains, draws)."""
        return self.draws[self.setup.model.arrays[0]].shape[:2]

    @property
    def num_members(self) -> int:
        """Of a variational mixture. Any other fit counts as one."""
        return self.shape[0] if self.run.mixture else 1

    @property
    def is_posterior(self) -> bool:
        """False for a pruned fit or a point estimate, which no reference posterior can judge."""
        return not (self.provenance.pruning or self.run.point)

    @property
    def has_coefficient_posterior(self) -> bool:
        """Whether it can speak for its predictors by their credible intervals."""
        return self.setup.has_coefficients and self.is_posterior

    @property
    def has_many_networks(self) -> bool:
        """Whether its chains or members each number their hidden units in their own way."""
        return (self.run.sampled or self.run.separate) and not self.setup.has_coefficients

    @property
    def choices(self) -> tuple[str, str, str, str]:
        """The model, likelihood, prior and method, as text."""
        setup = self.setup
        return str(setup.model), str(setup.likelihood), setup.prior.text, self.provenance.method


def once_per_result[T](function: Callable[[FitResult], T]) -> Callable[[FitResult], T]:
    """Remember its answer for as long as the result lives. The answer must not hold the result."""
    answers: WeakKeyDictionary[FitResult, T] = WeakKeyDictionary()

    @wraps(function)
    def remembered(result: FitResult) -> T:
        if result not in answers:
            answers[result] = function(result)
        return answers[result]

    return remembered
