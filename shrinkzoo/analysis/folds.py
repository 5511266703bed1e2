"""K-fold cross-validation by refitting, for where leave-one-out cannot be had by reweighting."""

from dataclasses import replace

import jax
import numpy as np

from shrinkzoo.analysis import prediction
from shrinkzoo.analysis.fit import Fit
from shrinkzoo.analysis.loo import Validation
from shrinkzoo.analysis.posing import build_target, solve
from shrinkzoo.analysis.setup import Training
from shrinkzoo.errors import InputError, whole
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.base import Method, Progress
from shrinkzoo.inference.validation import split_rows
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors import PRIORS, Prior
from shrinkzoo.runtime import computing_on, random_key


def check_folds(training: Training, folds: object) -> int:
    return whole("folds", folds, least=2, most=int(np.count_nonzero(training.weights)))


def recall(label: str, fit: Fit) -> tuple[Prior, Method]:
    """The objects behind a fit's choices."""
    try:
        return PRIORS.resolve(fit.prior), METHODS.resolve(fit.method)
    except InputError as error:
        raise InputError(
            f"{label!r} cannot be refitted from its stored prior and method. Register its prior, "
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
    fit: Fit, prior: Prior, method: Method, folds: int, progress: Progress
) -> Validation:
    """Rows are held out by their weights, so all folds share the compiled code.

    As in leave-one-out, the prior and the scaling stay those of the whole fit.
    """
    setup, training = fit._setup, fit._training
    elpd, unconverged = np.zeros(len(training.y)), 0
    splits = split_rows(training.y, training.weights, setup.likelihood.labelled, folds)
    full = build_target(setup, training, prior)
    for number, held in enumerate(splits):
        progress(f"fold {number + 1} of {folds}", number, folds)
        rest = ~np.isin(np.arange(len(elpd)), held)
        target = replace(full, row_weights=full.row_weights * rest)
        refit = solve_again(fit, method, target, number, lambda *_: None)
        elpd[held] = refit._predictive.over(
            prediction.log_density, training.rows[held], fit._outcome[held]
        )
        unconverged += not refit._own_checks.converged
    elpd -= np.log(setup.outcome.scale)
    return Validation(training.weights, elpd, np.full(len(elpd), np.nan), folds, unconverged)
