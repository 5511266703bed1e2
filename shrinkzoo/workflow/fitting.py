"""`fit`, `fit_each` and `path`."""

import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

from shrinkzoo.analysis.diagnostics import NO_SIGNAL
from shrinkzoo.data.io.disk import on_disk
from shrinkzoo.errors import InputError, positive, suggestion
from shrinkzoo.inference.optim.map import path_scales
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.models.priors.base import GlobalPrior
from shrinkzoo.runtime.devices import Device
from shrinkzoo.runtime.files import PathLike
from shrinkzoo.runtime.parallel import run_all
from shrinkzoo.runtime.progress import notify
from shrinkzoo.workflow.fit import Fit
from shrinkzoo.workflow.job import Job
from shrinkzoo.workflow.problem import Problem, pose, prior_for
from shrinkzoo.workflow.streaming import pose_from_disk


def fit(
    X: Any,
    y: Any,
    *,
    model: Any = None,
    likelihood: Any = "auto",
    prior: Any = None,
    method: Any = "auto",
    bags: Any = None,
    weights: Any = None,
    offset: Any = None,
    unshrunk: str | Iterable[str] = (),
    formula: str | None = None,
    standardize: bool = True,
    missing: str = "impute",
    likelihood_weight: float | str = "auto",
    seed: int = 0,
    progress: bool | None = None,
    device: str | Device | None = None,
    checkpoint: PathLike | None = None,
) -> Fit:
    """Fit a sparse Bayesian model of y given the columns of X.

    Each choice is a name, a name with options such as "horseshoe(expected_nonzero=10)", or the
    object behind it. `shrinkzoo list` shows them all.

    Args:
        X: a pandas or polars frame, an array or a list of rows. Categories are encoded.
            A minibatch method streams a memory-mapped array, or the Parquet file at a path; for
            that, y, weights and offset are names of its columns.
        y: a number or label for each row. Rows without one are dropped.
        model: "linear", "mlp", "mil" or a Flax NNX module; by default "linear", or "mil" if
            there are bags.
        likelihood: such as "normal", "bernoulli" or "poisson"; "auto" chooses from y and says so.
        prior: by default "regularized-horseshoe", or "ard" for a network.
        method: such as "gibbs", "nuts", "vadam" or "map"; "auto" chooses and says so.
        bags: the id of each row's bag. All rows of a bag have its y and its weight.
        weights: multiply each row's log likelihood; 2 counts a row twice.
        offset: is added to each row's predictor, here and at prediction; the log of an exposure.
        unshrunk: columns that get the intercept's wide prior.
        formula: the terms to use, such as "a * b + poly(c, 2)"; by default every column.
        standardize: whether the prior's scales refer to standardized X and y, or to their units.
        missing: for a gap in X, "impute" fills and marks it, "drop" drops its row, and "error"
            refuses.
        likelihood_weight: tempers the whole likelihood. "auto" is 1, except for a variational
            network with far more weights than labels, where inner validation sets it.
        seed: the same seed gives the same fit on the same machine.
        progress: whether to draw a bar; by default only on a terminal or in a notebook.
        device: "cpu", "gpu" or "gpu:1"; by default JAX's. "all", or a `jax.sharding.Mesh`,
            shares each minibatch among several.
        checkpoint: a folder in which to save the progress. The same call goes on from there.

    Raises:
        InputError: for bad input, before any computing; or if an optimizer diverges.

    Warns:
        ConvergenceWarning: if the fit has not converged. `Fit.diagnostics` has the details.
    """
    choices = {"model": model, "likelihood": likelihood, "prior": prior, "method": method}
    columns = {"bags": bags, "weights": weights, "offset": offset, "unshrunk": unshrunk}
    encoding = {"formula": formula, "standardize": standardize, "missing": missing}
    job = _plan(
        X,
        y,
        likelihood_weight=likelihood_weight,
        seed=seed,
        device=device,
        **choices,
        **columns,
        **encoding,
    )
    (result,) = _run([job], progress, folders=[_folder(checkpoint)])
    if not result._has_signal:
        notify(NO_SIGNAL)
    return result


