"""A Metropolis move between modes, which switches collinear predictors on or off together.

It takes two known modes, perhaps the same. Every site of the hierarchy is shifted by their
difference. The weights that any mode uses are drawn anew, from a Gaussian approximation at the
destination; the others keep their whitened coordinates. The same move back undoes it, so the
Metropolis-Hastings ratio is one of importance weights, and is exact for any prior and likelihood.
"""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.scipy.linalg import solve_triangular

from shrinkzoo.inference.gaussian.linalg import cholesky, log_det
from shrinkzoo.inference.glm.expansion import OFF_ZERO
from shrinkzoo.inference.mcmc.modes.places import Place, prior_at
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Target

type LogLikelihood = Callable[[Array, Tree], Array]  # of all weights, and of the parameters


class Mode(NamedTuple):
    place: Place
    parameters: Any  # the likelihood's
    information: Any  # of the likelihood, in the flattened weights that are drawn anew
    curvature: Any  # its diagonal, for all weights


class Modes(NamedTuple):
    each: Mode  # stacked on a leading axis
    redrawn: Any  # places among the columns of the design


def jump(
    target: Target, log_likelihood: LogLikelihood, modes: Modes, place: Place, key: Array
) -> Place:
    pair_key, normal_key, test_key = jax.random.split(key, 3)
    pair = jax.random.randint(pair_key, (2,), 0, len(modes.each.curvature))
    both: Mode = jax.tree.map(itemgetter(pair), modes.each)
    sites = jax.tree.map(
        lambda now, at: jnp.stack([now, now + at[1] - at[0]]), place.sites, both.place.sites
    )
    flipped = jnp.abs(place.included - jnp.abs(both.place.included[1] - both.place.included[0]))
    included = jnp.stack([place.included, flipped])
    priors = jax.vmap(lambda *at: prior_at(target, *at))(sites, included)

    carried = (priors.sds > 0).at[:, modes.redrawn].set(False)
    sds = jnp.where(carried, priors.sds, 1.0)
    lengths = (sds**-2 + both.curvature) ** -0.5
    others = jnp.where(carried, place.weights[None] * lengths / lengths[:1], 0.0)
    log_others = jnp.sum(jnp.log(lengths / sds) - (others / sds) ** 2 / 2, (1, 2), where=carried)
    standard = jax.random.normal(normal_key, place.weights[modes.redrawn].ravel().shape)

    def weigh(end: tuple[Any, ...]) -> tuple[Array, Array]:
        """The weights at one end of the move, and their log importance weight."""
        is_proposal, mode, prior, others = end
        anchor = mode.place.weights[modes.redrawn] + OFF_ZERO
        sds = prior.sds[modes.redrawn].ravel()
        score = jax.grad(log_likelihood)(others.at[modes.redrawn].set(anchor), mode.parameters)
        pull = sds * (score[modes.redrawn].ravel() + mode.information @ anchor.ravel())
        root = cholesky(jnp.outer(sds, sds) * mode.information + jnp.eye(len(sds)))
        centre = solve_triangular(root, pull, lower=True)
        drawn = solve_triangular(root.T, centre + standard)
        current = place.weights[modes.redrawn].ravel() / jnp.where(sds > 0, sds, 1.0)
        scaled = jnp.where(is_proposal, drawn, current) * (sds > 0)  # in prior sds
        log_proposal = log_det(root) - jnp.sum((root.T @ scaled - centre) ** 2) / 2
        weights = others.at[modes.redrawn].set((sds * scaled).reshape(anchor.shape))
        log_prior = prior.log_density - scaled @ scaled / 2
        return weights, log_prior + log_likelihood(weights, prior.parameters) - log_proposal

    weights, log_ratios = jax.lax.map(weigh, (jnp.array([False, True]), both, priors, others))
    accepted = -jax.random.exponential(test_key) < jnp.diff(log_ratios + log_others)[0]
    proposal = Place(jax.tree.map(itemgetter(1), sites), flipped, weights[1])
    return optax.tree.where(accepted, proposal, place)
