"""From a checked problem to a fit."""

import time
from dataclasses import dataclass, replace
from typing import Any

import jax

from shrinkzoo import __version__
from shrinkzoo.analysis.diagnostics import overdispersion
from shrinkzoo.analysis.fit import Fit
from shrinkzoo.analysis.posing import solve
from shrinkzoo.analysis.setup import Provenance, Setup
from shrinkzoo.errors import whole
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.auto import choose_method
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.tempering import Tempering, choose_tempering
from shrinkzoo.problem import Problem, is_auto
from shrinkzoo.progress import notify, progress_bar
from shrinkzoo.room import require_room
from shrinkzoo.runtime import Device, computing_on, find_device, random_key


@dataclass(frozen=True)
class Job:
    """A fit that has passed every check and is ready to run."""

    problem: Problem
    method: Method
    seed: int
    device: Device

    @classmethod
    def check(cls, problem: Problem, method: Any, seed: int, device: Any) -> "Job":
        if is_auto(method):
            method, notice = choose_method(problem.target)
            setup = replace(problem.setup, notices=[*problem.setup.notices, notice])
            problem = replace(problem, setup=setup)
        method = METHODS.resolve(method)
        method.validate(problem.target)
        require_room(method, problem.target)
        return cls(problem, method, whole("seed", seed, 0, 2**63 - 1), find_device(device))

    def would_repeat(self, fit: Fit) -> bool:
        """Whether running would only give this fit again."""
        source, wanted = fit._source, (str(self.method), self.seed, self.device.platform)
        return (
            (source.method, source.seed, source.device) == wanted
            and (source.version, source.pruning) == (__version__, None)
            and replace(fit._setup, notices=[]) == replace(self.problem.setup, notices=[])
        )

    def run(self, progress: bool | None) -> Fit:
        """The problem's notices are the caller's to give; those that arise here are given here."""
        problem, method, started = self.problem, self.method, time.perf_counter()
        with computing_on(self.device):  # a seed may need all 64 bits
            key = random_key(self.seed)
        title, double = (
            f"{problem.target.prior.name}, {method.name}",
            method.in_double(problem.target),
        )
        setup, target = problem.setup, problem.target
        with computing_on(self.device, double), progress_bar(title, progress) as report:
            if problem.may_temper:
                fold_key = jax.random.fold_in(key, 1)
                tempering = choose_tempering(method, jax.device_put(target), fold_key, report)
                setup, target = _noting(setup, tempering), tempering.heat(target)
            draws, posterior = solve(method, target, setup, problem.training, key, report)
        seconds = time.perf_counter() - started
        source = Provenance(
            str(method), self.seed, self.device.platform, seconds, posterior.run, None, __version__
        )
        fit = Fit(setup, source, problem.training, draws, posterior.statistics, posterior.mixing)
        fit._setup = replace(
            setup, notices=[*setup.notices, *posterior.notices, *overdispersion(fit)]
        )
        for notice in fit.notices[len(problem.setup.notices) :]:
            notify(notice)
        return fit


def _noting(setup: Setup, tempering: Tempering) -> Setup:
    if tempering == Tempering():
        return setup
    notice = (
        f"Tempered the likelihood with weight {tempering.weight:g}, as that did better in "
        "inner validation. Give likelihood_weight=1 for the plain posterior."
    )
    return replace(
        setup,
        likelihood_weight=tempering.weight,
        confidence=tempering.confidence,
        fingerprint=f"{setup.fingerprint} {tempering.weight:g} {tempering.confidence:g}",
        notices=[*setup.notices, notice],
    )
