"""Joint draws of the hyperparameters and the coefficients, with their importance ratios."""

from typing import NamedTuple

import jax
import numpy as np
from scipy.special import ndtri

from shrinkzoo.inference.approx.ep.passes import Propagation
from shrinkzoo.inference.approx.ep.sequence import (
    Gaussians,
    Mixtures,
    Stage,
    Variates,
    draw_in_sequence,
)
from shrinkzoo.inference.engine.parameters import parameters_of_draws
from shrinkzoo.models.arrays import Arrays

COUNT = 512  # draws at once
_FLATTENING = 0.55


class Proposal(NamedTuple):
    """Draws of the likelihood's parameters."""

    reals: np.ndarray  # (draws, parameters)
    log_density: np.ndarray  # up to a constant that all states share

    @classmethod
    def gaussian(cls, state: Propagation, rng: np.random.Generator) -> "Proposal":
        belief = state.belief
        ranks = rng.permuted(np.tile(np.arange(COUNT), (len(belief.step), 1)), axis=1).T
        standard = ndtri((ranks + rng.random(ranks.shape)) / COUNT)
        log_density = -np.sum(standard**2, axis=1) / 2 - np.linalg.slogdet(belief.root)[1]
        return cls(state.reals + belief.step + standard @ belief.root.T, log_density)


class Sample(NamedTuple):
    """On a first axis of draws."""

    coefficients: np.ndarray
    local_scales: np.ndarray  # of the shrunk ones
    reals: np.ndarray  # of the likelihood's parameters
    parameters: Arrays
    shared: Arrays
    roots: Arrays
    log_ratio: np.ndarray  # of the posterior density to that from which they were drawn


def sample(
    state: Propagation, proposal: Proposal, variates: Variates, rng: np.random.Generator
) -> Sample:
    """The coefficients with a scale of their own are drawn first, in random order."""
    belief = state.belief
    reals = proposal.reals
    log_ratio = -proposal.log_density

    stages = []
    shared: Arrays = {}
    scale = np.ones(COUNT)
    if shrinkage := state.shrinkage:
        scales = shrinkage.draw(belief.cavities.take(shrinkage.places), state.reals, reals, rng)
        reals = reals[scales.chosen]
        log_ratio = log_ratio[scales.chosen] + scales.log_ratio
        shared = scales.table.shared
        scale = scales.table.scale
        singles = shrinkage.places[shrinkage.is_single]
        mixtures = Mixtures(shrinkage.law.variances, scales.table.masses.T.copy())
        stages.append(Stage(rng.permutation(singles), mixtures))
        stages.append(Stage(shrinkage.places[~shrinkage.is_single], _apart(scales.variances.T)))
    roots = {}
    for levels in state.levels:
        term = levels.term
        roots[term.name], own = levels.draw(belief.cavities.take(levels.places), COUNT, rng)
        log_ratio += own
        stages.append(
            Stage(levels.places, _by_level(roots[term.name], term.num_levels), term.width)
        )
    width = len(state.sites.mean)
    wide = np.setdiff1d(np.arange(width), np.concatenate([[], *(x.places for x in stages)]))
    stages.append(Stage(wide, _apart(np.outer(state.sites.variance[wide], np.ones(COUNT)))))

    shifts = reals - state.reals
    values, variances = np.empty((2, width, COUNT))
    for places, drawn in draw_in_sequence(
        *_flattened(state), state.sites, stages, shifts, variates
    ):
        values[places] = drawn.values
        variances[places] = drawn.variances
        log_ratio += drawn.log_ratios.sum(0)
    local_scales = np.sqrt(variances[: len(state.target.layout.shrunk)]) / scale
    parameters, log_prior = jax.device_get(parameters_of_draws(state.target.likelihood, reals))
    log_likelihood = state.log_sites if state.is_costly else state.log_likelihood
    log_ratio += log_prior + log_likelihood(values.T, reals)
    log_ratio[~np.isfinite(log_ratio)] = -np.inf
    return Sample(values.T, local_scales.T, reals, parameters, shared, roots, log_ratio)


def _flattened(state: Propagation) -> tuple[np.ndarray, np.ndarray]:
    """The rows' factor and pulls, a little wider, as a likelihood's tails may be heavier.

    The share that is taken off costs about a tenth of the effective draws, in any dimension.
    """
    factor = np.asarray(state.form.factor())
    pulls = np.array(state.form.pulls)
    if state.rows.is_exact or state.is_costly:
        return factor, pulls
    share = _FLATTENING / np.sqrt(len(factor))
    pulls[:, 0] -= share * (factor @ (state.belief.coefficients.mean @ factor))
    return np.sqrt(1 - share) * factor, pulls


def _apart(variances: np.ndarray) -> Gaussians:
    return Gaussians(variances, np.zeros((len(variances), 0, COUNT)))


def _by_level(roots: np.ndarray, num_levels: int) -> Gaussians:
    """Each effect given its level's earlier ones, from the roots of their covariance."""
    width = roots.shape[1]
    sds = np.diagonal(roots, axis1=1, axis2=2)
    regressions = -np.linalg.inv(roots / sds[:, None])
    slopes = np.zeros((width, width - 1, COUNT))
    for effect in range(1, width):
        slopes[effect, :effect] = regressions[:, effect, effect - 1 :: -1].T
    return Gaussians(np.tile(sds.T**2, (num_levels, 1)), np.tile(slopes, (num_levels, 1, 1)))
