"""What variational methods share: NumPyro's SVI in the loop, and draws from its guide."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import gcd, prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpyro import handlers
from numpyro.infer import SVI
from numpyro.infer.svi import SVIState
from numpyro.infer.util import log_density

from shrinkzoo.inference.base import KEPT_BYTES, Observer, Posterior, Progress, Rehearsal
from shrinkzoo.inference.engine.loop import Loop, concatenate, runs_vectorized, split_key
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.optim.diagnostics import Trajectory
from shrinkzoo.inference.optim.members import RandomStart
from shrinkzoo.inference.optim.optimizer import Optimizer, OptimizerInputs, working_memory
from shrinkzoo.inference.optim.stopping import Schedule, Windows, window_ends
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.runtime.compiling import QUICK_COMPILE
from shrinkzoo.runtime.devices import ABREAST, find_device

MAX_CHECKED_WEIGHTS = 1000  # of a network whose draws come with log p/q
_MAX_CHECKED_IMAGES = 2000  # as every draw is then run on all of them
_DRAWS_AT_ONCE = 500
_GROUPS = 8
NETWORK_DRAWS = 32
_NETWORK_GROUPS = 32
_MAX_KEPT = 10_000_000  # a network's weights × draws
_FACTORIZED = (
    "This approximation leaves out how the group-level effects trade off against the coefficients, "
    "so the credible intervals of the intercept, and of predictors that vary between groups or "
    "have group-level slopes, are too narrow. Take intervals from gibbs or nuts."
)


class Approximation(ABC):
    """A variational family for one target, with the stock `SVI` that fits it to a batch."""

    svi: SVI

    @abstractmethod
    def model(self, target: Target) -> Draw:
        """The target's NumPyro model, in the coordinates of `guide`."""

    @abstractmethod
    def guide(self, target: Target, params: Any) -> None:
        """Sample every latent site of `model`."""

    def update(self, state: SVIState, batch: Target, last_loss: Array) -> tuple[SVIState, Array]:
        return self.svi.update(state, batch)


