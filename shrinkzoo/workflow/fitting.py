"""`fit`, `fit_each` and `path`."""

import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jax.sharding import Mesh

from shrinkzoo.analysis.diagnostics import NO_SIGNAL, has_signal
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.data.io.disk import DiskTable
from shrinkzoo.data.io.sources import on_disk, opened
from shrinkzoo.data.observations import Column, Observations, Table, response_of
from shrinkzoo.errors import InputError, positive, suggestion
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.optim.map import path_scales
from shrinkzoo.models.base import Model
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.priors import PRIORS, Prior
from shrinkzoo.models.priors.base import GlobalPrior
from shrinkzoo.runtime.devices import Device
from shrinkzoo.runtime.files import PathLike
from shrinkzoo.runtime.parallel import run_all
from shrinkzoo.runtime.progress import notify
from shrinkzoo.workflow.fit import Fit, warn_unless_converged
from shrinkzoo.workflow.job import Job
from shrinkzoo.workflow.problem import Problem, announce, pose, prior_for
from shrinkzoo.workflow.streaming import Streamer

if TYPE_CHECKING:
    from flax import nnx


def fit(
    X: Table | PathLike,
    y: Column | str,
    *,
    model: "str | Model | nnx.Module | None" = None,
    likelihood: str | Likelihood = "auto",
    prior: str | Prior | None = None,
    method: str | Method = "auto",
    bags: Column | None = None,
    weights: Column | str | None = None,
    offset: Column | float | str | None = None,
    events: Column | int | str | None = None,
    trials: Column | int | str | None = None,
    unshrunk: str | Iterable[str] = (),
    formula: str | None = None,
    column_groups: Mapping[str, Iterable[str]] | None = None,
    standardize: bool = True,
    missing: str = "impute",
    likelihood_weight: float | str = "auto",
    seed: int = 0,
    progress: bool | None = None,
    device: str | Device | Mesh | None = None,
    checkpoint: PathLike | None = None,
) -> Fit:
    """Fit a sparse Bayesian model of the outcome y given the predictors X.

    Each choice is a name, a name with options such as "horseshoe(expected_nonzero=10)", or the
    object behind it. `shrinkzoo list` shows them all.

    Args:
        X: a pandas or polars frame, an array or a list of rows. Categories are encoded.
            Given the path of a data file, y, weights, offset, events and trials name its columns.
            A memory-mapped array, or a Parquet file or folder, is streamed if it is large.
        y: a number or label for each row. Rows where it is missing are dropped.
        model: "linear", "mlp", "cnn", "mil" or a Flax NNX module; by default "linear", or "mil"
            if there are bags.
        likelihood: such as "normal", "bernoulli" or "poisson"; "auto" chooses from y and says so.
        prior: by default "regularized-horseshoe", or "ard" for a network.
        method: such as "gibbs", "nuts", "vadam" or "map"; "auto" chooses and says so.
        bags: the id of each row's bag. All rows of a bag have its y and its weight.
        weights: multiply each row's log likelihood; 2 counts a row twice.
        offset: is added to each row's linear predictor, here and at prediction; such as the log of
            an exposure.
        events: for survival times: 1 where y was observed, and 0 where it is right-censored.
        trials: for successes out of a known number of trials.
        unshrunk: predictors that get the intercept's wide prior.
        formula: the terms to use, such as "a * b + s(c) + (1 | g)"; by default every column.
        column_groups: columns that share one local scale, as {"name": ["a", "b"], ...}.
        standardize: whether the prior's scales refer to standardized X and y, or to their units.
        missing: for a missing value in X, "impute" predicts it from the other predictors and
            marks it, "drop" drops its row, and "error" refuses.
        likelihood_weight: tempers the whole likelihood. "auto" is 1, except for a variational
            network with far more weights than labels, where inner validation sets it.
        seed: the same seed gives the same fit on the same machine. On a GPU that takes a flag
            of XLA's, which a notice names.
        progress: whether to show it. By default there is a bar on a terminal or in a notebook, and
            elsewhere an occasional line on long work.
        device: "cpu", "gpu" or "gpu:1"; by default JAX's. "all", or a `jax.sharding.Mesh`,
            shares each minibatch among several.
        checkpoint: a folder in which to save the progress. The same call goes on from there.

    Raises:
        InputError: for bad input, before any computing; or if an optimizer diverges.

    Warns:
        ConvergenceWarning: if the fit has not converged. `Fit.diagnostics` has the details.
        UserWarning: if one row, or a few, decide the fit.

    Examples:
        >>> fit = sz.fit(X, y, prior="horseshoe")
        >>> table = fit.summary().loc[list(X.columns)]
        >>> list(table.index[(table["lower"] > 0) | (table["upper"] < 0)])
        ['dose', 'age']
    """
    job = _Planner(X, y, progress).plan(
        model=model,
        likelihood=likelihood,
        prior=prior,
        method=method,
        bags=bags,
        weights=weights,
        offset=offset,
        events=events,
        trials=trials,
        unshrunk=unshrunk,
        formula=formula,
        column_groups=column_groups,
        standardize=standardize,
        missing=missing,
        likelihood_weight=likelihood_weight,
        seed=seed,
        device=device,
    )
    (result,) = _run([job], [_folder(checkpoint)], progress, n_jobs=1)
    if not has_signal(result):
        notify(NO_SIGNAL)
    return Fit(result)


