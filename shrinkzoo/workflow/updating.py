"""Incremental learning: a fit, and more rows."""

import time
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from shrinkzoo.analysis.predict.predictive import log_density
from shrinkzoo.analysis.setup import Setup, Training
from shrinkzoo.analysis.units import has_many_networks, to_predictive
from shrinkzoo.data.design.encoder import locate
from shrinkzoo.errors import InputError, listing
from shrinkzoo.inference import Nuts, Vadam
from shrinkzoo.inference.base import Arrays, Method, Progress
from shrinkzoo.inference.mcmc.sampler import Sampler
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.changes import Carried
from shrinkzoo.models.joint import Target
from shrinkzoo.models.likelihoods.base import PARAMETERS
from shrinkzoo.models.priors import Normal
from shrinkzoo.runtime.devices import find_device
from shrinkzoo.runtime.progress import notify, progress_bar
from shrinkzoo.version import __version__
from shrinkzoo.workflow.fit import Fit
from shrinkzoo.workflow.folds import recall, solve_again
from shrinkzoo.workflow.memory_estimate import require_room
from shrinkzoo.workflow.target import build_target, scale_outcome, settle

_DRAWS_PER_WEIGHT = 10  # that a full covariance needs
_FORGETTING = 0.2  # a rise in the loss on the earlier rows, in nats per row
_UPDATED = "Updated with"
_BLIND = (
    "In {}, later rows have values that the first ones lacked. The fit has no weight for those, so "
    "any effect of theirs distorts the others. Fit all the rows anew."
)
_APPROXIMATE = (
    "The update is approximate: the earlier posterior was taken as Gaussian, so a weight that it "
    "had shrunk away can hardly come back. Update with refit=True for the posterior itself."
)


def update(fit: Fit, more: Training, unseen: list[str], refit: bool, progress: bool | None) -> Fit:
    if fit._source.pruning:
        raise InputError("A pruned fit cannot learn more. Update the whole fit, then prune that.")
    started, (prior, method) = time.perf_counter(), recall("This fit", fit)
    setup, training = fit._setup, _joined(fit._training, more)
    if setup.model.identified:
        setup, training = _restandardized(setup, training)
    setup, target = settle(replace(setup, updates=setup.updates + 1), training, prior)
    if blind := list(dict.fromkeys([*setup.unseen, *unseen])):
        notify(caveat := _BLIND.format(listing(map(repr, blind))))
        setup = replace(setup, unseen=blind, caveats=[*setup.caveats, caveat])
    planned, result = Fit(setup, fit._source, training, {}, {}), None
    conjugate = setup.model.identified and setup.likelihood.gaussian
    exact = conjugate and not blind
    how = "exactly" if exact else "by fitting them together with the rows that the fit holds"
    with progress_bar("update", progress) as report:
        if not (conjugate or refit) and _is_gaussian_enough(fit):
            carried = _carried(fit, planned, _method_for_gaussian(method), report)
            if _forgot(fit, carried):
                how += ", as the approximate update forgot those"
            else:
                result, how = carried, f"without the earlier ones. {_APPROXIMATE.removesuffix('.')}"
        result = result or _solve(planned, method, target, report)
    noun = ("bag" if setup.model.bagged else "row") + "s" * (len(more.y) != 1)
    notice = f"{_UPDATED} {len(more.y):,} more {noun}, {how}."
    notify(notice)
    earlier = [text for text in setup.notices if not text.startswith(_UPDATED)]
    result._setup = replace(result._setup, notices=[*earlier, notice])
    seconds, device = time.perf_counter() - started, find_device().platform
    result._source = replace(result._source, seconds=seconds, device=device, version=__version__)
    result._warn_unless_converged()
    return result


def _solve(planned: Fit, method: Method, target: Target, progress: Progress) -> Fit:
    method.validate(target)
    require_room(method, target)
    return solve_again(planned, method, target, planned._setup.updates, progress)


