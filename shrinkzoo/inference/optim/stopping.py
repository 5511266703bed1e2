"""When an optimizer has settled, and when it has blown up.

For a linear model, iterates are averaged over windows that double in length, and the posteriors of
successive windows are compared through draws made with the same random numbers. A network has no
one answer to settle on: it gets a budget of steps, at whose end the loss must be level.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.errors import InputError
from shrinkzoo.inference.engine.initialization import Pilot
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.optim.diagnostics import Trajectory
from shrinkzoo.models.joint import Draw, Target

FIRST_WINDOW = 1000
MAX_STEPS = 64_000
TOLERANCE = 0.15  # on the change of any mean or sd between windows, in sds
LEVEL = 0.05  # on the change of the loss between the last two twentieths, in nats per row
MIN_REACH = 20.0  # the least sum of a budget's learning rates

type Schedule = Callable[[Array], Array]


def window_ends(steps: int | None, batches: Batches) -> list[int]:
    if steps:
        return sorted({steps // 4, steps // 2, steps} - {0})
    end = (
        -(-FIRST_WINDOW // batches.per_epoch) * batches.per_epoch
    )  # whole epochs cancel their noise
    ends = [end, 2 * end, 4 * end]
    while ends[-1] < MAX_STEPS or len(ends) < 7:
        ends.append(2 * ends[-1])
    return ends


class Losses:
    """The loss at each step so far."""

    def __init__(self) -> None:
        self._losses = np.empty(0)

    def record(self, losses: np.ndarray) -> None:
        self._losses = np.concatenate([self._losses, losses])
        if not np.isfinite(losses).all():
            raise _diverged(int(np.isfinite(self._losses).argmin()) + 1)
        # One wild draw is no blow-up, so several losses in a row must be huge.
        recent = self._losses[-len(losses) - 4 :] > 1e6 * (abs(self._losses[0]) + 1)
        runs = np.flatnonzero(np.convolve(recent, np.ones(5))[: len(recent)] == 5)
        if len(runs):
            raise _diverged(len(self._losses) - len(recent) + int(runs[0]) - 3)

    def fall(self, steps: int) -> float:
        """Over so many of the last steps."""
        recent = self._losses[-steps:]
        return float(recent[0] - recent[-1]) if len(recent) > 1 else np.inf

    def end_of_budget(self, schedule: Schedule, num_rows: float) -> Trajectory:
        size = max(1, len(self._losses) // 20)
        before = self._losses[-2 * size :][:size]
        after = self._losses[-size:]
        slack = LEVEL * num_rows + 6 * np.sqrt((before.var() + after.var()) / size)
        if self._reach(schedule, 0, len(self._losses)) < MIN_REACH:
            return self.trajectory(": they were too few or too short to go far")
        if after.mean() > self._losses[0] + slack + 6 * after.std():  # the first is one batch's
            return self.trajectory(": its loss ended above where it began")
        return self.trajectory(
            None if abs(before.mean() - after.mean()) < slack else ": its loss moved"
        )

    def _reach(self, schedule: Schedule, start: int, end: int) -> float:
        """The sum of the learning rates. Steps too short to go anywhere also change nothing."""
        steps = jnp.linspace(start, end, 9).astype(int)
        return float(jax.vmap(schedule)(steps).mean()) * (end - start)

    def trajectory(self, unsettled_as: str | None) -> Trajectory:
        """`unsettled_as` ends the sentence that says so, and is None if it has settled."""
        steps = len(self._losses)
        ends = np.unique(np.geomspace(1, steps, 120).round().astype(int))
        parts = np.split(self._losses, ends[:-1])
        curve = [(int(end), float(part.mean())) for end, part in zip(ends, parts, strict=True)]
        unsettled = f"The optimizer had not settled after {steps:,} steps{unsettled_as}."
        return Trajectory(steps, curve, None if unsettled_as is None else unsettled)


class Windows(Losses):
    def __init__(self, target: Target, pilot: Pilot, schedule: Schedule) -> None:
        super().__init__()
        self._schedule = schedule
        self._resolution = jax.device_get(target.assemble(pilot.sds))
        self._windows: list[tuple[int, dict[str, np.ndarray]]] = []
        self._change = np.inf

    @property
    def settled(self) -> bool:
        return self._change < TOLERANCE

    def close_window(self, draws: Draw) -> None:
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(draws)):
            raise _diverged(len(self._losses))
        sds = {f"{name}.sd": np.linalg.norm(x, axis=-1) for name, x in draws.roots.items()}
        watched = jax.device_get(draws.weights | draws.parameters | sds)
        end = len(self._losses)
        self._windows.append((end, {name: _moments(array) for name, array in watched.items()}))
        if len(self._windows) < 3:  # the first window holds the start, and is not compared
            return
        (start, before), (_, after) = self._windows[-2:]
        change = max(self._distance(name, before[name], after[name]) for name in after)
        reach = self._reach(self._schedule, start, end) / 2
        self._change = change / min(1.0, reach) if reach > 1e-9 else np.inf

    def verdict(self) -> Trajectory:
        moving = f": its answer was still moving by {self._change:.2g} sd"
        return self.trajectory(None if self.settled else moving if self._change < np.inf else "")

    def _distance(self, name: str, before: np.ndarray, after: np.ndarray) -> float:
        # A pruned weight has a minute sd, so it is judged by what the data could resolve.
        floor = np.minimum(np.abs(self._resolution.get(name, 0.0)), after[1].max(initial=0.0))
        return float(
            np.max(np.abs(after - before) / (np.maximum(after[1], floor) + 1e-300), initial=0)
        )


def _moments(draws: np.ndarray) -> np.ndarray:
    """The mean, and an sd from the absolute deviations, which heavy tails do not upset."""
    mean = draws.mean(0)
    return np.stack([mean, np.abs(draws - mean).mean(0) * np.sqrt(np.pi / 2)])


def _diverged(step: int) -> InputError:
    return InputError(
        f"The optimizer diverged at step {step:,}: its loss blew up. Lower learning_rate or leave "
        "it out, and leave standardizing on."
    )
