"""From a checked problem to a fit."""

import time
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from shrinkzoo.analysis.fit import Fit
from shrinkzoo.analysis.setup import Provenance, Setup
from shrinkzoo.analysis.summary import watch
from shrinkzoo.analysis.units import to_user_units
from shrinkzoo.errors import whole
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.base import Method, Observer
from shrinkzoo.inference.tempering import Tempering, choose_tempering
from shrinkzoo.models.joint import Draw
from shrinkzoo.problem import Problem, is_auto
from shrinkzoo.progress import notify, progress_bar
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
        method = METHODS.resolve(problem.target.model.default_method if is_auto(method) else method)
        method.validate(problem.target)
        return cls(problem, method, whole("seed", seed, 0, 2**63 - 1), find_device(device))

    def run(self, progress: bool | None) -> Fit:
        """The problem's notices are the caller's to give; those that arise here are given here."""
        problem, method, started = self.problem, self.method, time.perf_counter()
        with computing_on(self.device):  # a seed may need all 64 bits
            key = random_key(self.seed)
        title, double = (
            f"{problem.target.prior.name}, {method.name}",
            method.in_double(problem.target),
        )
        with computing_on(self.device, double), progress_bar(title, progress) as report:
            target, tempering = jax.device_put(problem.target), Tempering()
            if problem.may_temper:
                tempering = choose_tempering(method, target, jax.random.fold_in(key, 1), report)
            posterior = method.run(tempering.heat(target), key, Observer(report, self._watch))
        seconds = time.perf_counter() - started
        setup = _noting(problem.setup, tempering, posterior.notices)
        source = Provenance(str(method), self.seed, self.device.platform, seconds, posterior.run)
        draws = to_user_units(tempering.calibrate(posterior.draws, problem.target), setup)
        fit = Fit(setup, source, problem.training, draws, posterior.statistics)
        for notice in setup.notices[len(problem.setup.notices) :]:
            notify(notice)
        return fit

    def _watch(self, draws: Draw) -> np.ndarray:
        setup = self.problem.setup
        kept = to_user_units(draws._replace(local_scales={}), setup)
        return watch(kept, setup, self.problem.training).draws


def _noting(setup: Setup, tempering: Tempering, notices: tuple[str, ...]) -> Setup:
    setup = replace(setup, notices=[*setup.notices, *notices])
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
