"""From a checked problem to a result. Fits, folds and updates all go through `Job.solve`."""

import time
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
from jax import Array

from shrinkzoo.analysis.comparison.identity import same_posterior
from shrinkzoo.analysis.diagnostics import misfit_notices
from shrinkzoo.analysis.result import FitResult, Provenance
from shrinkzoo.analysis.summary import watch
from shrinkzoo.choices import is_auto
from shrinkzoo.errors import InputError, whole
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.auto import choose_method
from shrinkzoo.inference.base import Method, Observer, Progress, Quantities
from shrinkzoo.inference.engine.replay import keeping
from shrinkzoo.inference.tuning.tempering import Tempering, choose_tempering
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Draw
from shrinkzoo.runtime.devices import computing_on, find_device, find_mesh, name_of, random_key
from shrinkzoo.runtime.files import PathLike
from shrinkzoo.runtime.gpu_settings import seed_notices
from shrinkzoo.runtime.progress import notify, progress_bar
from shrinkzoo.version import __version__
from shrinkzoo.workflow.checkpoint import Checkpoint
from shrinkzoo.workflow.memory_estimate import has_room, require_room
from shrinkzoo.workflow.problem import Problem
from shrinkzoo.workflow.target import kept_draws


@dataclass(frozen=True)
class Job:
    """A fit that is ready to run."""

    problem: Problem
    method: Method
    seed: int
    device: Any = None  # by name if it has one, as that can be sent to another process
    refit: int | None = None  # numbers a fold or an update, to give it its own random numbers

    @classmethod
    def check(
        cls, problem: Problem, method: object, seed: int, device: Any, refit: int | None = None
    ) -> Self:
        """Raises `InputError` unless the method can serve the problem, there and in this memory."""
        device = name_of(device) if isinstance(device, jax.Device) else device
        with computing_on(device):
            if is_auto(method):
                method, notice = choose_method(problem.target, has_room)
                problem = problem.noting(notice)
            resolved = METHODS.resolve(method)
            resolved.require_served(problem.target)
            require_room(resolved, problem.target)
        shareable = resolved.takes_batches and not problem.target.model.bagged
        if find_mesh(device) is not None and not shareable:
            raise InputError(
                f"Only rows in minibatches can be shared among devices, which leaves out "
                f"{'bags' if resolved.takes_batches else resolved.name}. Give one device."
            )
        return cls(problem, resolved, whole("seed", seed, 0, 2**63 - 1), device, refit)

    @property
    def platform(self) -> str:
        return find_device(self.device).platform

    def would_repeat(self, result: FitResult) -> bool:
        """Whether running would only give this result again."""
        found = result.provenance
        setup = self.problem.setup
        return (
            (found.method, found.seed, found.device) == (str(self.method), self.seed, self.platform)
            and (found.version, found.pruning) == (__version__, None)
            and replace(result.setup, notices=[], prior=setup.prior) == replace(setup, notices=[])
            and same_posterior((result.setup, result.rows), (setup, self.problem.rows))
        )

    def run(self, progress: bool | None, checkpoint: PathLike | None = None) -> FitResult:
        """`solve` for a user to watch. The problem's own notices are the caller's to give."""
        title = f"{self.problem.target.prior.name}, {self.method.name}"
        with keeping(self._journal(checkpoint)), progress_bar(title, progress) as report:
            result = self.solve(report)
        notices = [*result.setup.notices, *misfit_notices(result), *seed_notices(self.platform)]
        for notice in notices[len(self.problem.setup.notices) :]:
            notify(notice)
        return replace(result, setup=replace(result.setup, notices=notices))

    def solve(self, progress: Progress) -> FitResult:
        started = time.perf_counter()
        key = self._key()
        target = replace(self.problem.target, mesh=find_mesh(self.device))
        with computing_on(self.device):
            if target.mesh is not None or not self.method.keeps_sparse(target):
                target = target.densified()
        problem = replace(self.problem, target=target)

        def quantities(draws: Draw) -> Quantities:
            kept = self._kept(draws._replace(local_scales={}), problem)
            return watch(kept, problem.setup, problem.rows)

        with computing_on(self.device, self.method.in_double(target)):
            if problem.may_temper:
                fold_key = jax.random.fold_in(key, 1)
                tempering = choose_tempering(
                    self.method, jax.device_put(target), fold_key, progress
                )
                problem = _tempered(problem, tempering)
            observer = Observer(progress, quantities, problem.setup.features.names)
            posterior = self.method.run(jax.device_put(problem.target), key, observer)
            calibration = Tempering(confidence=problem.setup.confidence)
            calibrated = calibration.calibrate(posterior.draws, problem.target)
            draws = self._kept(calibrated, problem)
        if problem.expansion:
            for text in problem.expansion.problems(
                draws, self.seed, problem.setup.likelihood_weight
            ):
                posterior = posterior.with_problem(text)
        provenance = Provenance(
            method=str(self.method),
            seed=self.seed,
            device=self.platform,
            seconds=time.perf_counter() - started,
            run=posterior.run,
            version=__version__,
        )
        setup = problem.noting(*posterior.notices).setup
        return FitResult(
            setup, provenance, problem.rows, draws, posterior.statistics, posterior.mixing
        )

    def _kept(self, draws: Draw, problem: Problem) -> Arrays:
        kept = kept_draws(draws, problem.target, problem.setup)
        if problem.expansion is None:
            return kept
        return problem.expansion.completed(kept, self.seed, problem.setup.likelihood_weight)

    def _key(self) -> Array:
        with computing_on(self.device):  # a seed may need all 64 bits
            key = random_key(self.seed)
            return key if self.refit is None else jax.random.fold_in(key, self.refit)

    def _journal(self, folder: PathLike | None) -> Checkpoint | None:
        if folder is None:
            return None
        if find_mesh(self.device) is not None and jax.process_count() > 1:
            raise InputError("A fit over several hosts cannot keep a checkpoint.")
        choices = self.problem.may_temper, str(self.method), self.seed, self.platform, __version__
        # No text shows a module's first values, or a schedule's.
        values = [float(array.sum()) for array in self.problem.setup.model.start().values()]
        schedule = self.method.options().get("learning_rate")
        if callable(schedule):
            values += [float(schedule(jax.numpy.asarray(2**power - 1))) for power in range(21)]
        return Checkpoint(folder, f"{self.problem.fingerprint} {choices} {values}")


def _tempered(problem: Problem, tempering: Tempering) -> Problem:
    if tempering == Tempering():
        return problem
    problem = replace(problem, target=tempering.heat(problem.target))
    problem = problem.changed(likelihood_weight=tempering.weight, confidence=tempering.confidence)
    return problem.noting(
        f"Tempered the likelihood with weight {tempering.weight:g}, as that did better in "
        "inner validation. Give likelihood_weight=1 for the plain posterior."
    )
