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
        return self._pruners[0].fewest

    @cached_property
    def by_default(self) -> FitResult:
        return self._joined([pruner.by_default for pruner in self._pruners])

    def prune(
        self, sigmas: float | None = None, tolerance: float | None = None, keep: int | None = None
    ) -> FitResult:
        if sigmas is not None or tolerance is not None:
            return self._joined([pruner.prune(sigmas, tolerance, keep) for pruner in self._pruners])
        if keep is None:
            return self.by_default
        return self._joined(self._sharing(whole("keep", keep, least=self.fewest)), f"keep={keep}")

    def _sharing(self, keep: int) -> list[FitResult]:
        """As many members as have room for what they need, since starved ones predict badly.

        The rest of `keep` is shared equally, and what one leaves unused goes to those after it.
        """
        needs = [structure.count_parameters(pruner.by_default) for pruner in self._pruners]
        count = max(1, int(np.sum(np.cumsum(needs) <= keep)))
        spare = keep - sum(needs[:count])
        members: list[FitResult] = []
        for pruner, need in zip(self._pruners[:count], needs, strict=False):
            members.append(pruner.prune(keep=need + spare // (count - len(members))))
            spare -= structure.count_parameters(members[-1]) - need
        return members

    def _joined(self, members: list[FitResult], rule: str | None = None) -> FitResult:
        """By default under the members' own rule."""
        result = self._result
        first = members[0]
        assert first.provenance.pruning
        size = sum(map(structure.count_parameters, members))
        pruning = Pruning(rule or first.provenance.pruning.rule, size)
        return replace(
            result,
            provenance=replace(result.provenance, pruning=pruning),
            draws={x: np.concatenate([one.draws[x] for one in members]) for x in first.draws},
            statistics={name: x[: len(members)] for name, x in result.statistics.items()},
        )


type AnyPruner = Pruner | MixturePruner


def pruner_for(result: FitResult) -> AnyPruner:
    return MixturePruner(result) if result.run.mixture else Pruner(result)
