"""Incremental learning: a result, and more rows."""

import time
import warnings
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from shrinkzoo.analysis.predict.new_rows import encode_to_learn
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.checks import find_gaps, refuse
from shrinkzoo.data.design.encoder import locate
from shrinkzoo.data.observations import Observations
from shrinkzoo.data.sparse import locate_sparse
from shrinkzoo.errors import InputError, listing
from shrinkzoo.inference.base import Method, Progress
from shrinkzoo.models.changes import Carried
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors import Normal, Prior
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.sparse import SparseDesign
from shrinkzoo.runtime.progress import notify, progress_bar
from shrinkzoo.workflow.influence import influence_notices
from shrinkzoo.workflow.job import Job
from shrinkzoo.workflow.problem import Problem
from shrinkzoo.workflow.refit import recall
from shrinkzoo.workflow.target import build_target

_DRAWS_PER_WEIGHT = 10  # that a full covariance needs
_FORGETTING = 0.2  # a rise in the loss on the earlier rows, in nats per row
_UPDATED = "Updated with"
_UNSEEN = (
    "In {}, later rows have values that the first ones lacked. The fit has no coefficient for "
    "those, so any effect of theirs distorts the others. Fit all the rows anew."
)
APPROXIMATE = (  # saved fits are known by this very text
    "The update is approximate: the earlier posterior was taken as Gaussian, so a weight that it "
    "had shrunk away can hardly come back. Update with refit=True for the posterior itself."
)


def update(
    earlier: FitResult, given: Observations, refit: bool, progress: bool | None
) -> FitResult:
    earlier = _with_new_levels(earlier, given)
    more = encode_to_learn(earlier.setup, earlier.rows, given)
    if earlier.provenance.pruning:
        raise InputError("A pruned fit cannot learn more. Update the whole fit, then prune that.")
    started = time.perf_counter()
    prior, method = recall("This fit", earlier)
    problem = _with_more_rows(earlier, more, prior)
    unseen = list(dict.fromkeys([*earlier.setup.unseen, *earlier.setup.features.unseen(given.X)]))
    if unseen:
        caveat = _UNSEEN.format(listing(map(repr, unseen)))
        problem = problem.changed(unseen=unseen, caveats=[*problem.setup.caveats, caveat])
        notify(caveat)

    influential = influence_notices(problem.setup, problem.rows, prior, _labels(given, more))
    for warning in influential:
        warnings.warn(warning, stacklevel=3)

    conjugate = problem.target.model.terms and problem.target.likelihood.gaussian
    how = "by fitting them together with the rows that the fit holds"
    if conjugate and not unseen:
        how = "exactly"
    result = None
    with progress_bar("update", progress) as report:
        if not (conjugate or refit) and _is_gaussian_enough(earlier):
            carried = _from_new_rows_alone(earlier, problem, method, report)
            if _forgot(earlier, carried):
                how += ", as the approximate update forgot those"
            else:
                result = carried
                how = f"without the earlier ones. {APPROXIMATE.removesuffix('.')}"
        result = result or _solve(earlier, problem, method, report)

    noun = "bag" if earlier.setup.model.bagged else "row"
    notice = f"{_UPDATED} {len(more):,} more {noun if len(more) == 1 else noun + 's'}, {how}."
    notify(notice)
    notices = [text for text in earlier.setup.notices if not text.startswith(_UPDATED)]
    return replace(
        result,
        setup=replace(result.setup, notices=[*notices, *influential, notice]),
        provenance=replace(result.provenance, seconds=time.perf_counter() - started),
    )


def _with_new_levels(earlier: FitResult, given: Observations) -> FitResult:
    """Its draws lack them, but a hierarchical model is fitted anew."""
    setup = earlier.setup
    if not setup.group_terms:
        return earlier
    table = setup.features.select(given.X, setup.group_columns)
    for name in (name for term in setup.group_terms.values() for name in term.factors):
        refuse(find_gaps(table[[name]])[:, 0], table.index, f"Column {name!r} has missing values")
    terms = {name: term.extended(table) for name, term in setup.group_terms.items()}
    return replace(earlier, setup=replace(setup, group_terms=terms))


def _labels(given: Observations, more: Rows) -> list[object]:
    """Of the rows that were learned from. A bag's instances are named by the bag."""
    if more.ids is not None:
        return [f"in bag {bag}" for bag in more.inputs.by_instance(more.ids)]
    index = given.X.index if isinstance(given.X, pd.DataFrame) else None
    outcomes = np.ravel(pd.notna(np.asarray(given.response["y"], object)))
    return list(np.flatnonzero(outcomes) if index is None else index[outcomes])


