"""From what a fit remembers to its target, and from a method's draws back to those it keeps."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from scipy import sparse

from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.analysis.units import to_user_units
from shrinkzoo.data.design.level_coding import learn_level_scales, recoding
from shrinkzoo.inference.gaussian import evidence
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.changes import Carried
from shrinkzoo.models.design import DenseDesign, Inputs
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.packed import map_draws, on_host
from shrinkzoo.models.priors import Prior
from shrinkzoo.models.priors.base import is_per_unit
from shrinkzoo.models.rows import Rows


def grouped(setup: Setup, prior: Prior) -> Layout:
    """With the runs of inputs that share a scale: under a scale per unit, each formula term's."""
    layout = replace(setup.layout, per_unit=is_per_unit(prior))
    owners = setup.scale_owners(per_term=layout.per_unit)
    sizes = np.unique(owners[layout.shrunk], return_counts=True)[1]
    return layout if (sizes == 1).all() else replace(layout, groups=Groups(tuple(sizes.tolist())))


def level_scales(setup: Setup, rows: Rows, prior: Prior) -> list[float]:
    """Under a scale per unit, a linear model's categories are fitted in sum-to-zero coding."""
    if not is_per_unit(prior) or not setup.has_coefficients:
        return []
    unshrunk = setup.layout.unshrunk
    encoded = rows.inputs.matrix
    return learn_level_scales(setup.features, unshrunk, encoded, rows.weights, setup.standardize)


def _recoding(setup: Setup) -> sparse.csr_array:
    return recoding(setup.features, setup.layout.unshrunk, setup.level_scales)


def recoded(setup: Setup, inputs: Inputs) -> Inputs:
    """With their categories as the model has them."""
    if not setup.level_scales:
        return inputs
    return DenseDesign(inputs.to_dense() @ _recoding(setup), inputs.memberships)


def target_rows(setup: Setup, rows: Rows) -> Rows:
    """In the model's units, and tempered."""
    standard = setup.likelihood.standardize(rows.bare(), setup.encoding).blanked()
    standard = replace(standard, inputs=recoded(setup, standard.inputs))
    return standard.reweighted(setup.likelihood_weight * standard.weights)


def build_target(setup: Setup, rows: Rows, prior: Prior) -> Target:
    """Its arrays are NumPy's, until they are put on a device."""
    layout = grouped(setup, prior)
    counted = rows.reweighted(rows.weights * setup.likelihood.multiplicity(rows.response))
    size = setup.encoding.size
    of_groups = dict.fromkeys(setup.group_terms, np.array(size))
    return Target(
        model=setup.model,
        layout=layout,
        prior=prior,
        likelihood=setup.likelihood.standardized(setup.encoding),
        rows=target_rows(setup, rows),
        sample_size=counted.weights.sum(),
        wide_scales=setup.model.wide_sds(layout, counted, size) | of_groups,
    )


def kept_draws(draws: Draw, target: Target, setup: Setup) -> Arrays:
    if isinstance(target.change, Carried):
        weights = jax.device_get(jax.vmap(jax.vmap(target.change.__call__))(draws.weights))
        draws = Draw(weights, {}, {}, draws.parameters)
    elif setup.level_scales:
        encoded = _encoded(on_host(draws.weights["weight"]), _recoding(setup))
        draws = draws._replace(weights=draws.weights | {"weight": encoded})
    bias = setup.model.output_bias
    if bias and setup.encoding.baseline:
        moved = draws.weights[bias] + setup.encoding.baseline
        draws = draws._replace(weights=draws.weights | {bias: moved})
    return to_user_units(draws, setup)


def _encoded(draws: Any, recoding: sparse.csr_array) -> Any:
    """Coefficients on axes (chain, draw, input, output), from their sum-to-zero coding."""

    def encode(_: slice, block: np.ndarray) -> np.ndarray:
        by_input = np.moveaxis(block, 1, 0)
        encoded = (recoding @ by_input.reshape(len(by_input), -1)).reshape(by_input.shape)
        return np.moveaxis(encoded, 0, 1)

    return map_draws(encode, draws.reshape(-1, *draws.shape[2:])).reshape(*draws.shape)


@once_per_result
def log_evidence(result: FitResult) -> float | None:
    """log p(y | X) in the units of y, where the weights can be integrated out."""
    setup = result.setup
    prior = setup.prior.resolve()
    is_plain = result.is_posterior and setup.likelihood_weight == 1 and not setup.streamed
    if not (is_plain and prior and prior.common_sd()) or setup.layout.is_hierarchical:
        return None
    standardized = evidence.log_evidence(build_target(setup, result.rows, prior))
    if standardized is None:
        return None
    jacobians = setup.likelihood.log_jacobian(result.rows, setup.encoding)
    return float(standardized + result.rows.weights @ jacobians)
