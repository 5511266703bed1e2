"""A check of a sampler that does not rely on its chains agreeing: is a far better fit in sight?

If the prior suits the data, a posterior draw is as good as the true coefficients. So the
likelihood-ratio statistic of a barely shrunk fit against the best draw is at most chi-squared.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import chdtri

from shrinkzoo.errors import listing
from shrinkzoo.inference.base import Posterior
from shrinkzoo.inference.glm.fitting import Estimate, Glm, whitening
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.modes.places import climb
from shrinkzoo.inference.mcmc.modes.survey import search_for
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.runtime.parallel import one_blas_thread

_COLLINEAR = (
    "If those are collinear, replace one by their difference; in an interaction, center() the "
    "numeric predictor."
)
_BY_CHANCE = 1e-6
_DRAWS = 24  # that are tried, besides their mean
_DIFFERENT = 4.5  # nats, or three standard errors


class _Reached(NamedTuple):
    """The best fit to the data among the draws."""

    log_likelihood: float
    predictor: np.ndarray


@one_blas_thread()
def check_modes(
    posterior: Posterior, target: Target, search: Search | None, inputs: list[str]
) -> Posterior:
    """With a problem if another mode fits far better, or a notice if the prior leaves none."""
    draws = posterior.draws
    is_conditional = target.layout.is_hierarchical and target.layout.num_outputs == 1
    if is_conditional:
        target = _given_first_draw(target, draws)
        draws = draws._replace(weights={x: draws.weights[x] for x in target.model.arrays})
        search = search_for(target)
    if search is None:
        return posterior
    glm = search.glm
    if posterior.run.checks.converged or is_conditional:
        (reached,) = _reached(target, glm, [draws])
    else:  # then any one chain may be stuck in a poor mode
        chains = range(posterior.run.checks.chains or 1)
        draws = draws._replace(local_scales={})
        each = (jax.tree.map(itemgetter(slice(x, x + 1)), draws) for x in chains)
        reached = min(_reached(target, glm, each), key=itemgetter(0))
    kind, theirs = "sampler", "a chain's draws"
    if not posterior.run.sampled:
        kind, theirs = "approximation", "the draws"
    notices: tuple[str, ...] = ()
    for estimate in filter(None, (search.best, search.full)):
        freedom = len(estimate.columns) * target.layout.free_outputs
        margin = chdtri(max(freedom, 1), _BY_CHANCE) / 2
        gain = estimate.log_likelihood - reached.log_likelihood
        if not gain > margin:
            continue
        differing = _differing(glm, estimate, reached)
        if estimate is search.best:  # which was chosen among many
            margin += len(differing) * (np.log(max(glm.num_shrunk, 1)) + 1)
        if gain <= margin:
            continue
        order = [*target.layout.shrunk, *target.layout.unshrunk]
        names = [repr(inputs[order[column]]) for column in differing if column < len(order)]
        finding = f"A barely shrunk fit has a log likelihood {gain:,.0f} higher than {theirs}" + (
            f", and differs most in {listing(names, 5)}." if names else "."
        )
        remedy = "Use a wider prior."
        if search.collinear(estimate).any():
            remedy = _COLLINEAR
        if climb(target, glm, estimate)[1].log_likelihood - reached.log_likelihood > margin:
            cause = f"The {kind} has missed that mode, or the prior all but rules it out."
            return posterior.with_problem(f"{finding} {cause} {remedy}", converged=False)
        notices = notices or (f"{finding} The prior holds the coefficients back. {remedy}",)
    return posterior._replace(notices=(*posterior.notices, *notices))


def _given_first_draw(target: Target, draws: Draw) -> Target:
    """A plain regression, with the group-level effects and the smooths' curves of one draw.

    That draw's coefficients are from the posterior of this regression, and so the check holds.
    """
    first = {name: np.asarray(x[:1, :1], float)[0, 0] for name, x in draws.weights.items()}
    held = sum(target.group_predictors(first), np.zeros((len(target.rows), 1)))
    rows = target.population.rows
    if target.layout.smooths:
        in_smooths = target.layout.in_smooths
        held += rows.inputs.columns(np.flatnonzero(in_smooths)) @ first["weight"][in_smooths]
        rows = replace(rows, inputs=DenseDesign(rows.inputs.to_dense() * ~in_smooths[None]))
    if target.likelihood.gaussian:  # whose offset is taken off the outcome
        rows = replace(rows, response={"y": rows.response["y"] - held[:, 0]})
    else:
        rows = replace(rows, offset=rows.offsets + held[:, 0])
    return replace(target.population, rows=rows)


def _reached(target: Target, glm: Glm, sets: Iterable[Draw]) -> Iterator[_Reached]:
    """For each set of draws."""
    for draws in sets:
        weights, parameters = jax.tree.map(_some_and_mean, (draws.weights, draws.parameters))
        # The draws pass for further outputs, so that the design is read only once.
        as_outputs: Any = {name: np.concatenate(array, axis=-1) for name, array in weights.items()}
        predictors = np.asarray(target.model.apply(as_outputs, glm.rows.inputs))
        best = _Reached(-np.inf, np.zeros((len(glm.rows), glm.outputs)))
        for index, predictor in enumerate(np.split(predictors, _DRAWS + 1, axis=1)):
            own = {name: array[index] for name, array in parameters.items()}
            value = glm.log_likelihood(predictor, own)
            if value > best.log_likelihood:
                best = _Reached(value, predictor)
        yield best


def _some_and_mean(draws: np.ndarray) -> np.ndarray:
    pooled = draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])
    some = pooled[np.linspace(0, len(pooled) - 1, _DRAWS).astype(int)]
    return np.concatenate([some, pooled.mean(0, keepdims=True)])


def _differing(glm: Glm, estimate: Estimate, reached: _Reached) -> np.ndarray:
    """The columns whose estimates are far from those of the best draw, the farthest first."""
    roots = np.sqrt(glm.rows.weights)[:, None]
    columns = roots * glm.design[:, estimate.columns]
    unmix = whitening(columns)
    weights = unmix @ ((columns @ unmix).T @ (roots * reached.predictor))
    distances = estimate.gains(estimate.weights - weights)
    order = np.argsort(-distances)
    return estimate.columns[order[distances[order] > _DIFFERENT]]