def fit_each(
    X: Any,
    y: Any,
    choices: Mapping[str, Mapping[str, Any]],
    *,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    **common: Any,
) -> dict[str, Fit]:
    """A fit for each of {"label": {"prior": ..., "method": ...}, ...}, ready for `compare`.

    All are checked before any is run. They run through joblib: `n_jobs` at a time, or as
    `joblib.parallel_config` says, which may name a Dask or Ray cluster. Each fit has its own folder
    under `checkpoint`. Other arguments are as for `fit`, and hold for all.
    """
    if not (
        isinstance(choices, Mapping)
        and choices
        and all(isinstance(x, Mapping) for x in choices.values())
    ):
        raise InputError('fit_each takes choices such as {"fast": {"method": "vadam"}, ...}.')
    for own in choices.values():
        _require_known("fit_each", [*common, *own], "method", "seed", "device")
    jobs = [_plan(X, y, **{**common, **own}) for own in choices.values()]
    folders = [_folder(checkpoint, str(place)) for place in range(len(jobs))]
    return dict(zip(choices, _run(jobs, progress, n_jobs, folders), strict=True))


def path(
    X: Any,
    y: Any,
    *,
    scales: Iterable[float] | None = None,
    prior: Any = "laplace",
    method: Any = "map",
    seed: int = 0,
    progress: bool | None = None,
    device: str | Device | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> list[Fit]:
    """A fit for each value of the prior's scale τ: by default the L1 path, with penalty Σ|θ|/τ.

    Left out, `scales` runs from a τ that leaves hardly any weight to one that hardly shrinks.
    `n_jobs` is as for `fit_each`, and other arguments are as for `fit`.
    """
    _require_known("path", options)
    prior = PRIORS.resolve(prior)
    if not isinstance(prior, GlobalPrior) or prior.scale or prior.global_scale:
        raise InputError(
            f"path needs a prior whose scale is left open, such as laplace; not {prior}."
        )
    if scales is None:
        scales = path_scales(_pose(X, y, method, prior=prior, **options).target, per_decade=3)
    if not isinstance(scales, Iterable) or not (
        scales := [positive("Each scale", x) for x in scales]
    ):
        raise InputError("scales must be a list of positive numbers.")
    problems: list[Problem] = []
    for scale in scales:
        problem = _pose(X, y, method, prior=replace(prior, scale=scale), **options)
        problems.append(problem.sharing_rows(problems[0]) if problems else problem)
    return _run(
        [Job.check(problem, method, seed, device) for problem in problems], progress, n_jobs
    )


def _plan(
    X: Any, y: Any, *, method: Any = "auto", seed: int = 0, device: Any = None, **options: Any
) -> Job:
    options["prior"] = prior_for(method, options.get("prior"))
    return Job.check(_pose(X, y, method, **options), method, seed, device)


def _pose(
    X: Any, y: Any, method: Any, *, weights: Any = None, offset: Any = None, **options: Any
) -> Problem:
    if table := on_disk(X, y, weights, offset):
        return pose_from_disk(table, method, **options)
    return pose(X, y, weights=weights, offset=offset, **options)


def _folder(checkpoint: PathLike | None, *inner: str) -> Path | None:
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise InputError(f"checkpoint must be the path of a folder, but is {checkpoint!r}.")
    return None if checkpoint is None else Path(checkpoint, *inner)


def _require_known(function: str, options: Iterable[str], *more: str) -> None:
    known = [*inspect.signature(pose).parameters, *more][2:]
    if name := min(set(options) - set(known), default=None):
        raise InputError(f"{function} has no argument {name!r}. {suggestion(name, known)}")


def _run(
    jobs: list[Job],
    progress: bool | None,
    n_jobs: int | None = 1,
    folders: list[Path | None] | None = None,
) -> list[Fit]:
    for notice in dict.fromkeys(x for job in jobs for x in job.problem.setup.notices):
        notify(notice)
    pairs = zip(jobs, folders or repeat(None), strict=False)
    fits = list(run_all([partial(job.run, checkpoint=x) for job, x in pairs], n_jobs, progress))
    for result in fits:
        result._warn_unless_converged()
    return fits
