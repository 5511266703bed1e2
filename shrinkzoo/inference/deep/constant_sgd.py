"""Constant SGD as approximate inference (Mandt, Hoffman & Blei 2017).

Near an optimum, SGD with the right constant step wanders about as the posterior does. For the mean
loss over N rows, batches of S and the covariance C of one row's gradient, that step is 2S/N · C⁻¹,
or 2S/N · dim / tr C as a scalar. For the total loss, whose minibatch gradient has covariance
V = N²C/S, these are 2V⁻¹ and 2 · dim / tr V.

The prior's pull has no noise, so a weight that only the prior holds would get an endless step and
no spread. Its precision ψ therefore gets noise of its own: with k = 8, the
gradient gains noise of variance 2kψ, and the step is (V/2 + kψ)⁻¹.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from shrinkzoo.choices import among
from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Observer, Posterior, Progress
from shrinkzoo.inference.deep.walk import Walk
from shrinkzoo.inference.engine.loop import concatenate
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.engine.weight_factor import standard_noise
from shrinkzoo.inference.natural import Vadam
from shrinkzoo.inference.optim.optimizer import default_budget
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Draw, Target

_FULL_BY_DEFAULT = 100  # weights
_MAX_FULL = 1000  # weights
_BATCHES = 32
_LARGEST_BATCH = 256
_PRIOR_NOISE = 8  # k
_NOISE_SAMPLES = 4000
_SHARPNESS_SAMPLES = 32
_POWER_STEPS = 8


class Anchor(NamedTuple):
    """The optimum, and what stays fixed while the weights wander around it."""

    target: Target
    budget: int
    weights: Tree
    sds: Array  # vadam's, flattened
    precision: Array  # ψ, likewise
    parameters: Tree
    others: Draw  # vadam's draws of the noise and the scales
    gain: Any = None  # the step: a vector, or a matrix
    sharpness: Any = None  # Mandt's step times a batch's top curvature; it is cut to 1 if above

    def loss(self, batch: Target, position: Array) -> Array:
        predictor = batch.predictor(ravel_pytree(self.weights)[1](position))
        return -batch.log_likelihood(predictor, self.parameters)

    def scaled(self, gradient: Array) -> Array:
        return self.gain @ gradient if self.gain.ndim == 2 else self.gain * gradient


@dataclass(frozen=True, kw_only=True)
class ConstantSgd(Walk):
    """SGD with a constant step, around optima that vadam finds: one for each chain.

    θ ← θ − 2V⁻¹g, where V is the covariance of the minibatch gradient g of the total loss. The
    iterates then have about the posterior's covariance.

    Args:
        preconditioner: how much of V to use: "full", "diagonal" or "scalar". By default it is full
            for a linear model of up to 100 coefficients, and otherwise diagonal.
        chains: how many to run.
        steps: of each chain. The draws are spread evenly over the second half.
        batch_size: the rows in a minibatch. The default is 1/32 of them, and at most 256.
        learning_rate: multiplies the step.
        mc_samples: the Monte Carlo draws in each of vadam's gradients.

    Examples:
        >>> fit = sz.fit(X, y, prior="normal(scale=1)", method=ConstantSgd(chains=1))
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Mandt, Hoffman & Blei (2017), Stochastic gradient descent as approximate Bayesian inference.
    """

    name = "constant-sgd"
    takes_batches = False  # it needs them drawn with replacement
    caveat = (
        "constant-sgd wanders around a few optima with the prior's scales fixed, so its intervals "
        "may be too narrow. Compare it with nuts, or check its calibration on held-out rows."
    )
    preconditioner: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(among, "preconditioner", known=("scalar", "diagonal", "full"))

    def validate(self, target: Target) -> None:
        Vadam().validate(target)
        self.refuse_point_mass(target)
        if self._batches(target).count < 2:
            raise InputError(
                "constant-sgd takes its spread from the noise of minibatches, so batch_size must "
                f"be under the {len(target.rows):,} rows."
            )
        small = target.model.convex and target.num_weights <= _MAX_FULL
        if self.preconditioner == "full" and not small:
            raise InputError(
                f"A full preconditioner serves a linear model of up to {_MAX_FULL:,} weights. Use "
                "preconditioner='diagonal'."
            )

    def prepare(
        self, target: Target, key: Array, progress: Progress = lambda *_: None
    ) -> tuple["Wander", Anchor]:
        *keys, noise_key = jax.random.split(key, 4)
        vadam = Vadam(steps=self.steps, mc_samples=self.mc_samples)
        descent, inputs = vadam.prepare(target, keys[0])
        inputs = inputs._replace(window_start=inputs.budget // 2)
        (state,), _ = vadam.spend(descent, inputs, keys[1], progress)
        params = jax.jit(type(descent).answer, static_argnums=0)(descent, state, inputs)
        others = vadam.few_draws(descent, inputs, state, keys[2])._replace(weights={})
        small = target.model.convex and target.num_weights <= _FULL_BY_DEFAULT
        kind = self.preconditioner or ("full" if small else "diagonal")
        wander = Wander(self, self._batches(target), kind)
        anchor = Anchor(
            target,
            self.steps or default_budget(target, wander.batches),
            params["weight_loc"],
            ravel_pytree(params["weight_precision"])[0] ** -0.5,
            ravel_pytree(params["prior_precision"])[0],
            jax.tree.map(lambda draws: draws.mean(0), others.parameters),
            others,
        )
        return wander, _with_gain(wander, anchor, noise_key)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        chains = []
        cuts = []
        for anchor_key, walk_key in jax.random.split(key, (self.chains, 2)):
            wander, anchor = self.prepare(target, anchor_key, observer.progress)
            chain = self.walk(wander, anchor, 1, walk_key, observer)
            shape = next(iter(chain.draws.weights.values())).shape[:2]
            others = jax.tree.map(partial(_repeated, shape), anchor.others)
            chains.append(chain._replace(draws=others._replace(weights=chain.draws.weights)))
            cuts.append(float(anchor.sharpness))
        notice = (
            f"The step of Mandt et al. would be unstable here, so it was cut {max(cuts):.2g}-fold. "
            "That narrows the spread."
        )
        run = min((chain.run for chain in chains), key=lambda run: run.checks.converged)
        draws = concatenate([chain.draws for chain in chains], axis=0)
        return Posterior(draws, {}, run, (notice,) * (max(cuts) > 1.5))

    def _batches(self, target: Target) -> Batches:
        size = min(ceil(len(target.rows) / _BATCHES), _LARGEST_BATCH)
        return Batches.of(target, self.batch_size or size)


def _repeated(shape: tuple[int, ...], draws: np.ndarray) -> np.ndarray:
    return np.resize(draws, (*shape, *draws.shape[1:]))


class State(NamedTuple):
    position: Array
    step: Array
    key: Array


@dataclass(frozen=True)
class Wander:
    method: ConstantSgd
    batches: Batches
    preconditioner: str
    chunk_size: int = 500

    def init(self, key: Array, anchor: Anchor) -> State:
        return State(ravel_pytree(anchor.weights)[0], jnp.array(0), key)

    def step(self, state: State, anchor: Anchor) -> tuple[State, Array]:
        batch_key, noise_key = jax.random.split(jax.random.fold_in(state.key, state.step))
        batch = self.batches.draw(anchor.target, batch_key)
        loss, gradient = jax.value_and_grad(anchor.loss, 1)(batch, state.position)
        noise = standard_noise(noise_key, {"weights": gradient})["weights"]
        pull = (
            anchor.precision * state.position
            + jnp.sqrt(2 * _PRIOR_NOISE * anchor.precision) * noise
        )
        change = anchor.scaled(gradient + pull)
        given = self.method.learning_rate
        rate = given(state.step) if callable(given) else given or 1.0
        position = state.position - rate / jnp.maximum(anchor.sharpness, 1) * change
        return State(position, state.step + 1, state.key), loss

    def draw(self, anchor: Anchor, position: Array) -> Draw:
        target = anchor.target
        weights = ravel_pytree(anchor.weights)[1](position)
        return Draw(target.model.assemble(weights, target.layout), {}, {}, anchor.parameters)


@partial(jax.jit, static_argnums=0)
def _with_gain(wander: Wander, anchor: Anchor, key: Array) -> Anchor:
    optimum = ravel_pytree(anchor.weights)[0]
    full = wander.preconditioner == "full"
    noise_key, sharpness_key = jax.random.split(key)

    def gradient(key: Array, position: Array) -> Array:
        return jax.grad(anchor.loss, 1)(wander.batches.draw(anchor.target, key), position)

    def nearby(key: Array) -> Array:
        """The noise is measured where the walk will be, as it grows away from the optimum."""
        return optimum + anchor.sds * standard_noise(key, {"weights": optimum})["weights"]

    def accumulate(total: Array, keys: Array) -> tuple[Array, None]:
        position = nearby(keys[2])
        gap = gradient(keys[0], position) - gradient(keys[1], position)  # its covariance is 2V
        return total + (jnp.outer(gap, gap) if full else gap**2) / _NOISE_SAMPLES, None

    keys = jax.random.split(noise_key, (_NOISE_SAMPLES // 2, 3))
    noise = jax.lax.scan(accumulate, jnp.zeros(optimum.shape * (1 + full)), keys)[0]
    if full:
        gain = jnp.linalg.inv(noise / 2 + jnp.diag(_PRIOR_NOISE * anchor.precision))
    else:
        noise = noise.mean() if wander.preconditioner == "scalar" else noise
        gain = 1 / (noise / 2 + _PRIOR_NOISE * anchor.precision)
    anchor = anchor._replace(gain=gain)

    def sharpness(key: Array) -> Array:
        bend = jax.linearize(partial(gradient, key), nearby(jax.random.fold_in(key, 1)))[1]

        def power(_: int, vector: Array) -> Array:
            return anchor.scaled(bend(vector / (jnp.linalg.norm(vector) + 1e-30)))

        start = jax.random.normal(key, optimum.shape)
        return jnp.linalg.norm(jax.lax.fori_loop(0, _POWER_STEPS, power, start))

    tops = jax.lax.map(sharpness, jax.random.split(sharpness_key, _SHARPNESS_SAMPLES))
    return anchor._replace(sharpness=jnp.sqrt(jnp.mean(tops**2)))
