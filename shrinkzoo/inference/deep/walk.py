"""What the methods share whose draws are the iterates of a noisy descent."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from numpyro.diagnostics import split_gelman_rubin

from shrinkzoo.errors import InputError, whole
from shrinkzoo.inference.approx.variational import count_draws
from shrinkzoo.inference.base import KEPT_BYTES, Observer, Posterior
from shrinkzoo.inference.engine.loop import Loop
from shrinkzoo.inference.optim.optimizer import Stepped, working_memory
from shrinkzoo.inference.optim.stopping import Losses
from shrinkzoo.models.joint import Draw, Target

MAX_R_HAT = 1.1
_MOST_DRAWS = 250  # of a chain
_FEWEST_DRAWS = 4


@dataclass(frozen=True, kw_only=True)
class Walk(Stepped):
    """Draws are spread evenly over the second half of the steps.

    Its algorithm has `draw(inputs, position)`, and states with a `position`.
    """

    chains: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(whole, "chains", most=1024)
        self.check(whole, "steps", least=2 * _FEWEST_DRAWS)

    @property
    @abstractmethod
    def caveat(self) -> str: ...

    def refuse_point_mass(self, target: Target) -> None:
        if target.point_masses:
            raise InputError(
                f"{self.name} moves in small steps, which cannot reach the point mass of "
                f"{target.prior.name}. Use nuts or vadam, or a prior such as horseshoe."
            )

    def num_draws(self, target: Target) -> int:
        return int(np.clip(count_draws(target) // self.chains, _FEWEST_DRAWS, _MOST_DRAWS))

    def memory(self, target: Target) -> float:
        kept = KEPT_BYTES * self.num_draws(target) * target.num_weights
        return self.chains * (working_memory(target, self.batch_size) + kept)

    def walk(
        self, algorithm: Any, inputs: Any, chains: int, key: Array, observer: Observer
    ) -> Posterior:
        count = min(self.num_draws(inputs.target), inputs.budget // 2)
        gap = inputs.budget // 2 // count
        loop = Loop(algorithm, inputs, key, chains)
        losses = Losses()
        start = 0
        positions = []
        for end in inputs.budget - gap * np.arange(count)[::-1]:
            for done, chunk in loop.run(inputs, int(end) - start):
                losses.record(chunk.mean(0))
                observer.progress("sampling", start + done, inputs.budget)
            positions.append([np.asarray(state.position) for state in loop.each()])
            start = int(end)
        draws = jax.device_get(_draws(algorithm, inputs, np.swapaxes(positions, 0, 1)))
        r_hat = _r_hat(observer.quantities(draws).draws, inputs.target)
        unsettled = None if r_hat <= MAX_R_HAT else f": its chains disagree, with R-hat {r_hat:.2f}"
        return losses.trajectory(unsettled).posterior(draws, self.caveat, separate=True)


def _r_hat(quantities: np.ndarray, target: Target) -> float:
    """Without ranks, which would tell a probability of 1e-9 from one of 1e-12."""
    least = 0.0 if target.model.terms else target.likelihood.negligible_sd
    with np.errstate(divide="ignore"):
        moving = quantities[..., quantities.std((0, 1)) > least]
        return float(split_gelman_rubin(moving).max(initial=1.0))


@partial(jax.jit, static_argnums=0)
def _draws(algorithm: Any, inputs: Any, positions: Array) -> Draw:
    return jax.vmap(jax.vmap(partial(algorithm.draw, inputs)))(positions)
