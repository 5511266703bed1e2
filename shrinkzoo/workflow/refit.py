"""Fitting a result's model again: for K-fold cross-validation, and for updates."""

from contextlib import closing
from functools import partial

import numpy as np

from shrinkzoo.analysis.comparison.loo import Validation
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.errors import InputError, whole
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.base import Method, Progress
from shrinkzoo.inference.tuning.validation import split_rows
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.priors import Prior
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import find_device
from shrinkzoo.runtime.parallel import run_all, stop_if_abandoned
from shrinkzoo.workflow.job import Job
from shrinkzoo.workflow.memory_estimate import count_side_by_side
from shrinkzoo.workflow.problem import Problem
from shrinkzoo.workflow.target import build_target


def check_folds(rows: Rows, folds: object) -> int:
    return whole("folds", folds, least=2, most=int(np.count_nonzero(rows.weights)))


def recall(label: str, result: FitResult) -> tuple[Prior, Method]:
    """The objects behind a fit's choices."""
    if result.setup.streamed:
        raise InputError(f"{label} was streamed from disk, and lacks the rows to be refitted.")
    try:
        return result.setup.prior.recall(), METHODS.resolve(result.provenance.method)
    except InputError as error:
        raise InputError(
            f"{label} cannot be refitted from its stored prior and method. Register its prior, "
            f"or give it a number for a learning rate. {error}"
        ) from None


def cross_validate(
    result: FitResult,
    prior: Prior,
    method: Method,
    folds: int,
    n_jobs: int | None,
    progress: Progress,
) -> Validation:
    """As in leave-one-out, the prior and the scaling stay those of the whole fit."""
    rows = result.rows
    splits = split_rows(result.setup.likelihood, rows, folds)
    # Workers are sent no draws.
    score = partial(_score_fold, result.setup, rows, prior, method, result.provenance.seed)
    tasks = [partial(score, number, held) for number, held in enumerate(splits)]
    refit = method, build_target(result.setup, rows, prior)
    threads = count_side_by_side([refit] * folds, find_device().platform)
    elpd = np.zeros(len(rows))
    unconverged = 0
    progress(f"{folds} folds", 0, folds)
    with closing(run_all(tasks, n_jobs, False, threads)) as scores:
        for number, (densities, converged) in enumerate(scores):
            elpd[splits[number]] = densities
            unconverged += not converged
            progress(f"{folds} folds", number + 1, folds)
    return Validation(rows.weights, elpd, np.full(len(elpd), np.nan), folds, unconverged)


def _score_fold(
    setup: Setup,
    rows: Rows,
    prior: Prior,
    method: Method,
    seed: int,
    number: int,
    held: np.ndarray,
    _progress: object,
) -> tuple[np.ndarray, bool]:
    """Rows are held out by their weights, so all folds share the compiled code."""
    full = build_target(setup, rows, prior)
    rest = ~np.isin(np.arange(len(rows)), held)
    problem = Problem(setup, rows, full.reweighted(full.rows.weights * rest))
    refit = Job(problem, method, seed, refit=number).solve(lambda *_: stop_if_abandoned())
    densities = Predictive.of(refit).over(Mixture.log_density, rows.take(held))
    return densities, refit.run.checks.converged
