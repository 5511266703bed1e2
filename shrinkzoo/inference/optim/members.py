"""Networks that are trained side by side, each from its own random start."""

from dataclasses import dataclass
from typing import Any

import jax
from jax import Array

from shrinkzoo.inference.base import Progress
from shrinkzoo.inference.engine.initialization import Pilot, random_network
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.optim.diagnostics import Trajectory
from shrinkzoo.inference.optim.optimizer import Optimizer, OptimizerInputs

MAX_MEMBERS = 1024


@dataclass(frozen=True)
class RandomStart:
    """Training from a start that each replica draws for itself."""

    training: Any
    batches: Batches
    chunk_size: int = 500

    def init(self, key: Array, inputs: OptimizerInputs) -> tuple[Pilot, Any]:
        pilot_key, key = jax.random.split(key)
        pilot = random_network(inputs.target, pilot_key)
        return pilot, self.training.init(key, inputs._replace(pilot=pilot))

    def step(
        self, state: tuple[Pilot, Any], inputs: OptimizerInputs
    ) -> tuple[tuple[Pilot, Any], Array]:
        moved, loss = self.training.step(state[1], inputs._replace(pilot=state[0]))
        return (state[0], moved), loss

    def train(
        self,
        optimizer: Optimizer,
        inputs: OptimizerInputs,
        key: Array,
        progress: Progress,
        count: int,
    ) -> tuple[list[tuple[OptimizerInputs, Any]], Trajectory]:
        """So many networks: the inputs that each started from, and its last state."""
        states, trajectory = optimizer.spend(self, inputs, key, progress, count)
        return [(inputs._replace(pilot=pilot), state) for pilot, state in states], trajectory
