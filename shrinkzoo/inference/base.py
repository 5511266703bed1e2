"""What a method takes and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np
from jax import Array

from shrinkzoo.choices import Choice
from shrinkzoo.errors import InputError
from shrinkzoo.inference.engine.mixing import Mixing
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.models.packed import PackedDraws

type Progress = Callable[[str, int, int], None]  # stage, steps done, steps planned
type Rehearsal = Callable[[Target, Array, Progress], Draw]  # a short run, giving a few draws

KEPT_BYTES = 56  # for one draw of one weight: with its local scale, and copies in other units


class Quantities:
    """What must have mixed in a sampler: parts on axes (chain, draw, quantity), side by side."""

    def __init__(self, names: list[str], *parts: np.ndarray | PackedDraws) -> None:
        self.names = names
        self.parts = parts

    @property
    def draws(self) -> np.ndarray:
        """All in one array."""
        return np.asarray(self.parts[0]) if len(self.parts) == 1 else np.concatenate(self.parts, 2)

    def take(self, places: np.ndarray) -> np.ndarray:
        """The draws of a few, whose places ascend."""
        taken = []
        for part in self.parts:
            own = places[(places >= 0) & (places < part.shape[2])]
            values = part.columns(own) if isinstance(part, PackedDraws) else part[..., own]
            taken.append(values.reshape(*part.shape[:2], len(own)))
            places = places - part.shape[2]
        return np.concatenate(taken, axis=2)


class Observer(NamedTuple):
    """How a running method is watched."""

    progress: Progress
    quantities: Callable[[Draw], Quantities]
    inputs: list[str]  # their names, for messages


@dataclass(frozen=True)
class Checks:
    """A method's verdict on its own run. `Diagnostics` describes the fields."""

    converged: bool
    problems: tuple[str, ...]  # if there is any, the run is not to be trusted
    steps: int
    draws: int
    r_hat: float | None = None
    ess: float | None = None
    divergences: int | None = None
    chains: int | None = None
    chain_method: str | None = None
    k_hat: float | None = None
    ess_tail: float | None = None
    discrepancy: float | None = None


@dataclass(frozen=True)
class Run:
    """How a method went, and what its draws are. Analysis knows no more of it than this."""

    checks: Checks
    sampled: bool = False  # Markov chains on the posterior itself
    exact: bool = False  # independent draws from the posterior itself
    precedence: int = 1  # among reference posteriors, lowest first
    point: bool = False  # one estimate, with no uncertainty
    separate: bool = False  # whether its chains or members each number a network's units anew
    mixture: bool = False  # whether all those members are pruned, counted and exported
    has_sds: bool = True  # whether the spread of a weight's draws tells how sure it is
    loss: list[tuple[int, float]] = field(default_factory=list)  # step, mean loss


class Posterior(NamedTuple):
    """Draws on leading axes (chain, draw), with the method's statistics for each.

    Samplers give "diverging", "energy" and the like; approximations give "log_ratio", log p/q,
    unless they are too large for it.
    """

    draws: Draw
    statistics: Arrays
    run: Run
    notices: tuple[str, ...] = ()  # what the method chose on the user's behalf
    mixing: Mixing | None = None  # of the observer's quantities, if the method measured it

    def with_problem(self, problem: str, converged: bool = True) -> "Posterior":
        """No longer trusted, and perhaps no longer `converged`."""
        checks = self.run.checks
        problems = (problem, *checks.problems)
        checks = replace(checks, converged=converged and checks.converged, problems=problems)
        return self._replace(run=replace(self.run, checks=checks))


@dataclass(frozen=True, kw_only=True)
class Method(Choice, ABC):
    """A way from a target to its posterior.

    One that iterates has `prepare(target, key)`, which gives the loop's `Algorithm` and its inputs.
    """

    variational: ClassVar[bool] = False
    takes_batches: ClassVar[bool] = False  # if so, rows can be streamed, and shared among devices
    takes_hierarchies: ClassVar[bool] = False  # group-level terms and smooths
    design_copies: ClassVar[int] = 4  # that it makes of the design matrix, at its peak
    own_prior: ClassVar[str | None] = None  # stands in for the model's default

    def require_served(self, target: Target) -> None:
        """Raise `InputError` if this method cannot serve the target. Computes nothing."""
        if target.layout.is_hierarchical and not self.takes_hierarchies:
            raise InputError(
                f"{self.name} cannot learn the sd of a group-level term or a smooth. Use gibbs, "
                "nuts, ep, svi or vadam."
            )
        self.validate(target)

    def validate(self, target: Target) -> None:
        """Its own part of `require_served`."""
        if not (target.prior.proper or target.prior.flat or self.variational):
            raise InputError(
                f"The {target.prior.name} prior has an improper posterior, which {self.name} "
                "cannot sample. Use variational-dropout or vadam, or a prior such as horseshoe."
            )
        if target.prior.flat and not target.model.convex:
            raise InputError(
                f"The {target.prior.name} prior gives a network no posterior. Use it with map, or "
                "use a proper prior such as normal or ard."
            )

    def rehearsal(self, target: Target) -> Rehearsal | None:
        """For trying a tempered likelihood on inner folds. None unless tempering can help it."""
        return None

    def under_gaussian_prior(self) -> "Method":
        """What stands in for it when an earlier posterior is the prior."""
        return self

    def keeps_sparse(self, target: Target) -> bool:
        """Whether it can do without a dense copy of a sparse design."""
        return self.takes_batches

    def in_double(self, target: Target) -> bool:
        """Whether to compute in float64."""
        return True

    def seconds(self, target: Target) -> float:
        """Roughly how long it takes on a CPU, if `auto` is to weigh that. It follows no clock."""
        raise NotImplementedError

    @abstractmethod
    def memory(self, target: Target) -> float:
        """Roughly its peak in bytes, besides the data and its `design_copies`."""

    @abstractmethod
    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        """Find the posterior."""