def _with_more_rows(earlier: FitResult, more: Rows, prior: Prior) -> Problem:
    setup = replace(earlier.setup, updates=earlier.setup.updates + 1)
    rows = earlier.rows.joined(more)
    if setup.has_coefficients:  # a network's weights are tied to the first encoding
        setup, rows = _restandardized(setup, rows)
    setup.likelihood.require_learned_for(rows)
    return Problem.of(setup, rows, prior)


def _restandardized(setup: Setup, rows: Rows) -> tuple[Setup, Rows]:
    """As if all rows had come at once, since the prior's scales refer to these units."""
    old = setup.units
    centred = setup.model.centred
    weights = rows.weights * setup.likelihood.multiplicity(rows.response)
    if isinstance(rows.inputs, SparseDesign):
        values = rows.inputs.decoded(old.input_centre, old.input_scale)
        _, centre, size = locate_sparse(values, weights, centred)
    else:
        values = rows.inputs.to_dense() * old.input_scale + old.input_centre
        centre, size = locate(values, weights, centred)
    scale = size if setup.standardize else np.ones(len(size))
    features = setup.features.rescaled(centre, scale)
    if isinstance(rows.inputs, SparseDesign):
        rows = replace(rows, inputs=SparseDesign.encoding(values, centre, scale))
    else:
        inputs = DenseDesign((values - centre) / features.scale, rows.inputs.memberships)
        rows = replace(rows, inputs=inputs)
    unlearned = setup.likelihood.unlearned(setup.encoding)
    likelihood, encoding = unlearned.learn(rows, setup.encoding.labels, centred, setup.standardize)
    return replace(setup, features=features, likelihood=likelihood, encoding=encoding), rows


def _solve(earlier: FitResult, problem: Problem, method: Method, progress: Progress) -> FitResult:
    job = Job.check(problem, method, earlier.provenance.seed, None, refit=problem.setup.updates)
    return job.solve(progress)


def _is_gaussian_enough(result: FitResult) -> bool:
    """Whether one Gaussian can stand for its draws. That of a calibrated network is too narrow."""
    if result.setup.layout.is_hierarchical or result.setup.likelihood.absorbs_intercept:
        return False  # its sds, cuts or baseline have no prior that could stand for their draws
    has_sds = result.run.has_sds and not result.run.point
    return has_sds and not result.has_many_networks and result.setup.confidence == 1


def _from_new_rows_alone(
    earlier: FitResult, problem: Problem, method: Method, progress: Progress
) -> FitResult:
    target = _gaussian_target(earlier, problem)
    result = _solve(
        earlier, replace(problem, target=target), method.under_gaussian_prior(), progress
    )
    setup = result.setup
    fixed = (earlier.draws.keys() - result.draws.keys()) & set(setup.likelihood.parameter_names)
    draws = result.draws | {name: np.resize(earlier.draws[name], result.shape) for name in fixed}
    prior = replace(setup.prior, point_mass=False)
    setup = replace(setup, prior=prior, caveats=[*setup.caveats, APPROXIMATE])
    return replace(result, setup=setup, draws=draws, mixing=None)


def _gaussian_target(earlier: FitResult, problem: Problem) -> Target:
    """The new rows, under a Gaussian prior with the moments of the earlier draws."""
    setup = problem.setup
    before = Predictive.from_draws(earlier.draws, setup)
    weights: dict[str, Any] = {
        name: np.array(before.weights[name], float) for name in sorted(before.weights)
    }
    flat = np.hstack([array.reshape(len(array), -1) for array in weights.values()])
    root = flat.std(0)
    if setup.has_coefficients and _DRAWS_PER_WEIGHT * flat.shape[1] <= len(flat):
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(flat.T)))
        root = axes * np.sqrt(variances.clip(0)) @ axes.T
    mean = {name: array.mean(0) for name, array in weights.items()}
    bias = setup.model.output_bias
    if bias:
        mean[bias] -= setup.encoding.baseline
    parameters = {
        name: x / setup.likelihood.parameter_unit(name, setup.encoding)
        for name, x in before.parameters.items()
    }
    new = problem.rows.subset(np.arange(len(earlier.rows), len(problem.rows)))
    target = build_target(
        replace(setup, unshrunk=[], level_scales=[], column_groups={}), new, Normal(scale=1)
    )
    return replace(
        target,
        likelihood=target.likelihood.carried(parameters),
        wide_scales=jax.tree.map(np.ones_like, target.wide_scales),
        change=Carried(mean, jax.numpy.asarray(root)),
    )


def _forgot(before: FitResult, after: FitResult) -> bool:
    positions = before.rows.evenly_spaced(1000)
    losses = [Predictive.of(x).mean_loss(x.rows.take(positions)) for x in (before, after)]
    return not losses[1] < losses[0] + _FORGETTING