def _carried(fit: Fit, planned: Fit, method: Method, progress: Progress) -> Fit:
    """From the new rows alone."""
    setup, training = planned._setup, planned._training
    target = _gaussian_target(fit._draws, setup, training, len(fit._training.y))
    found = _solve(planned, method, target, progress)
    fixed = (fit._draws.keys() - found._draws.keys()) & set(PARAMETERS)
    draws = found._draws | {name: np.resize(fit._draws[name], found._shape) for name in fixed}
    setup = replace(setup, point_mass=False, caveats=[*setup.caveats, _APPROXIMATE])
    return Fit(setup, found._source, training, draws, found._statistics)


def _forgot(before: Fit, after: Fit) -> bool:
    rows, scores = before._training.spread(1000), []
    for fit in (before, after):
        fits = fit._predictive.over(log_density, fit._training.rows[rows], fit._outcome[rows])
        scores.append(
            np.average(fits, weights=fit._training.weights[rows]) - np.log(fit._setup.outcome.scale)
        )
    return not scores[1] > scores[0] - _FORGETTING


def _joined(*parts: Training) -> Training:
    if parts[0].bags is None:
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    instances = np.concatenate([x.inputs.instances[: x.inputs.sizes.sum()] for x in parts])
    joined = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    return joined._replace(inputs=Bags.of(instances, joined.inputs.sizes))


def _restandardized(setup: Setup, training: Training) -> tuple[Setup, Training]:
    """As if all rows had come at once, since the prior's scales refer to these units."""
    old, centred = setup.features, setup.model.centred
    values = training.inputs * np.array(old.scale) + np.array(old.centre)
    centre, size = locate(values, training.weights, centred)
    scale = size if setup.standardize else np.ones(len(size))
    training = training._replace(inputs=(values - centre) / scale)
    setup = replace(setup, features=replace(old, centre=centre.tolist(), scale=scale.tolist()))
    if setup.likelihood.kind != "numbers":
        return setup, training
    likelihood: Any = setup.likelihood
    if np.isclose(likelihood.noise_scale or 0, setup.size * setup.outcome.scale, 1e-12, 0):
        likelihood = replace(likelihood, noise_scale=None)  # the default, which follows y
    shift = None if training.offset is None else training.offset * setup.outcome.scale
    response = training.y if shift is None else training.y - shift
    outcome, likelihood, y_size = scale_outcome(
        response, training.weights, likelihood, centred, setup.standardize
    )
    training = training._replace(offset=None if shift is None else shift / outcome.scale)
    return replace(setup, outcome=outcome, likelihood=likelihood, size=y_size), training


def _is_gaussian_enough(fit: Fit) -> bool:
    """Whether one Gaussian can stand for its draws. That of a calibrated network is too narrow."""
    run, setup = fit._source.run, fit._setup
    several = has_many_networks(setup, fit._source)
    return run.has_sds and not (run.point or several) and setup.confidence == 1


def _method_for_gaussian(method: Method) -> Method:
    if isinstance(method, Sampler) and not isinstance(method, Nuts):  # which takes any density
        return Nuts(chains=method.chains, warmup=method.warmup, draws=method.draws)
    return Vadam() if method.own_prior else method


def _gaussian_target(draws: Arrays, setup: Setup, training: Training, start: int) -> Target:
    """The rows from `start` on, under a Gaussian prior with the moments of the draws."""
    before = to_predictive(draws, setup)
    weights = {name: before.weights[name].astype(float) for name in sorted(before.weights)}
    flat = np.hstack([array.reshape(len(array), -1) for array in weights.values()])
    root = flat.std(0)
    if setup.model.identified and _DRAWS_PER_WEIGHT * flat.shape[1] <= len(flat):
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(flat.T)))
        root = axes * np.sqrt(variances.clip(0)) @ axes.T
    mean = {name: array.mean(0) for name, array in weights.items()}
    if bias := setup.model.output_bias:
        mean[bias] -= setup.baseline
    last = np.arange(start, len(training.y))
    inputs = training.inputs[last].unpadded() if setup.model.bagged else training.inputs[last]
    new = jax.tree.map(lambda array: array[last], training._replace(inputs=None))
    target = build_target(replace(setup, unshrunk=[]), new._replace(inputs=inputs), Normal(scale=1))
    return replace(
        target,
        likelihood=target.likelihood.carried(before.parameters),
        wide_scales=jax.tree.map(np.ones_like, target.wide_scales),
        change=Carried(mean, jax.numpy.asarray(root)),
    )
