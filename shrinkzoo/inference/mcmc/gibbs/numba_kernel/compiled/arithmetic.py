"""Small steps that many moves take. Loops compile much sooner than Numba's array expressions."""

import math

import numpy as np
from numpy.random import Generator

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import compiled
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Chain

_ACCEPTANCE = 0.5


@compiled
def copy(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@compiled
def softplus(value: float) -> float:
    return max(value, 0.0) + math.log(1 + math.exp(-abs(value)))


@compiled
def multiply(product: tuple[float, float], factor: float) -> tuple[float, float]:
    """A long product of factors above 1, as exp(first) · second, which takes few logarithms."""
    rest = product[1] * factor
    return (product[0] + math.log(rest), 1.0) if rest > 1e100 else (product[0], rest)


@compiled
def log_of(product: tuple[float, float]) -> float:
    return product[0] + math.log(product[1])


@compiled
def any_below(count: int, rng: Generator) -> int:
    return int(rng.random() * count)


@compiled
def accepts(log_ratio: float, rng: Generator) -> bool:
    return log_ratio > -rng.standard_exponential()


@compiled
def propose(chain: Chain, move: int, rng: Generator) -> float:
    """A guided walk (Gustafson 1998), which keeps its direction until a step is refused."""
    return chain.steps[move] * (0.5 + rng.random())


@compiled
def learn(chain: Chain, move: int, accepted: bool) -> None:
    step = chain.steps[move] * math.exp(chain.adaptation * (accepted - _ACCEPTANCE))
    chain.steps[move] = max(-10.0, min(step, 10.0)) * (1 if accepted else -1)
