"""From a checked problem to a fit."""

import time
from dataclasses import dataclass, replace
from typing import Any

import jax

from shrinkzoo.analysis.diagnostics import overdispersion
from shrinkzoo.analysis.setup import Provenance, Setup
from shrinkzoo.errors import InputError, whole
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.auto import choose_method
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.engine.replay import keeping
from shrinkzoo.inference.tuning.tempering import Tempering, choose_tempering
from shrinkzoo.runtime.devices import computing_on, find_device, find_mesh, name_of, random_key
from shrinkzoo.runtime.files import PathLike
from shrinkzoo.runtime.progress import notify, progress_bar
from shrinkzoo.version import __version__
from shrinkzoo.workflow.checkpoint import Checkpoint
from shrinkzoo.workflow.fit import Fit
from shrinkzoo.workflow.memory_estimate import require_room
from shrinkzoo.workflow.problem import Problem, is_auto
from shrinkzoo.workflow.target import solve


@dataclass(frozen=True)
class Job:
    """A fit that has passed every check and is ready to run."""

    problem: Problem
    method: Method
    seed: int
    device: Any  # by name if it has one, as that can be sent to another process

    @classmethod
    def check(cls, problem: Problem, method: Any, seed: int, device: Any) -> "Job":
        if is_auto(method):
            method, notice = choose_method(problem.target)
            setup = replace(problem.setup, notices=[*problem.setup.notices, notice])
            problem = replace(problem, setup=setup)
        method = METHODS.resolve(method)
        method.validate(problem.target)
        require_room(method, problem.target)
        device = name_of(device) if isinstance(device, jax.Device) else device
        find_device(device)
        if find_mesh(device) is not None and (
            problem.target.model.bagged or not method.takes_batches
        ):
            raise InputError(
                f"Only rows in minibatches can be shared among devices, which leaves out "
                f"{'bags' if method.takes_batches else method.name}. Give one device."
            )
        return cls(problem, method, whole("seed", seed, 0, 2**63 - 1), device)

    @property
    def platform(self) -> str:
        return find_device(self.device).platform

    def would_repeat(self, fit: Fit) -> bool:
        """Whether running would only give this fit again."""
        source, wanted = fit._source, (str(self.method), self.seed, self.platform)
        return (
            (source.method, source.seed, source.device) == wanted
            and (source.version, source.pruning) == (__version__, None)
            and replace(fit._setup, notices=[]) == replace(self.problem.setup, notices=[])
        )

    def run(self, progress: bool | None, checkpoint: PathLike | None = None) -> Fit:
        """The problem's notices are the caller's to give; those that arise here are given here."""
        problem, method, started = self.problem, self.method, time.perf_counter()
        with computing_on(self.device):  # a seed may need all 64 bits
            key = random_key(self.seed)
        title, double = (
            f"{problem.target.prior.name}, {method.name}",
            method.in_double(problem.target),
        )
        setup, target = problem.setup, replace(problem.target, mesh=find_mesh(self.device))
        with (
            keeping(self._journal(checkpoint)),
            computing_on(self.device, double),
            progress_bar(title, progress) as report,
        ):
            if problem.may_temper:
                fold_key = jax.random.fold_in(key, 1)
                tempering = choose_tempering(method, jax.device_put(target), fold_key, report)
                setup, target = _noting(setup, tempering), tempering.heat(target)
            draws, posterior = solve(method, target, setup, problem.training, key, report)
        seconds = time.perf_counter() - started
        source = Provenance(
            str(method), self.seed, self.platform, seconds, posterior.run, None, __version__
        )
        fit = Fit(setup, source, problem.training, draws, posterior.statistics, posterior.mixing)
        fit._setup = replace(
            setup, notices=[*setup.notices, *posterior.notices, *overdispersion(fit)]
        )
        for notice in fit.notices[len(problem.setup.notices) :]:
            notify(notice)
        return fit

    def _journal(self, folder: PathLike | None) -> Checkpoint | None:
        if folder is None:
            return None
        if find_mesh(self.device) is not None and jax.process_count() > 1:
            raise InputError("A fit over several hosts cannot keep a checkpoint.")
        choices = self.problem.may_temper, str(self.method), self.seed, self.platform, __version__
        # No text shows a module's first values, or a schedule's.
        values = [float(array.sum()) for array in self.problem.setup.model.start().values()]
        if callable(schedule := self.method.options().get("learning_rate")):
            values += [float(schedule(jax.numpy.asarray(2**power - 1))) for power in range(21)]
        return Checkpoint(folder, f"{self.problem.setup.fingerprint} {choices} {values}")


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
