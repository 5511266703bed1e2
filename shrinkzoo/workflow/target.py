"""From what a fit remembers to its target, and from a method's draws back to those it keeps."""

from dataclasses import replace

import jax
import numpy as np

from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.analysis.units import to_user_units
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.inference.gaussian import evidence
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.changes import Carried
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.priors import Prior
from shrinkzoo.models.rows import Rows


def grouped(layout: Layout, features: Features, prior: Prior) -> Layout:
    """With the inputs of each formula term as one group, if the prior has a scale per unit."""
    sizes = np.unique(np.array(features.terms)[layout.shrunk], return_counts=True)[1]
    if getattr(prior, "per", None) != "unit" or (sizes == 1).all():
        return layout
    return replace(layout, groups=Groups(tuple(sizes.tolist())))


def target_rows(setup: Setup, rows: Rows) -> Rows:
    """In the model's units, and tempered."""
    standard = setup.likelihood.standardize(rows.without_ids(), setup.encoding).blanked()
    return standard.reweighted(setup.likelihood_weight * rows.weights)


def build_target(setup: Setup, rows: Rows, prior: Prior) -> Target:
    """Its arrays are NumPy's, until they are put on a device."""
    layout = grouped(setup.layout, setup.features, prior)
    return Target(
        model=setup.model,
        layout=layout,
        prior=prior,
        likelihood=setup.likelihood.standardized(setup.encoding),
        rows=target_rows(setup, rows),
        sample_size=rows.weights.sum(),
        wide_scales=setup.model.wide_sds(layout, rows, setup.encoding.size),
    )


def kept_draws(draws: Draw, target: Target, setup: Setup) -> Arrays:
    if isinstance(target.change, Carried):
        weights = jax.device_get(jax.vmap(jax.vmap(target.change.__call__))(draws.weights))
        draws = Draw(weights, {}, {}, draws.parameters)
    bias = setup.model.output_bias
    if bias and setup.encoding.baseline:
        moved = draws.weights[bias] + setup.encoding.baseline
        draws = draws._replace(weights=draws.weights | {bias: moved})
    return to_user_units(draws, setup)


@once_per_result
def log_evidence(result: FitResult) -> float | None:
    """log p(y | X) in the units of y, where the weights can be integrated out."""
    setup = result.setup
    prior = setup.prior.resolve()
    is_plain = result.is_posterior and setup.likelihood_weight == 1 and not setup.streamed
    if not (is_plain and prior and prior.common_sd()):
        return None
    standardized = evidence.log_evidence(build_target(setup, result.rows, prior))
    if standardized is None:
        return None
    jacobians = setup.likelihood.log_jacobian(result.rows, setup.encoding)
    return float(standardized + result.rows.weights @ jacobians)
