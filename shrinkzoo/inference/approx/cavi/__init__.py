"""Coordinate-ascent variational Bayes (thesis 1.7): q(θ) · q(noise) · q(scales).

q(θ) is a Gaussian with full covariance. Each step maximizes or raises the bound in one factor
after another, so it never falls.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from shrinkzoo.errors import InputError, whole
from shrinkzoo.inference.approx.cavi.factors import Expected, Statistics, factors_for
from shrinkzoo.inference.base import Method, Observer, Posterior
from shrinkzoo.inference.engine.initialization import rough_sites
from shrinkzoo.inference.engine.loop import Loop, concatenate
from shrinkzoo.inference.gaussian.linalg import (
    Regression,
    closed_form_memory,
    num_normals,
    prior_variances,
    require_gaussian,
    split,
    summarize,
    unstack,
)
from shrinkzoo.inference.optim.stopping import Losses
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Draw, Target

MAX_STEPS = 20_000
WINDOW = 50
TOLERANCE = 1e-3  # on the rise of the bound over a window, in nats
_STALLED = "The line search for the scales failed short of the optimum, so they stopped moving."
_GROUPS = 8
_DRAWS_AT_ONCE = 500


class CaviInputs(NamedTuple):
    target: Target
    rows: Regression
    start: Tree


class State(NamedTuple):
    factors: Any  # of the scales and the noise
    expected: Expected


@dataclass(frozen=True, kw_only=True)
class Cavi(Method):
    """Coordinate-ascent variational inference for a linear model with Gaussian noise.

    q = q(θ) · q(noise) · q(scales), where q(θ) has a full covariance. Each factor in turn moves to
    qⱼ ∝ exp E log p(y, θ, noise, scales), with the expectation over the other factors.

    Args:
        steps: the most that it may take. The default is 20,000.

    Examples:
        >>> fit = sz.fit(X, y, prior="ard", method=Cavi())
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Bishop (2006), Pattern Recognition and Machine Learning, section 10.3.
        Kulička (2022), Estimating Sparse Parameterization of Neural Networks, section 1.7.
    """

    variational = True
    steps: int | None = None

    def __post_init__(self) -> None:
        self.check(whole, "steps")

    def validate(self, target: Target) -> None:
        require_gaussian(self.name, target)
        if target.point_masses:
            raise InputError(
                f"cavi needs an expected precision, which the point mass of {target.prior.name} "
                "makes infinite. Use gibbs or vadam; or a prior such as horseshoe or ard."
            )

    def memory(self, target: Target) -> float:
        return closed_form_memory(target, _GROUPS * _DRAWS_AT_ONCE)

    def prepare(self, target: Target, key: Array) -> tuple["Ascent", CaviInputs]:
        return Ascent(), jax.device_put(CaviInputs(target, summarize(target), rough_sites(target)))

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        ascent, inputs = self.prepare(target, key)
        loop_key, draw_key = jax.random.split(key)
        loop = Loop(ascent, inputs, loop_key)
        losses = Losses()
        most = self.steps or MAX_STEPS
        for start in range(0, most, WINDOW):
            for done, chunk in loop.run(inputs, min(WINDOW, most - start)):
                losses.record(chunk[0])
                observer.progress("ascending", start + done, self.steps or max(500, 2 * start))
            rise = losses.fall(WINDOW)
            if rise < TOLERANCE and not self.steps:
                break
        groups = jax.random.split(draw_key, (_GROUPS, _DRAWS_AT_ONCE))
        parts = [jax.device_get(_draw(inputs, loop.states[0], keys)) for keys in groups]
        trajectory = losses.trajectory(None if rise < TOLERANCE else ": its bound was still rising")
        trajectory = trajectory._replace(remedy="Raise steps, or use a sampler.")
        if not factors_for(target).shortfall(loop.states[0].factors) < TOLERANCE:
            trajectory = trajectory._replace(unsettled=_STALLED, remedy="Use a sampler.")
        return trajectory.variational_posterior([concatenate(parts, axis=0)])


@dataclass(frozen=True)
class Ascent:
    chunk_size: int = WINDOW

    def init(self, key: Array, inputs: CaviInputs) -> State:
        target = inputs.target
        start = inputs.start
        precision = {
            name: jnp.full(shape, target.wide_scales.get(name, start["scale"]) ** -2)
            for name, shape in target.shapes.items()
        }
        noise = start["noise"] if target.likelihood.guess_parameters(start["noise"]) else 1.0
        return State(factors_for(target).init(start, key), Expected(precision, jnp.asarray(noise)))

    def step(self, state: State, inputs: CaviInputs) -> tuple[State, Array]:
        """Also gives the negative bound, up to a constant."""
        statistics, entropy = _weights_given(inputs, state.expected)
        factors, expected, loss = factors_for(inputs.target).improve(state.factors, statistics)
        return State(factors, expected), loss - entropy


def _weights_given(inputs: CaviInputs, expected: Expected) -> tuple[Statistics, Array]:
    """What the other factors need of the best q(θ), and its entropy."""
    target = inputs.target
    rows = inputs.rows
    variances = prior_variances(target, rows, expected.precision)
    moments = rows.moments(variances, expected.noise)
    misfit = rows.misfit(moments.mean) + moments.degrees * expected.noise**2
    squares = split(target, moments.mean**2 + moments.variance)
    return Statistics(squares, misfit), jnp.log(variances).sum() / 2 - moments.volume


@jax.jit
def _draw(inputs: CaviInputs, state: State, keys: Array) -> tuple[Draw, Array]:
    """Draws from q, and their log p/q up to a constant."""
    target = inputs.target
    rows = inputs.rows
    noise = state.expected.noise
    variances = prior_variances(target, rows, state.expected.precision)
    draw_weights = partial(rows.draw, rows.kernel(variances), variances, noise)
    sample = factors_for(target).sampler(state.factors)

    def one(key: Array) -> tuple[Draw, Array]:
        weight_key, site_key = jax.random.split(key)
        weights = draw_weights(jax.random.normal(weight_key, (num_normals(rows),)))
        statistics = Statistics(split(target, weights**2), rows.misfit(weights))
        scales, log_ratio = sample(site_key)
        log_q = -(statistics.misfit / noise**2 + jnp.sum(weights**2 / variances)) / 2
        draw = Draw(
            unstack(target, weights[:, None]), scales.local, scales.shared, scales.parameters
        )
        return draw, log_ratio - statistics.loss(target, scales) - log_q

    return jax.vmap(one)(keys)