@dataclass(frozen=True, kw_only=True)
class Variational(Optimizer):
    """An optimizer of the ELBO.

    For a linear model the answer is the average of the later half of the iterates, and `steps`
    doubles until that stops changing. For a network it is the last iterate of a fixed budget.
    """

    variational = True

    @abstractmethod
    def approximation(self, inputs: OptimizerInputs, batches: Batches) -> Approximation:
        """Build the guide, optimizer and loss."""

    def is_full(self, target: Target) -> bool:
        """Whether q(θ) has a full covariance."""
        return False

    @property
    def num_members(self) -> int:
        """How many independent runs make up the approximation."""
        return 1

    def moments(self, params: Any) -> tuple[Tree, Tree] | None:
        """The mean and sd of each weight, if q(θ) is a Gaussian."""
        return None

    def memory(self, target: Target) -> float:
        each = KEPT_BYTES if target.model.convex else KEPT_BYTES / 3
        kept = each * prod(_draw_groups(target, self.num_members)) * target.num_weights
        return self.num_members * (working_memory(target, self.batch_size) + kept)

    def algorithm(self, target: Target, batches: Batches) -> "Descent":
        return Descent(self, batches)

    def decay(self, rate: float, inputs: OptimizerInputs, batches: Batches) -> Schedule:
        """Where iterates are averaged, the rate levels off.

        The level is lower for noisier gradients, and where many weights' jitter lands on few rows.
        """
        if not inputs.target.model.convex:
            return super().decay(rate, inputs, batches)
        floor = 0.5 / batches.per_epoch * min(1.0, batches.num_rows / inputs.target.num_weights)
        return lambda step: rate * jnp.maximum((1 + step / 300) ** -0.7, floor)

    def num_samples(self, target: Target, batches: Batches) -> int:
        """Draws per step: by default up to 8, where the problem is so small that they are free."""
        size = target.rows.inputs.shape[0] * target.num_weights // batches.count
        return self.mc_samples or max(1, 2 * min(4, 20_000 // size) * target.model.convex)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        pilot_key, loop_key, draw_key = split_key(key, 3)
        descent, inputs = self.prepare(target, pilot_key)
        if target.model.convex:
            found = _settle(descent, inputs, self.steps, loop_key, draw_key, observer.progress)
            is_narrow = target.layout.group_terms and not self.is_full(target)
            return found.with_problem(_FACTORIZED) if is_narrow else found
        runs, trajectory = self._train(
            descent, inputs, loop_key, observer.progress, self.num_members
        )
        keys = split_key(draw_key, len(runs)) if len(runs) > 1 else [draw_key]
        members = [
            _network_draws(descent, *run, key, len(runs))
            for run, key in zip(runs, keys, strict=True)
        ]
        return trajectory.variational_posterior(members, bool(target.stream))

    def _train(
        self,
        descent: "Descent",
        inputs: OptimizerInputs,
        key: Array,
        progress: Progress,
        count: int,
    ) -> tuple[list[tuple[OptimizerInputs, "State"]], Trajectory]:
        """So many networks, each with the inputs that it started from."""
        if self.num_members == 1:
            (state,), trajectory = self.spend(descent, inputs, key, progress)
            return [(inputs, state)], trajectory
        return RandomStart(descent, descent.batches).train(self, inputs, key, progress, count)

    def rehearsal(self, target: Target) -> Rehearsal | None:
        return self.rehearse

    def rehearse(self, target: Target, key: Array, progress: Progress) -> Draw:
        pilot_key, loop_key, draw_key = split_key(key, 3)
        descent, inputs = self.prepare(target, pilot_key)
        (run,), _ = self._train(descent, self.shortened(inputs), loop_key, progress, 1)
        return self.few_draws(descent, *run, draw_key)

    def few_draws(self, algorithm: Any, inputs: OptimizerInputs, state: Any, key: Array) -> Draw:
        keys = jax.random.split(key, _draw_groups(inputs.target)[1])
        draws, _, moments = jax.device_get(_draw_large(algorithm, False, inputs, state, keys))
        return _matched(draws, moments)


class State(NamedTuple):
    svi: SVIState
    average: Any  # of the optimizer's parameters; None for a network
    order: Array
    step: Array
    key: Array
    loss: Array


@dataclass(frozen=True)
class Descent:
    """`SVI.update` on one minibatch after another."""

    method: Variational
    batches: Batches
    chunk_size: int = 500

    def build(self, inputs: OptimizerInputs, key: Array) -> tuple[Approximation, SVIState]:
        # SVI and its guides learn the model's sites in init, so every trace calls it.
        approximation = self.method.approximation(inputs, self.batches)
        return approximation, approximation.svi.init(key, inputs.target)

    def init(self, key: Array, inputs: OptimizerInputs) -> State:
        svi_key, key = jax.random.split(key)
        approximation, svi = self.build(inputs, svi_key)
        average = approximation.svi.get_params(svi) if inputs.target.model.convex else None
        order = self.batches.unshuffled(inputs.target)
        return State(svi, average, order, jnp.array(0), key, jnp.zeros(()))

    def step(self, state: State, inputs: OptimizerInputs) -> tuple[State, Array]:
        approximation = self.build(inputs, state.key)[0]
        key = jax.random.fold_in(state.key, state.step)
        batch, order = self.batches.take(inputs.target, state.order, state.step, key)
        svi, loss = approximation.update(state.svi, inputs.anneal(batch, state.step), state.loss)
        average = state.average
        share = 1 / jnp.maximum(state.step - inputs.window_start + 1, 1)
        if average is not None:
            average = optax.incremental_update(approximation.svi.get_params(svi), average, share)
        return State(svi, average, order, state.step + 1, state.key, loss), loss

    def answer(self, state: State, inputs: OptimizerInputs) -> Any:
        """The guide's parameters."""
        if state.average is not None:
            return state.average
        return self.build(inputs, state.key)[0].svi.get_params(state.svi)


def count_draws(target: Target) -> int:
    return prod(_draw_groups(target))


def _draw_groups(target: Target, members: int = 1) -> tuple[int, int]:
    """How many groups of draws to keep of each member, and of what size."""
    most = _NETWORK_GROUPS
    size = NETWORK_DRAWS
    kept = _MAX_KEPT
    if target.model.convex:
        most = _GROUPS
        size = _DRAWS_AT_ONCE
        kept = 10 * _MAX_KEPT
    return max(1, min(kept // (target.num_weights * size), most) // members), size


def _settle(
    descent: Descent,
    inputs: OptimizerInputs,
    steps: int | None,
    loop_key: Array,
    draw_key: Array,
    progress: Progress,
) -> Posterior:
    target = inputs.target
    small = target.num_weights <= 100 and len(target.rows) <= 2000
    loop = Loop(descent, inputs, loop_key, brief=small)
    ends = window_ends(steps, descent.batches)
    keys = split_key(draw_key, _draw_groups(target))
    sampler = _draw_small if small else _draw_large
    checked = not target.stream
    if small and target.mesh is None:  # while the loop is being compiled on another core
        sampler(descent, checked, inputs, loop.states[0], keys[0])

    def draw(keys: Array) -> tuple[Draw, np.ndarray | None]:
        return jax.device_get(sampler(descent, checked, inputs, loop.states[0], keys)[:2])

    windows = Windows(target, inputs.pilot, descent.method.schedule(inputs, descent.batches))
    for start, end in zip([0, *ends], ends, strict=False):
        inputs = inputs._replace(window_start=start)
        for done, losses in loop.run(inputs, end - start):
            windows.record(losses[0])
            progress("optimizing", start + done, steps or max(end, ends[2]))
        windows.close_window(draw(keys[0])[0])
        if windows.settled and not steps:
            break
    drawn = concatenate([*map(draw, keys)], axis=0)
    return windows.verdict().variational_posterior([drawn], bool(target.stream))


def _network_draws(
    descent: Descent, inputs: OptimizerInputs, state: State, key: Array, members: int
) -> tuple[Draw, np.ndarray | None]:
    """Of one among so many members, with their log p/q if that can be had."""
    checked = _can_be_checked(inputs.target)
    parts = [
        jax.device_get(_draw_large(descent, checked, inputs, state, keys))
        for keys in split_key(key, _draw_groups(inputs.target, members))
    ]
    draws, log_ratio = concatenate([part[:2] for part in parts], axis=0)
    return _matched(draws, parts[0][2]), log_ratio


def _can_be_checked(network: Target) -> bool:
    if network.stream or (network.model.image and len(network.rows) > _MAX_CHECKED_IMAGES):
        return False
    return network.num_weights <= MAX_CHECKED_WEIGHTS


def _matched(draws: Draw, moments: list[Tree] | None) -> Draw:
    return (
        draws._replace(weights=jax.tree.map(_match, draws.weights, *moments)) if moments else draws
    )


def _match(draws: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Give the draws q's own moments, so that pruning is exact however few of them there are."""
    found = draws.std(0)
    return mean[None] + (draws - draws.mean(0)) * (sd / np.where(found > 0, found, 1))


def _draw(
    descent: Descent, checked: bool, inputs: OptimizerInputs, state: State, keys: Array
) -> Any:
    """Draws from q; if `checked`, each one's log p/q on all the rows; and q's moments, if known."""
    approximation = descent.build(inputs, keys[0])[0]
    target = inputs.target
    params = descent.answer(state, inputs)
    convex = target.model.convex

    def one(key: Array) -> tuple[Draw, Array | None]:
        guide = handlers.seed(approximation.guide, key)
        log_q, trace = log_density(guide, (target, params), {}, {})
        model = handlers.replay(approximation.model, trace)
        draw = model(target) if convex else model(target)._replace(local_scales={})
        return draw, log_density(model, (target,), {}, {})[0] - log_q if checked else None

    if convex:
        at_once = _DRAWS_AT_ONCE if len(target.rows) <= 10_000 else 20
    else:
        at_once = gcd(len(keys), ABREAST) if runs_vectorized(find_device()) else 1
    groups = jax.lax.map(jax.vmap(one), keys.reshape(-1, at_once))
    draws = jax.tree.map(lambda array: array.reshape(len(keys), *array.shape[2:]), groups)
    moments = None if convex else descent.method.moments(params)
    return *draws, moments and [target.model.assemble(x, target.layout) for x in moments]


_draw_large = jax.jit(_draw, static_argnums=(0, 1))
_draw_small = jax.jit(_draw, static_argnums=(0, 1), compiler_options=QUICK_COMPILE)
