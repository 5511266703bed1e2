"""What a model takes from the data besides its rows: sizes, and units."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkzoo.models.groups import Groups

WIDE = 10.0  # the prior sd of an intercept, in multiples of the size of the outcome


@dataclass(frozen=True)
class Layout:
    num_inputs: int
    num_outputs: int
    unshrunk: tuple[int, ...] = ()
    groups: Groups = field(default_factory=Groups)  # of the shrunk inputs, if they share scales

    @cached_property
    def shrunk(self) -> np.ndarray:
        return np.delete(np.arange(self.num_inputs), list(self.unshrunk))

    @cached_property
    def order(self) -> np.ndarray:
        """What puts the shrunk inputs, followed by the unshrunk ones, back in their places."""
        return np.argsort(np.append(self.shrunk, self.unshrunk))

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