def fit_each(
    X: Table | PathLike,
    y: Column | str,
    choices: Mapping[str, Mapping[str, object]],
    *,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    **common: object,
) -> dict[str, Fit]:
    """Several fits to the same data, ready for `compare`. All are checked before any is run.

    Args:
        X: as for `fit`.
        y: as for `fit`.
        choices: the arguments of `fit` for each, as {"label": {"prior": ..., "method": ...}, ...}.
        n_jobs: how many to run at once through joblib; by default as `joblib.parallel_config` says,
            which may name a Dask or Ray cluster.
        progress: as for `fit`.
        checkpoint: a folder, under which each fit has its own.
        **common: arguments of `fit` that hold for all.

    Examples:
        >>> choices = {"tight": {"prior": "normal(scale=0.1)"}, "wide": {"prior": "flat"}}
        >>> list(sz.fit_each(X, y, choices, likelihood="normal(noise=1)"))
        ['tight', 'wide']
    """
    if not (
        isinstance(choices, Mapping)
        and choices
        and all(isinstance(x, Mapping) for x in choices.values())
    ):
        raise InputError('fit_each takes choices such as {"fast": {"method": "vadam"}, ...}.')
    for own in choices.values():
        _require_known("fit_each", [*common, *own], but=())
    planner = _Planner(X, y, progress)
    jobs = [planner.plan(**{**common, **own}) for own in choices.values()]
    folders = [_folder(checkpoint, str(place)) for place in range(len(jobs))]
    return dict(zip(choices, map(Fit, _run(jobs, folders, progress, n_jobs)), strict=True))


def path(
    X: Table | PathLike,
    y: Column | str,
    *,
    scales: Iterable[float] | None = None,
    prior: str | Prior = "laplace",
    method: str | Method = "map",
    seed: int = 0,
    progress: bool | None = None,
    device: str | Device | Mesh | None = None,
    n_jobs: int | None = None,
    **options: object,
) -> list[Fit]:
    """A fit for each value of the prior's scale τ: by default the lasso path, with penalty Σ|θ|/τ.

    Args:
        X: as for `fit`.
        y: as for `fit`.
        scales: the values of τ; by default from one that leaves hardly any weight to one that
            hardly shrinks.
        prior: one whose scale is left open.
        method: as for `fit`.
        seed: as for `fit`.
        progress: as for `fit`.
        device: as for `fit`.
        n_jobs: as for `fit_each`.
        **options: other arguments of `fit`.

    Examples:
        >>> [fit.num_parameters for fit in sz.path(X, y, scales=[0.001, 10])]
        [1, 5]
    """
    _require_known("path", options, but=("method", "seed", "device"))
    resolved = PRIORS.resolve(prior)
    if not isinstance(resolved, GlobalPrior) or resolved.scale or resolved.global_scale:
        raise InputError(
            f"path needs a prior whose scale is left open, such as laplace; not {resolved}."
        )
    planner = _Planner(X, y, progress)
    if scales is None:
        scales = path_scales(planner.pose(method, prior=resolved, **options).target, per_decade=3)
    scales = [positive("Each scale", x) for x in scales] if isinstance(scales, Iterable) else []
    if not scales:
        raise InputError("scales must be a list of positive numbers.")
    problems: list[Problem] = []
    for scale in scales:
        problem = planner.pose(method, prior=replace(resolved, scale=scale), **options)
        problems.append(problem.sharing_rows(problems[0]) if problems else problem)
    jobs = [Job.check(problem, method, seed, device) for problem in problems]
    return list(map(Fit, _run(jobs, [None] * len(jobs), progress, n_jobs)))


class _Planner:
    """Poses fits to one X and y. A table on disk is scanned once for all of them."""

    def __init__(self, X: Any, y: Any, progress: bool | None) -> None:
        self._progress = progress
        self._X = X
        self._y = y
        self._streamers: list[tuple[Any, Any, Streamer]] = []  # with their weights and offset

    def plan(
        self, *, method: Any = "auto", seed: Any = 0, device: Any = None, **options: Any
    ) -> Job:
        options["prior"] = prior_for(method, options.get("prior"))
        return Job.check(self.pose(method, **options), method, seed, device)

    def pose(
        self,
        method: Any,
        *,
        bags: Any = None,
        weights: Any = None,
        offset: Any = None,
        events: Any = None,
        trials: Any = None,
        **options: Any,
    ) -> Problem:
        table = on_disk(self._X, self._y, weights, offset)
        others = response_of(events=events, trials=trials)
        if table is None:
            response = {"y": self._y} | others
            return pose(Observations(self._X, response, bags, weights, offset), **options)
        return self._streamer(table, weights, offset).pose(method, bags, others, **options)

    def _streamer(self, table: DiskTable, weights: Any, offset: Any) -> Streamer:
        for their_weights, their_offset, streamer in self._streamers:
            if their_weights is weights and their_offset is offset:
                return streamer
        self._streamers.append((weights, offset, Streamer(opened(table), self._progress)))
        return self._streamers[-1][2]


def _folder(checkpoint: PathLike | None, *inner: str) -> Path | None:
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise InputError(f"checkpoint must be the path of a folder, but is {checkpoint!r}.")
    return None if checkpoint is None else Path(checkpoint, *inner)


def _require_known(function: str, options: Iterable[str], but: tuple[str, ...]) -> None:
    """Those that describe one fit may be passed on to `fit`."""
    own = ("X", "y", "progress", "checkpoint", *but)
    known = [name for name in inspect.signature(fit).parameters if name not in own]
    name = min(set(options) - set(known), default=None)
    if name:
        raise InputError(f"{function} has no argument {name!r}. {suggestion(name, known)}")


def _run(
    jobs: list[Job], folders: list[Path | None], progress: bool | None, n_jobs: int | None
) -> list[FitResult]:
    announce([job.problem for job in jobs], stacklevel=3)
    tasks = [partial(job.run, checkpoint=x) for job, x in zip(jobs, folders, strict=True)]
    results = list(run_all(tasks, n_jobs, progress))
    for result in results:
        warn_unless_converged(result, stacklevel=3)
    return results
