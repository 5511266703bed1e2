"""What variational methods share: NumPyro's SVI in the loop, and draws from its guide."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.infer import SVI
from numpyro.infer.svi import SVIState
from numpyro.infer.util import log_density

from shrinkzoo.errors import positive, whole
from shrinkzoo.inference.base import Method, Observer, Posterior
from shrinkzoo.inference.loop import QUICK_COMPILE, Loop, concatenate
from shrinkzoo.inference.minibatch import Batches
from shrinkzoo.inference.pilot import Pilot, fit_pilot
from shrinkzoo.inference.stopping import Monitor, Schedule, window_ends
from shrinkzoo.models.joint import Draw, Target

NUM_DRAWS = 4000
_DRAWS_AT_ONCE = 500


class Approximation(ABC):
    """A variational family for one target, with the stock `SVI` that fits it to a batch."""

    svi: SVI

    @abstractmethod
    def model(self, target: Target) -> Draw:
        """The target's NumPyro model, in the coordinates of `guide`."""

    @abstractmethod
    def guide(self, target: Target, params: Any) -> None:
        """Sample every latent site of `model`."""


@dataclass(frozen=True, kw_only=True)
class Variational(Method):
    """An optimizer of the ELBO, whose answer is the average of the later half of its iterates.

    Left out, `steps` doubles until that average stops changing, up to 64,000. A number for
    `learning_rate` is the first value of a decaying schedule; an Optax schedule is used as it is.
    """

    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | Schedule | None = None
    mc_samples: int | None = None

    def __post_init__(self) -> None:
        self.check(whole, "steps", "batch_size", "mc_samples")
        if not callable(self.learning_rate):
            self.check(positive, "learning_rate")

    @abstractmethod
    def approximation(self, target: Target, pilot: Pilot, batches: Batches) -> Approximation:
        """Build the guide, optimizer and loss."""

    @property
    @abstractmethod
    def default_rate(self) -> float: ...

    def schedule(self, target: Target, batches: Batches) -> Schedule:
        if callable(self.learning_rate):
            return self.learning_rate
        return decaying(self.learning_rate or self.default_rate, target, batches)

    def num_samples(self, target: Target, batches: Batches) -> int:
        """Draws per step: by default up to 8, where the problem is so small that they are free."""
        pairs = min(4, 20_000 // (batches.size * target.num_weights))
        return self.mc_samples or max(1, 2 * pairs)

    def prepare(self, target: Target, key: Array) -> tuple["Descent", "Inputs"]:
        descent = Descent(self, Batches.of(target, self.batch_size))
        return descent, Inputs(target, fit_pilot(target, key), 0)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        pilot_key, loop_key, draw_key = jax.random.split(key, 3)
        descent, inputs = self.prepare(target, pilot_key)
        loop, ends = Loop(descent, inputs, loop_key), window_ends(self.steps, descent.batches)
        keys = jax.random.split(draw_key, NUM_DRAWS).reshape(-1, _DRAWS_AT_ONCE)

        def draw(keys: Array) -> tuple[Draw, np.ndarray]:
            small = target.num_weights <= 100 and len(target.outcome) <= 2000
            compiled = _draw_small if small else _draw_large
            return jax.device_get(compiled(descent, inputs, loop.states[0].average, keys))

        monitor, start = Monitor(target, inputs.pilot, self.schedule(target, descent.batches)), 0
        for end in ends:
            inputs = inputs._replace(window_start=start)
            for done, losses in loop.run(inputs, end - start):
                monitor.record(losses[0])
                observer.progress("optimizing", start + done, self.steps or max(end, ends[2]))
            monitor.close_window(draw(keys[0])[0])
            start = end
            if monitor.settled and not self.steps:
                break
        draws, log_ratio = jax.tree.map(lambda x: x[None], concatenate([*map(draw, keys)], axis=0))
        return Posterior(draws, {"log_ratio": log_ratio}, monitor.run())


def decaying(rate: float, target: Target, batches: Batches) -> Schedule:
    """A rate that levels off, as averaging the iterates allows.

    The level is lower for noisier gradients, and where many weights' jitter lands on few rows.
    """
    floor = 0.5 / batches.count * min(1.0, batches.num_rows / target.num_weights)
    return lambda step: rate * jnp.maximum((1 + step / 300) ** -0.7, floor)


class Inputs(NamedTuple):
    target: Target
    pilot: Pilot
    window_start: int  # the step from which iterates are averaged


class State(NamedTuple):
    svi: SVIState
    average: Any
    order: Array
    step: Array
    key: Array


@dataclass(frozen=True)
class Descent:
    """`SVI.update` on one minibatch after another."""

    method: Variational
    batches: Batches
    chunk_size: int = 500

    def build(self, inputs: Inputs, key: Array) -> tuple[Approximation, SVIState]:
        # SVI and its guides learn the model's sites in init, so every trace calls it.
        approximation = self.method.approximation(inputs.target, inputs.pilot, self.batches)
        return approximation, approximation.svi.init(key, inputs.target)

    def init(self, key: Array, inputs: Inputs) -> State:
        svi_key, key = jax.random.split(key)
        approximation, svi = self.build(inputs, svi_key)
        params = approximation.svi.get_params(svi)
        return State(svi, params, self.batches.unshuffled(), jnp.array(0), key)

    def step(self, state: State, inputs: Inputs) -> tuple[State, Array]:
        engine = self.build(inputs, state.key)[0].svi
        key = jax.random.fold_in(state.key, state.step)
        batch, order = self.batches.take(inputs.target, state.order, state.step, key)
        svi, loss = engine.update(state.svi, batch)
        share = 1 / (state.step - inputs.window_start + 1)
        average = jax.tree.map(
            lambda old, new: (1 - share) * old + share * new, state.average, engine.get_params(svi)
        )
        return State(svi, average, order, state.step + 1, state.key), loss


def _draw(descent: Descent, inputs: Inputs, params: Any, keys: Array) -> tuple[Draw, Array]:
    """Draws from q, each with log p/q on all the rows."""
    approximation, target = descent.build(inputs, keys[0])[0], inputs.target

    def one(key: Array) -> tuple[Draw, Array]:
        log_q, trace = log_density(
            handlers.seed(approximation.guide, key), (target, params), {}, {}
        )
        model = handlers.replay(approximation.model, trace)
        return model(target), log_density(model, (target,), {}, {})[0] - log_q

    at_once = _DRAWS_AT_ONCE if len(target.outcome) <= 10_000 else 20
    groups = jax.lax.map(jax.vmap(one), keys.reshape(-1, at_once))
    return jax.tree.map(lambda array: array.reshape(len(keys), *array.shape[2:]), groups)


_draw_large = jax.jit(_draw, static_argnums=0)
_draw_small = jax.jit(_draw, static_argnums=0, compiler_options=QUICK_COMPILE)
