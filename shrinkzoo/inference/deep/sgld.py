"""Stochastic gradient Langevin dynamics (Welling & Teh 2011), in the coordinates of NUTS.

With g a minibatch's gradient of the negative log posterior, and ξ standard normal,

    z ← z − P·g + √(2P) · (ξ + ξ_before)/2.

Averaging two noises (Leimkuhler & Matthews 2013) gives a Gaussian its exact variance at any stable
step. P is diagonal. For the first quarter of the steps it is RMSprop's (Li et al. 2016), which
finds the posterior. Then P = rate / (λ · E g²), where λ is the top eigenvalue of the correlations
of g. Within the posterior the covariance of g is the curvature plus the minibatch's noise, so this
step is stable, and keeps that noise below the injected one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from shrinkzoo.inference.base import Observer, Posterior
from shrinkzoo.inference.deep.walk import Walk
from shrinkzoo.inference.engine.initialization import fit_pilot
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.engine.reparameterization import Space, pilot_for_whitening
from shrinkzoo.inference.engine.weight_factor import standard_noise
from shrinkzoo.inference.optim.optimizer import MAX_BUDGET, OptimizerInputs, default_budget
from shrinkzoo.models.joint import Draw, Target

_STEPS = 40_000
_SMALL = 100_000  # weights × the rows of a batch, below which more steps cost little
_SEARCH_RATE = 0.02
_LEAST_SQUARE = 0.1  # bounds the step where the density is flat
_LONGEST_DRIFT = 3.0  # in sds of the injected noise


@dataclass(frozen=True, kw_only=True)
class Sgld(Walk):
    """Stochastic gradient Langevin dynamics, over the weights and the prior's scales.

    z ← z − P·g + √(2P)·ξ, for a minibatch's gradient g, a diagonal step P and Gaussian noise ξ.

    Args:
        chains: how many to run.
        steps: of each chain. The draws are spread evenly over the second half.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: the step, as a share of the posterior's narrowest variance.
        mc_samples: has no effect.

    Examples:
        >>> fit = sz.fit(X, y, prior="normal(scale=1)", method=Sgld(steps=4000))
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Welling & Teh (2011), Bayesian learning via stochastic gradient Langevin dynamics.
    """

    caveat = (
        "sgld has no Metropolis test and mixes slowly, so its draws only come near the posterior. "
        "Compare it with nuts, or check its calibration on held-out rows."
    )

    def validate(self, target: Target) -> None:
        super().validate(target)
        self.refuse_point_mass(target)

    def prepare(self, target: Target, key: Array) -> tuple["Langevin", OptimizerInputs]:
        batches = Batches.of(target, self.batch_size)
        small = target.rows.inputs.shape[0] * target.num_weights < _SMALL * batches.count
        default = MAX_BUDGET if small else max(_STEPS, default_budget(target, batches))
        pilot = pilot_for_whitening(target, fit_pilot(target, key))
        return Langevin(self, batches), OptimizerInputs(target, pilot, self.steps or default)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        pilot_key, key = jax.random.split(key)
        return self.walk(*self.prepare(target, pilot_key), self.chains, key, observer)


class GradientMoments(NamedTuple):
    """Running estimates of the gradient's covariance."""

    squares: Array
    direction: Array  # of the top eigenvalue of the correlations, by Oja's rule
    top: Array

    def updated(self, gradient: Array, share: Array) -> "GradientMoments":
        squares = self.squares + share * (gradient**2 + _LEAST_SQUARE - self.squares)
        standard = gradient / jnp.sqrt(squares)
        along = standard @ self.direction
        direction = self.direction + 5 * share * along / self.top * standard
        top = jnp.maximum(self.top + share * (along**2 - self.top), 1)
        return GradientMoments(squares, direction / jnp.linalg.norm(direction), top)


class State(NamedTuple):
    position: Array
    noise: Array
    moments: GradientMoments
    order: Array
    step: Array
    key: Array


@dataclass(frozen=True)
class Langevin:
    method: Sgld
    batches: Batches
    chunk_size: int = 500

    def init(self, key: Array, inputs: OptimizerInputs) -> State:
        scale_key, weight_key, key = jax.random.split(key, 3)
        position = Space(inputs.target, inputs.pilot).random_start(scale_key, weight_key)
        ones = jnp.ones_like(position)
        moments = GradientMoments(ones, ones / len(ones) ** 0.5, jnp.ones(()))
        order = self.batches.unshuffled(inputs.target)
        return State(position, 0 * ones, moments, order, jnp.array(0), key)

    def step(self, state: State, inputs: OptimizerInputs) -> tuple[State, Array]:
        batch_key, noise_key = jax.random.split(jax.random.fold_in(state.key, state.step))
        batch, order = self.batches.take(inputs.target, state.order, state.step, batch_key)
        potential = Space(inputs.anneal(batch, 2 * state.step), inputs.pilot).potential({})
        loss, gradient = jax.value_and_grad(potential)(state.position)
        settled = state.step - inputs.budget // 4
        # The estimates forget ever more slowly, since a step that follows the position is biased.
        share = 1 / jnp.minimum(state.step + 1, 100 + jnp.maximum(settled, 0) / 4)
        moments = state.moments.updated(gradient, share)
        size = jnp.where(
            settled < 0,
            _SEARCH_RATE / jnp.sqrt(moments.squares),
            self._rate(state.step) / (moments.top * moments.squares),
        )
        noise = standard_noise(noise_key, {"z": gradient})["z"]
        length = jnp.sqrt(2 * size)
        drift = jnp.clip(size * gradient, -_LONGEST_DRIFT * length, _LONGEST_DRIFT * length)
        position = state.position - drift + length * (noise + state.noise) / 2
        return State(position, noise, moments, order, state.step + 1, state.key), loss

    def draw(self, inputs: OptimizerInputs, position: Array) -> Draw:
        return Space(inputs.target, inputs.pilot).draw(position, {})

    def _rate(self, step: Array) -> Array | float:
        rate = self.method.learning_rate
        return (
            rate(step) if callable(rate) else rate or (1.0 if self.batches.per_epoch == 1 else 0.3)
        )
