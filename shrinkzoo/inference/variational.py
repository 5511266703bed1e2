"""What variational methods share: NumPyro's SVI in the loop, a stopping rule, and draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.infer import SVI
from numpyro.infer.svi import SVIState
from numpyro.infer.util import log_density

from shrinkzoo.errors import InputError, positive, whole
from shrinkzoo.inference.base import Method, Observer, Posterior, Run
from shrinkzoo.inference.loop import Loop
from shrinkzoo.inference.minibatch import Batches
from shrinkzoo.inference.pilot import Pilot, fit_pilot
from shrinkzoo.models.joint import Draw, Target

NUM_DRAWS = 4000
FIRST_WINDOW = 1000
MAX_STEPS = 64_000
TOLERANCE = 0.1  # on the change between windows: of a mean in sds, and of a log sd

type Schedule = Callable[[Array], Array]


class Approximation(ABC):
    """A variational family for one target, with the stock `SVI` that fits it to a batch."""

    svi: SVI

    @abstractmethod
    def moments(self, params: Any) -> tuple[Array, Array]:
        """Flat means and sds, which stop changing when the fit has converged."""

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
    mc_samples: int = 1

    def __post_init__(self) -> None:
        self.check(whole, "steps", "batch_size", "mc_samples")
        if not callable(self.learning_rate):
            self.check(positive, "learning_rate")

    @abstractmethod
    def approximation(self, target: Target, pilot: Pilot, batches: Batches) -> Approximation:
        """Build the guide, optimizer and loss."""

    def schedule(self, default: float) -> Schedule:
        if callable(self.learning_rate):
            return self.learning_rate
        return decaying(self.learning_rate or default)

    def prepare(self, target: Target, key: Array) -> tuple["Descent", "Inputs"]:
        descent = Descent(self, Batches.of(target, self.batch_size))
        return descent, Inputs(target, fit_pilot(target, key), 0)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        pilot_key, loop_key, draw_key = jax.random.split(key, 3)
        descent, inputs = self.prepare(target, pilot_key)
        loop, ends = Loop(descent, inputs, loop_key), self._window_ends(descent.batches)
        losses, windows, change, start = [], [], np.inf, 0
        for end in ends:
            inputs = inputs._replace(window_start=start)
            for done, chunk in loop.run(inputs, end - start):
                losses.append(chunk[0])
                _require_stable(chunk[0], losses[0][0], start + done)
                observer.progress("optimizing", start + done, self.steps or max(end, ends[2]))
            windows.append(jax.device_get(_moments(descent, inputs, loop.states[0].average)))
            start, change = end, _change(*windows[-2:]) if len(windows) > 2 else np.inf
            if change < TOLERANCE:
                break
        draws, log_ratio = jax.tree.map(
            lambda array: np.asarray(array)[None],
            _draw(descent, inputs, loop.states[0].average, draw_key),
        )
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(draws)):
            raise _diverged(start)
        run = Run(False, start, None, _unsettled(change, start), _thin(np.concatenate(losses)))
        return Posterior(draws, {"log_ratio": log_ratio}, run)

    def _window_ends(self, batches: Batches) -> list[int]:
        if self.steps:
            return sorted({self.steps // 4, self.steps // 2, self.steps} - {0})
        end = -(-FIRST_WINDOW // batches.count) * batches.count  # whole epochs cancel their noise
        ends = [end, 2 * end, 4 * end]
        while ends[-1] < MAX_STEPS:
            ends.append(2 * ends[-1])
        return ends


def decaying(rate: float) -> Schedule:
    """A schedule that falls slowly enough to cover any distance, as iterate averaging needs."""
    return lambda step: rate * (1 + step / 300) ** -0.7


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


@partial(jax.jit, static_argnums=0)
def _moments(descent: Descent, inputs: Inputs, params: Any) -> tuple[Array, Array]:
    return descent.build(inputs, jax.random.key(0))[0].moments(params)


@partial(jax.jit, static_argnums=0)
def _draw(descent: Descent, inputs: Inputs, params: Any, key: Array) -> tuple[Draw, Array]:
    """Draws from q, each with log p/q on all the rows."""
    approximation, target = descent.build(inputs, key)[0], inputs.target

    def one(key: Array) -> tuple[Draw, Array]:
        log_q, trace = log_density(
            handlers.seed(approximation.guide, key), (target, params), {}, {}
        )
        model = handlers.replay(approximation.model, trace)
        return model(target), log_density(model, (target,), {}, {})[0] - log_q

    at_once = 500 if len(target.outcome) <= 10_000 else 20
    return jax.lax.map(one, jax.random.split(key, NUM_DRAWS), batch_size=at_once)


def _change(before: tuple[np.ndarray, ...], after: tuple[np.ndarray, ...]) -> float:
    with np.errstate(all="ignore"):
        changes = [(after[0] - before[0]) / after[1], np.log(after[1] / before[1])]
    return float(np.nan_to_num(np.abs(changes), nan=np.inf, posinf=np.inf).max())


def _unsettled(change: float, steps: int) -> str | None:
    if change < TOLERANCE:
        return None
    moving = f"its answer was still moving by {change:.2g} sd" if change < np.inf else "too few"
    return f"The optimizer had not settled after {steps:,} steps: {moving}."


def _require_stable(losses: np.ndarray, first: float, step: int) -> None:
    if not np.isfinite(losses).all():
        raise _diverged(step - len(losses) + int(np.isfinite(losses).argmin()) + 1)
    if len(losses) > 3 and np.median(losses) > 1e6 * (abs(first) + 1):
        raise _diverged(step)


def _diverged(step: int) -> InputError:
    return InputError(
        f"The optimizer diverged at step {step:,}: its loss blew up. Lower learning_rate or leave "
        "it out, and leave standardizing on."
    )


def _thin(losses: np.ndarray) -> list[tuple[int, float]]:
    """Means over stretches that grow geometrically, as suits a logarithmic axis."""
    ends = np.unique(np.geomspace(1, len(losses), 120).round().astype(int))
    parts = np.split(losses, ends[:-1])
    return [(int(end), float(part.mean())) for end, part in zip(ends, parts, strict=True)]
