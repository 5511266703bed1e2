"""What a chain asks of an outer step."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import State
from shrinkzoo.inference.mcmc.gibbs.outer.centring import Point
from shrinkzoo.models.likelihoods.law import FamilyRows


class Others(NamedTuple):
    """The parts of a draw that the kernel does not have."""

    effects: list[Any]
    roots: list[Any]
    shapes: Any
    parameters: dict[str, Any]


class OuterStep(ABC):
    """One chain's. Its arrays are on the host, and are changed in place."""

    others: Others  # between steps, the chain moves the effects along with the coefficients
    memory: list[np.ndarray]  # all that the next step depends on, besides the kernel's state

    @abstractmethod
    def retune(self, kernel: State) -> np.ndarray:
        """Gives each row's curvature. It is called before the first step, too."""

    @abstractmethod
    def take(
        self, kernel: State, rate: float, rng: np.random.Generator
    ) -> tuple[FamilyRows, Point]:
        """It may move the kernel's coefficients, too. `rate` is that at which moves are tuned.

        The next call overwrites what it returns.
        """
