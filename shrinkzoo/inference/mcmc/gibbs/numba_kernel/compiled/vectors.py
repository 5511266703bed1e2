"""Vector arithmetic in place. These loops compile much sooner than Numba's array expressions."""

import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled


@compiled
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled
def add(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@compiled
def copy(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@compiled
def clear(target: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = 0.0
