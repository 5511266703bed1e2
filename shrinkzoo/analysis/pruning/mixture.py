"""Pruning a mixture of networks, one member at a time."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from shrinkzoo.analysis.pruning import structure
from shrinkzoo.analysis.pruning.pruner import Pruner
from shrinkzoo.analysis.result import FitResult, Pruning
from shrinkzoo.errors import whole


class MixturePruner:
    """As `Pruner`. Each member is judged by its own weights and its own loss."""

    def __init__(self, result: FitResult) -> None:
        self._result = result
        self._pruners = [Pruner(member) for member in structure.networks(result)]

    @property
    def fewest(self) -> int:
        return sum(pruner.fewest for pruner in self._pruners)

    @cached_property
    def by_default(self) -> FitResult:
        return self.prune()

    def prune(
        self, sigmas: float | None = None, tolerance: float | None = None, keep: int | None = None
    ) -> FitResult:
        if keep is None or sigmas is not None or tolerance is not None:
            members = [pruner.prune(sigmas, tolerance, keep) for pruner in self._pruners]
            assert members[0].provenance.pruning
            return self._joined(members, members[0].provenance.pruning.rule)
        return self._joined(self._sharing(whole("keep", keep, least=self.fewest)), f"keep={keep}")

    def _sharing(self, keep: int) -> list[FitResult]:
        """Members have equal shares, and what one leaves unused goes to those after it."""
        spare = keep - self.fewest
        members: list[FitResult] = []
        for pruner in self._pruners:
            share = spare // (len(self._pruners) - len(members))
            members.append(pruner.prune(keep=pruner.fewest + share))
            spare -= structure.count_parameters(members[-1]) - pruner.fewest
        return members

    def _joined(self, members: list[FitResult], rule: str) -> FitResult:
        result = self._result
        pruning = Pruning(rule, sum(map(structure.count_parameters, members)))
        draws = {x: np.concatenate([one.draws[x] for one in members]) for x in members[0].draws}
        return replace(result, provenance=replace(result.provenance, pruning=pruning), draws=draws)


type AnyPruner = Pruner | MixturePruner


def pruner_for(result: FitResult) -> AnyPruner:
    return MixturePruner(result) if result.run.mixture else Pruner(result)
