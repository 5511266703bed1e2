"""What a model takes from the data besides its rows: sizes, and units."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from shrinkzoo.models.group_effects import GroupEffects
from shrinkzoo.models.groups import Groups

WIDE = 10.0  # the prior sd of an intercept, in multiples of the size of the outcome


@dataclass(frozen=True)
class Layout:
    num_inputs: int
    num_outputs: int
    unshrunk: tuple[int, ...] = ()
    groups: Groups = field(default_factory=Groups)  # of the shrunk inputs, if they share scales
    ranking: tuple[int, ...] = ()  # the shrunk inputs, if they are reordered to make those runs
    smooths: tuple[tuple[int, ...], ...] = ()  # the inputs in the basis of each
    group_terms: tuple[GroupEffects, ...] = ()
    per_unit: bool = False  # whether the prior has one scale for all weights that leave a unit

    @cached_property
    def shrunk(self) -> np.ndarray:
        if self.ranking:
            return np.array(self.ranking)
        return np.delete(np.arange(self.num_inputs), list(self.unshrunk))

    @cached_property
    def order(self) -> np.ndarray:
        """What puts the shrunk inputs, followed by the unshrunk ones, back in their places."""
        return np.argsort(np.append(self.shrunk, self.unshrunk))

    @property
    def in_smooths(self) -> np.ndarray:
        """A mask over the inputs."""
        return np.isin(np.arange(self.num_inputs), [x for basis in self.smooths for x in basis])

    @property
    def is_hierarchical(self) -> bool:
        """Whether any sds are learned besides those of the shrinkage prior."""
        return bool(self.smooths or self.group_terms)

    @property
    def contrasts(self) -> np.ndarray:
        """From the free outputs to all.

        A softmax ignores a shift common to all classes. Under a wide prior that shift would swamp
        every interval, so such blocks sum to zero over the classes. Predictions are unaffected.
        """
        return helmert(self.num_outputs) if self.num_outputs > 1 else np.ones((1, 1))

    @property
    def free_outputs(self) -> int:
        """How many outputs a likelihood can tell apart: a softmax cannot see a common shift."""
        return max(1, self.num_outputs - 1)


class Units(NamedTuple):
    """A value in the user's units is centre + scale · that in the model's."""

    input_centre: np.ndarray
    input_scale: np.ndarray
    centre: float  # of the predictor
    scale: float
