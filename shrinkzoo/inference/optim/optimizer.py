"""What all optimizers share: their options, their learning rates and their budget of steps."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from shrinkzoo.errors import positive, whole
from shrinkzoo.inference.base import Method, Progress
from shrinkzoo.inference.engine.initialization import Pilot, fit_pilot
from shrinkzoo.inference.engine.loop import Loop
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.optim.diagnostics import Trajectory
from shrinkzoo.inference.optim.stopping import Losses, Schedule, window_ends
from shrinkzoo.models.joint import Draw, Target

MIN_BUDGET = 10_000
EPOCHS = 250
IMAGE_EPOCHS = 60  # as a convolution makes each cost far more
MAX_BUDGET = 100_000
REHEARSAL = 5  # a fit to an inner fold takes this many times fewer steps
_MANY_ROWS = 10_000


class Annealing(NamedTuple):
    """The likelihood's first weight, and the shares of the budget between which that fades."""

    weight: float = 10.0
    start: float = 0.2
    end: float = 0.6

    @classmethod
    def of(cls, target: Target) -> "Annealing":
        """Under a scale per unit it lasts longer, unless so few rows would then be overfitted.

        A channel is costly to keep, and gets less of this help.
        """
        if not target.layout.per_unit or len(target.rows) < _MANY_ROWS:
            return cls()
        return cls(2.0 if target.model.image else cls().weight, 0.4, 0.9)


class OptimizerInputs(NamedTuple):
    target: Target
    pilot: Pilot
    budget: int  # the step at which a fading learning rate reaches zero
    window_start: int = 0  # the step from which iterates are averaged
    first_window: int = 0  # its length
    scale: float = 1.0  # τ, for an optimizer that does not learn it
    haste: float = 1.0  # how many times shorter than a real run this one is

    def anneal(self, batch: Target, step: Array) -> Target:
        """Weight a network's likelihood up at first; by the end of the budget it is as asked.

        Without this the prior removes units before they have found a use, and none comes back.
        """
        if batch.model.convex:
            return batch
        first, start, end = Annealing.of(self.target)
        weight = self.target.rows.weights.sum() / self.target.sample_size
        left = jnp.clip((end - step / self.budget) / (end - start), 0, 1)
        factor = jnp.maximum(first / weight, 1) ** left
        return batch.reweighted(factor * batch.rows.weights)


@dataclass(frozen=True, kw_only=True)
class Stepped(Method):
    """A method that takes gradient steps on minibatches."""

    takes_batches = True
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | Schedule | None = None
    mc_samples: int | None = None

    def __post_init__(self) -> None:
        self.check(whole, "steps", "batch_size", "mc_samples")
        if not callable(self.learning_rate):
            self.check(positive, "learning_rate")

    def in_double(self, target: Target) -> bool:
        return target.model.convex


@dataclass(frozen=True, kw_only=True)
class Optimizer(Stepped):
    """A number for `learning_rate` starts a decaying schedule; an Optax schedule is used as is."""

    @abstractmethod
    def default_rate(self, target: Target) -> float: ...

    @abstractmethod
    def algorithm(self, target: Target, batches: Batches) -> Any:
        """What the compiled loop runs."""

    @abstractmethod
    def rehearse(self, target: Target, key: Array, progress: Progress) -> Draw:
        """A few draws on one leading axis, from a shorter run that compiles nothing new."""

    @abstractmethod
    def few_draws(self, algorithm: Any, inputs: OptimizerInputs, state: Any, key: Array) -> Draw:
        """On one leading axis."""

    def mean_draw(self, algorithm: Any, inputs: OptimizerInputs, state: Any, key: Array) -> Draw:
        return jax.tree.map(lambda x: x.mean(0), self.few_draws(algorithm, inputs, state, key))

    def decay(self, rate: float, inputs: OptimizerInputs, batches: Batches) -> Schedule:
        """Level for the first half of the budget, then straight down to zero."""
        return lambda step: rate * jnp.clip(2 * (1 - step / inputs.budget), 0, 1)

    def schedule(self, inputs: OptimizerInputs, batches: Batches) -> Schedule:
        if callable(self.learning_rate):
            return self.learning_rate
        return self.decay(self.learning_rate or self.default_rate(inputs.target), inputs, batches)

    def prepare(self, target: Target, key: Array) -> tuple[Any, OptimizerInputs]:
        batches = Batches.of(target, self.batch_size)
        inputs = OptimizerInputs(
            target, fit_pilot(target, key), self.steps or default_budget(target, batches)
        )
        # Any number of steps runs the same compiled code.
        algorithm = replace(self, steps=None).algorithm(target, batches)
        return algorithm, inputs._replace(first_window=window_ends(self.steps, batches)[0])

    def shortened(self, inputs: OptimizerInputs) -> OptimizerInputs:
        chosen = self.steps or callable(self.learning_rate)
        haste = 1 if chosen else REHEARSAL
        return inputs._replace(budget=inputs.budget // haste, haste=float(haste))

    def spend(
        self,
        algorithm: Any,
        inputs: OptimizerInputs,
        key: Array,
        progress: Progress,
        replicas: int = 1,
    ) -> tuple[list[Any], Trajectory]:
        """Each replica's state at the end of the budget."""
        loop = Loop(algorithm, inputs, key, replicas)
        losses = Losses()
        for done, chunk in loop.run(inputs, inputs.budget):
            losses.record(chunk.mean(0))
            progress("optimizing", done, inputs.budget)
        num_rows = float(jax.device_get(inputs.target.rows.weights).sum())
        return loop.each(), losses.end_of_budget(self.schedule(inputs, algorithm.batches), num_rows)


def default_budget(target: Target, batches: Batches) -> int:
    epochs = IMAGE_EPOCHS if target.model.image else EPOCHS
    return max(min(max(MIN_BUDGET, epochs * batches.per_epoch), MAX_BUDGET), 3 * batches.per_epoch)


def working_memory(target: Target, batch_size: int | None) -> float:
    """In bytes: the optimizer's state, and the units of one batch with their gradients."""
    units = sum(shape[-1] for shape in target.shrunk_shapes.values())
    convolutions = [layer for layer in target.model.layers if layer.kernel]
    patches = sum(layer.positions * sum(target.shapes[layer.weight]) for layer in convolutions)
    batches = Batches.of(target, batch_size)
    return 120 * target.num_weights + 32 * (units + patches) * (batches.capacity or batches.size)
