"""K-fold cross-validation by refitting, for where leave-one-out cannot be had by reweighting."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np

from shrinkzoo.analysis.comparison.loo import Validation
from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.analysis.setup import Training
from shrinkzoo.errors import InputError, whole
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.base import Method, Progress
from shrinkzoo.inference.tuning.validation import split_rows
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors import PRIORS, Prior
from shrinkzoo.runtime.devices import computing_on, random_key
from shrinkzoo.runtime.parallel import run_all
from shrinkzoo.workflow.fit import Fit
from shrinkzoo.workflow.target import build_target, solve


def check_folds(training: Training, folds: object) -> int:
    return whole("folds", folds, least=2, most=int(np.count_nonzero(training.weights)))


def recall(label: str, fit: Fit) -> tuple[Prior, Method]:
    """The objects behind a fit's choices."""
    if fit._setup.streamed:
        raise InputError(f"{label} was streamed from disk, and lacks the rows to be refitted.")
    try:
        return PRIORS.resolve(fit.prior), METHODS.resolve(fit.method)
    except InputError as error:
        raise InputError(
            f"{label} cannot be refitted from its stored prior and method. Register its prior, "
            f"or give it a number for a learning rate. {error}"
        ) from None


def solve_again(fit: Fit, method: Method, target: Target, number: int, progress: Progress) -> Fit:
    """A fit with this one's setup and rows, but the posterior of `target`."""
    with computing_on():
        key = jax.random.fold_in(random_key(fit._source.seed), number)
    with computing_on(double=method.in_double(target)):
        draws, found = solve(method, target, fit._setup, fit._training, key, progress)
    source = replace(fit._source, method=str(method), run=found.run)
    return Fit(fit._setup, source, fit._training, draws, found.statistics, found.mixing)


def cross_validate(
    fit: Fit, prior: Prior, method: Method, folds: int, n_jobs: int | None, progress: Progress
) -> Validation:
    """As in leave-one-out, the prior and the scaling stay those of the whole fit."""
    training, elpd, unconverged = fit._training, np.zeros(len(fit._training.y)), 0
    splits = split_rows(training.y, training.weights, fit._setup.likelihood.labelled, folds)
    planned = Fit(fit._setup, fit._source, training, {}, {})  # workers need no draws
    tasks = [partial(_score, planned, prior, method, *fold) for fold in enumerate(splits)]
    progress(f"{folds} folds", 0, folds)
    for number, (scores, converged) in enumerate(run_all(tasks, n_jobs, False)):
        elpd[splits[number]], unconverged = scores, unconverged + (not converged)
        progress(f"{folds} folds", number + 1, folds)
    elpd -= np.log(fit._setup.outcome.scale)
    return Validation(training.weights, elpd, np.full(len(elpd), np.nan), folds, unconverged)


def _score(
    fit: Fit, prior: Prior, method: Method, number: int, held: np.ndarray, _: object
) -> tuple[np.ndarray, bool]:
    """Rows are held out by their weights, so all folds share the compiled code."""
    full = build_target(fit._setup, fit._training, prior)
    rest = ~np.isin(np.arange(len(full.outcome)), held)
    target = replace(full, row_weights=full.row_weights * rest)
    refit = solve_again(fit, method, target, number, lambda *_: None)
    rows = fit._training.rows[held], fit._outcome[held]
    return refit._predictive.over(prediction.log_density, *rows), refit._own_checks.converged
