"""From what a fit remembers to its target, and from a method's answer back to its draws."""

import hashlib
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy.special import logsumexp

from shrinkzoo.analysis.setup import Setup, Training
from shrinkzoo.analysis.summary import watch
from shrinkzoo.analysis.units import to_user_units
from shrinkzoo.data.design.encoder import Features, locate
from shrinkzoo.data.outcome import Outcome
from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Arrays, Method, Observer, Posterior, Progress
from shrinkzoo.inference.tuning.tempering import Tempering
from shrinkzoo.models.bags import Bags, Inputs, instances_of
from shrinkzoo.models.base import Layout
from shrinkzoo.models.changes import Carried
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.priors import Prior
from shrinkzoo.workflow.identifiability import vet

_WIDEST_OFFSETS = 30.0


def scale_outcome(
    values: np.ndarray,
    weights: np.ndarray,
    likelihood: Likelihood,
    centred: bool,
    standardize: bool,
) -> tuple[Outcome, Likelihood, float]:
    """The encoding of numbers, the likelihood resolved for them, and their size once encoded."""
    centre, size = map(float, locate(values, weights, centred))
    likelihood = likelihood.resolve(size if locate(values, weights, centred=True)[1] else 0.0)
    noise = likelihood.options().get("noise") or 0.0
    scale = (size or noise) if standardize else 1.0
    return Outcome(None, centre, scale), likelihood, max(size, noise) / scale


def settle(setup: Setup, training: Training, prior: Prior) -> tuple[Setup, Target]:
    """The target, and the setup with all that follows from the prior and the rows."""
    if setup.outcome.counts and setup.model.output_bias:
        setup = replace(setup, baseline=_baseline(training))
    target = build_target(setup, training, prior)
    settled = replace(
        setup,
        prior=str(prior),
        fixed_scale=getattr(prior, "scale", None) or 1.0,
        point_mass=prior.point_mass,
        caveats=vet(target),
        wide_scales=np.ravel(target.wide_scales.get("unshrunk", [])).tolist(),
        fingerprint=_fingerprint(target, setup.features, setup.outcome),
    )
    return settled, target


def grouped(layout: Layout, features: Features, prior: Prior) -> Layout:
    """With the inputs of each term as one group, if the prior has a scale per unit."""
    sizes = np.unique(np.array(features.terms)[layout.shrunk], return_counts=True)[1]
    if getattr(prior, "per", None) != "unit" or (sizes == 1).all():
        return layout
    return replace(layout, groups=Groups(tuple(sizes.tolist())))


def build_target(setup: Setup, training: Training, prior: Prior) -> Target:
    """Its arrays are NumPy's, until they are put on a device."""
    model, encoding, weights = setup.model, setup.outcome, training.weights
    layout = grouped(setup.layout, setup.features, prior)
    by_instance = weights if training.bags is None else np.repeat(weights, training.inputs.sizes)
    wide = {name: np.array(model.wide_sd(name, setup.size)) for name in model.wide_shapes(layout)}
    if layout.unshrunk:
        columns = instances_of(training.inputs)[:, layout.unshrunk]
        wide["unshrunk"] = (
            wide["unshrunk"] / locate(columns, by_instance, centred=False)[1][:, None]
        )
    outcome, offset = training.y, training.offset
    if setup.likelihood.kind == "numbers":
        outcome = (outcome - encoding.centre) / encoding.scale
        outcome, offset = outcome if offset is None else outcome - offset, None
    elif setup.likelihood.kind == "counts":
        offset = setup.baseline + (np.zeros(len(weights)) if offset is None else offset)
    arrays: dict[str, Any] = {
        "inputs": _blanked(training.inputs, by_instance),
        "outcome": _blanked(outcome, weights),
        "row_weights": setup.likelihood_weight * weights,
        "num_rows": weights.sum(),
        "wide_scales": wide,
        "offset": None if offset is None else _blanked(offset, weights),
    }
    return Target(model, layout, prior, setup.likelihood.rescaled(encoding.scale), **arrays)


def solve(
    method: Method, target: Target, setup: Setup, training: Training, key: Array, progress: Progress
) -> tuple[Arrays, Posterior]:
    """The draws as a fit keeps them, and all that the method returned."""

    def kept(draws: Draw) -> Arrays:
        if isinstance(target.change, Carried):
            weights = jax.device_get(jax.vmap(jax.vmap(target.change.__call__))(draws.weights))
            draws = Draw(weights, {}, {}, draws.parameters)
        if bias := setup.baseline and setup.model.output_bias:
            draws = draws._replace(
                weights=draws.weights | {bias: draws.weights[bias] + setup.baseline}
            )
        return to_user_units(draws, setup)

    def quantities(draws: Draw) -> np.ndarray:
        return watch(kept(draws._replace(local_scales={})), setup, training).draws

    posterior = method.run(jax.device_put(target), key, Observer(progress, quantities))
    calibrated = Tempering(confidence=setup.confidence).calibrate(posterior.draws, target)
    return kept(calibrated), posterior


def _blanked(values: Inputs, weights: np.ndarray) -> Inputs:
    """Zeros in the rows that do not count, so that junk there sets no starting point or step."""
    if isinstance(values, Bags):
        return replace(values, instances=_blanked(values.instances, weights))
    return values if weights.all() else np.where(weights > 0, values.T, 0).T.copy()


def _baseline(training: Training) -> float:
    """The log of the mean count for an exposure of one."""
    offset = np.zeros(len(training.y)) if training.offset is None else training.offset
    if (span := np.ptp(offset[training.weights > 0])) > _WIDEST_OFFSETS:
        raise InputError(
            f"The offsets span {span:.3g}, so the exposures would differ by e to that power. "
            "Give the log of the exposure, not the exposure itself."
        )
    return float(np.log(training.weights @ training.y) - logsumexp(offset, b=training.weights))


def _fingerprint(target: Target, features: Features, outcome: Outcome) -> str:
    """Equal for two fits of the same posterior, with rows and columns in the same order."""
    choices = (target.model, target.layout, target.prior, target.likelihood, features.names)
    digest = hashlib.sha256(repr((choices, features.centre, features.scale, outcome)).encode())
    for array in jax.tree.leaves(
        (target.inputs, target.outcome, target.row_weights, target.num_rows, target.offset)
    ):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
