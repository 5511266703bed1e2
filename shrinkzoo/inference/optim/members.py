"""Networks that are trained side by side, each from its own random start."""

from dataclasses import dataclass
from typing import Any

import jax
from jax import Array

from shrinkzoo.inference.engine.initialization import Pilot, random_network
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.optim.optimizer import OptimizerInputs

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
