"""What a sampler needs of whatever runs its chains, and the runner for kernels in JAX."""

from collections.abc import Iterator
from typing import Any, Protocol

from jax import Array

from shrinkzoo.inference.engine.loop import Algorithm, Loop
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Draw


class ChainRunner(Protocol):
    """It holds the chains' states, and need not be written in JAX."""

    @property
    def placement(self) -> str:
        """How the chains run side by side: "threads" or "vectorized"."""

    def run(self, steps: int) -> Iterator[tuple[int, tuple[Draw, Arrays]]]:
        """Take `steps` more steps, in chunks short enough for a progress bar and Ctrl-C.

        Each gives how many are done, and its draws and statistics on axes (chain, step). The
        statistics include "diverging".
        """


class JaxRunner:
    def __init__(self, kernel: Algorithm, inputs: Any, key: Array, chains: int) -> None:
        self._loop = Loop(kernel, inputs, key, chains, numbered=True)
        self._inputs = inputs

    @property
    def placement(self) -> str:
        return "vectorized" if self._loop.vectorized else "threads"

    def run(self, steps: int) -> Iterator[tuple[int, tuple[Draw, Arrays]]]:
        return self._loop.run(self._inputs, steps)
