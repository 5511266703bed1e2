"""Moves of Gaussian effects and of their covariance: a group-level term's, or a smooth's.

Under a Gaussian approximation of the likelihood, the effects are a function of the covariance and
of standard normal variables. Holding those while the covariance moves is as good as integrating the
effects out. Metropolis steps make up for the approximation, unless it is exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from shrinkzoo.inference.mcmc.gibbs.outer.walks import accepts, walk
from shrinkzoo.models.design import Membership
from shrinkzoo.models.small_matrices import applied, inverse_root, log_diagonal, times

_TRIALS = 3  # for each number that sets the covariance
_EXACT_TRIALS = 8  # where the approximation is exact, so that a trial reads no rows

type Prior = Callable[[Array], tuple[Array, Array]]  # reals → a covariance's root, and log density


class Working(NamedTuple):
    """A row's log likelihood is pull · predictor − precision · predictor² / 2 + remainder."""

    precision: Array
    pull: Array
    remainder: Callable[[Array], Array] | None  # of the predictor; None if it is constant


class Child(NamedTuple):
    """A term each of whose levels lies within one level of another, and so can follow that."""

    membership: Membership
    effects: Array  # (levels, effects)
    root: Array
    parents: Array  # of its levels


class Moved(NamedTuple):
    reals: Array
    steps: Array
    standard: Array  # the effects are the covariance's root times these
    child_effects: Array | None
    predictor: Array


def share_of(effects: Array, membership: Membership) -> Array:
    """Of the predictor."""
    if len(effects) == 1:
        return membership.columns @ effects[0]
    return jnp.sum(effects[membership.groups] * membership.columns, axis=1)


def update_effects(
    key: Array,
    working: Working,
    membership: Membership,
    prior: Prior,
    start: Moved,
    child: Child | None,
    rate: Array | float,
) -> Moved:
    """The covariance, and then the effects. `rate` is that at which the steps are tuned."""
    count, width = start.standard.shape
    effects = applied(prior(start.reals)[0], start.standard)
    residuals = working.pull - working.precision * start.predictor
    information = _products(membership, membership.columns * working.precision[:, None], count)
    slope = _products(membership, residuals[:, None], count)[..., 0]
    if child:
        following, explained, lost = _following(working, residuals, membership, child)
        information -= jax.ops.segment_sum(explained, child.parents, count)
        slope -= jax.ops.segment_sum(lost, child.parents, count)
        cancelled = applied(following[child.membership.groups].mT, child.membership.columns)
        membership = membership._replace(columns=membership.columns - cancelled)
    pull = slope + applied(information, effects)

    def posterior(reals: Array) -> tuple[Array, Array, Array, Array]:
        root, log_prior = prior(reals)
        precision = jnp.eye(width)[None] + times(root.T, times(information, root))
        whitening = inverse_root(precision)
        centre = applied(whitening, applied(root.T, pull))
        # This is |centre|² / 2, less a constant whose rounding could swamp the rest.
        mode = applied(whitening.mT, centre)
        change = applied(root, mode) - effects
        gain = jnp.sum(change * (slope - applied(information, change) / 2) - mode**2 / 2)
        evidence = gain + log_diagonal(whitening).sum()
        return precision, whitening, centre, log_prior + evidence

    def place(reals: Array, noise: Array) -> tuple[Array, Array]:
        """The standard effects, and the change in the effects themselves."""
        _, whitening, centre, _ = posterior(reals)
        standard = applied(whitening.mT, centre + noise)
        return standard, applied(prior(reals)[0], standard) - effects

    def remainders(reals: Array, noise: Array) -> Array:
        """By level."""
        if working.remainder is None:
            return jnp.zeros(count)
        by_row = working.remainder(start.predictor + share_of(place(reals, noise)[1], membership))
        return _totals(by_row, membership.groups, count)

    precision, whitening, centre, _ = posterior(start.reals)
    noise = applied(whitening, applied(precision, start.standard)) - centre
    walk_key, noise_key = jax.random.split(key)
    reals, steps = walk(
        walk_key,
        lambda reals: posterior(reals)[3] + remainders(reals, noise).sum(),
        start.reals,
        start.steps,
        rate,
        _EXACT_TRIALS if working.remainder is None else _TRIALS,
    )
    if working.remainder is None:
        noise = jax.random.normal(noise_key, noise.shape)
    else:
        noise = _redraw(noise_key, lambda noise: remainders(reals, noise), noise)

    standard, change = place(reals, noise)
    followed = child.effects - applied(following, change[child.parents]) if child else None
    return Moved(reals, steps, standard, followed, start.predictor + share_of(change, membership))


def _redraw(key: Array, remainders: Callable[[Array], Array], noise: Array) -> Array:
    """Level by level: an independent proposal, and a random walk for where the tails are heavy."""

    def attempt(state: tuple[Array, Array], trial: tuple[Array, Array]) -> tuple[tuple, None]:
        noise, current = state
        key, number = trial
        step_key, test_key = jax.random.split(key)
        step = jax.random.normal(step_key, noise.shape)
        walked = noise + 2 * step / noise.shape[1] ** 0.5
        proposal = jnp.where(number == 0, noise, jnp.where(number == 1, step, walked))
        found = remainders(proposal)
        prior_ratio = jnp.where(number == 2, jnp.sum(noise**2 - walked**2, axis=1) / 2, 0.0)
        taken = (number == 0) | accepts(test_key, found - current + prior_ratio)
        return (jnp.where(taken[:, None], proposal, noise), jnp.where(taken, found, current)), None

    trials = jax.random.split(key, 3), jnp.arange(3)  # the first only finds the remainders
    return jax.lax.scan(attempt, (noise, jnp.zeros(len(noise))), trials)[0][0]


def _following(
    working: Working, residuals: Array, parent: Membership, child: Child
) -> tuple[Array, Array, Array]:
    """How far the child's mean falls as its parent's effects rise, by level of the child.

    With what that takes from the parent's information and from its slope.
    """
    count, width = child.effects.shape
    weights = working.precision[:, None]
    own = _products(child.membership, child.membership.columns * weights, count)
    shared = _products(child.membership, parent.columns * weights, count)
    precision = jnp.eye(width)[None] + times(child.root.T, times(own, child.root))
    root = times(inverse_root(precision), child.root.T)  # of its posterior covariance
    following = times(root.mT, times(root, shared))
    # The child's mean less its effects, which is its covariance times the gradient.
    pull = _products(child.membership, residuals[:, None], count)[..., 0]
    gap = applied(root.mT, applied(root, pull + applied(own, child.effects))) - child.effects
    return following, times(shared.mT, following), applied(shared.mT, gap)


def _products(membership: Membership, others: Array, count: int) -> Array:
    """For each level, the sum over its rows of columnsᵀ · others."""
    if count == 1:
        return (membership.columns.T @ others)[None]
    return _totals(membership.columns[:, :, None] * others[:, None], membership.groups, count)


def _totals(by_row: Array, groups: Array, count: int) -> Array:
    return by_row.sum(0)[None] if count == 1 else jax.ops.segment_sum(by_row, groups, count)
