"""Fitting a result's model again: for K-fold cross-validation, and for updates."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.comparison.loo import Validation
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.checks import as_column
from shrinkzoo.errors import InputError, suggestion, whole
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.base import Method, Progress
from shrinkzoo.inference.tuning.validation import split_groups, split_rows
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.priors import Prior
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import find_device
from shrinkzoo.runtime.parallel import run_all, stop_if_abandoned
from shrinkzoo.workflow.job import Job
from shrinkzoo.workflow.memory_estimate import count_side_by_side
from shrinkzoo.workflow.problem import Problem
from shrinkzoo.workflow.target import build_target


class Folds(NamedTuple):
    """How to cross-validate, as the user gave it."""

    count: Any
    groups: Any = None  # to hold out whole: the name of a grouping factor, or each row's group

    def codes(self, posed: Iterable[tuple[Setup, Rows]]) -> np.ndarray | None:
        """Of each row's group, if there are any. It refuses folds that these fits cannot have."""
        if self.count is None:
            if self.groups is None:
                return None
            raise InputError("Holding out groups takes refits. Give their number, as in folds=5.")
        posed = list(posed)
        codes = None if self.groups is None else _group_codes(self.groups, posed)
        for _, rows in posed:
            counted = np.flatnonzero(rows.weights)
            most = len(counted) if codes is None else len(np.unique(codes[counted]))
            whole("folds", self.count, least=2, most=most)
        return codes


def _group_codes(groups: Any, posed: list[tuple[Setup, Rows]]) -> np.ndarray:
    if not isinstance(groups, str):
        count = len(posed[0][1])
        if np.ndim(groups) and len(groups) != count:
            raise InputError(f"The fits hold {count:,} rows, but groups has {len(groups):,}.")
        return pd.factorize(as_column(groups, "groups", None, count))[0]
    known = {
        term.label: membership.groups
        for setup, rows in posed
        for term, membership in zip(
            setup.group_terms.values(), rows.inputs.memberships, strict=True
        )
    }
    if groups not in known:
        advice = suggestion(groups, list(known)) if known else ""
        raise InputError(
            f"No fit has a group-level term for {groups!r}. {advice} In Python, groups may also "
            "hold the group of each training row."
        )
    return known[groups]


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
    groups: np.ndarray | None,
    n_jobs: int | None,
    progress: Progress,
) -> Validation:
    """As in leave-one-out, the prior and the scaling stay those of the whole fit.

    A group that is held out whole has an effect from its prior, as a new group would.
    """
    rows = result.rows
    if groups is None:
        splits = split_rows(result.setup.likelihood, rows, folds)
    else:
        splits = split_groups(groups, rows, folds)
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
