"""A fit as ArviZ's tree, with the groups that need its prior."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import xarray as xr

from shrinkzoo.analysis.io.datatree import to_datatree
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors import Prior
from shrinkzoo.runtime.memory import require_memory
from shrinkzoo.workflow.log_prior import log_prior
from shrinkzoo.workflow.prior_draws import prior_draws
from shrinkzoo.workflow.target import build_target
from shrinkzoo.workflow.updating import APPROXIMATE

_MOST_DRAWS = 4000  # from the prior
_FEWEST_DRAWS = 200
_PRIOR_CELLS = 1_000_000  # draws × weights, within those two
_PRIOR_BYTES = 160  # for one draw of one weight, with its scales and their random numbers


def to_arviz(result: FitResult, pointwise: bool | None) -> xr.DataTree:
    """For `Fit.to_arviz`. Under `pointwise=False` nothing is computed, so it has neither group."""
    tree = to_datatree(result, pointwise)
    prior = _prior_behind(result) if pointwise is None or pointwise else None
    if prior is None:
        return tree
    target = build_target(result.setup, result.rows, prior)
    count = int(np.clip(_PRIOR_CELLS // target.num_weights, _FEWEST_DRAWS, _MOST_DRAWS))
    densities = sum(8 * result.draws[name].size for name in result.setup.model.arrays)
    require_memory(
        tree.nbytes + densities + _PRIOR_BYTES * count * target.num_weights,
        "ArviZ's tree, with the prior's draws and its log density at every draw,",
        "Leave those out with pointwise=False.",
    )
    posterior = tree["posterior"].to_dataset()
    with suppress(NotImplementedError):  # a user's own law may have no sampler
        tree["prior"] = _prior_group(result, target, count, posterior)
    if _can_be_reweighted(result):
        log_densities = _log_prior_group(result, target, posterior)
        if log_densities.data_vars:
            tree["log_prior"] = log_densities
    return tree


def _prior_behind(result: FitResult) -> Prior | None:
    """None unless it is proper and known here, and the draws are of its posterior."""
    setup = result.setup
    if not result.is_posterior or setup.confidence != 1 or APPROXIMATE in setup.caveats:
        return None
    prior = setup.prior.resolve()
    if prior is None or not prior.proper or setup.prior.code not in (None, prior.code):
        return None
    return prior


def _can_be_reweighted(result: FitResult) -> bool:
    """Whether the draws follow the prior times the likelihood that the tree holds."""
    setup = result.setup
    return result.run.has_sds and setup.likelihood_weight == 1 and not setup.streamed


def _prior_group(
    result: FitResult, target: Target, count: int, posterior: xr.Dataset
) -> xr.Dataset:
    draws = prior_draws(target, result.setup, count, result.provenance.seed)
    as_result = replace(result, draws=draws, statistics={}, rows=result.rows.subset(np.arange(1)))
    group = to_datatree(as_result, pointwise=False)["posterior"].to_dataset()
    return group[[name for name in posterior.data_vars if name in group]]


def _log_prior_group(result: FitResult, target: Target, posterior: xr.Dataset) -> xr.Dataset:
    """A variable with a joint density has that on the axes of the draws alone."""
    densities = log_prior(result.draws, target, result.setup) or {}
    variables = {name: (posterior[name].dims[: x.ndim], x) for name, x in densities.items()}
    group = xr.Dataset(variables, attrs=posterior.attrs)
    return group.assign_coords({x: posterior[x] for x in group.dims if x in posterior.coords})
