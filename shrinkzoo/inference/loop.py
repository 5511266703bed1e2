"""The loop behind every iterative method: compiled chunks, with the host looking in between."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from operator import itemgetter
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.runtime import Device, computing_on, find_device

CHUNK_SECONDS = 0.5  # how long Ctrl-C and the progress bar may have to wait
QUICK_COMPILE = {"xla_backend_optimization_level": 0}  # for code that runs too briefly to repay it


class Algorithm(Protocol):
    """Pure `init` and `step`. It is hashable, and equal algorithms share compiled code."""

    @property
    def chunk_size(self) -> int: ...

    def init(self, key: Array, inputs: Any) -> Any: ...

    def step(self, state: Any, inputs: Any) -> tuple[Any, Any]: ...


@partial(jax.jit, static_argnums=(0, 1), compiler_options=QUICK_COMPILE)
def _initialize(algorithm: Algorithm, vectorized: bool, key: Array, inputs: Any) -> Any:
    state = (jax.vmap(algorithm.init, (0, None)) if vectorized else algorithm.init)(key, inputs)
    return _strongly_typed(state)


@partial(jax.jit, static_argnums=(0, 1))
def advance(
    algorithm: Algorithm, vectorized: bool, state: Any, inputs: Any, count: int
) -> tuple[Any, Any]:
    """A scan of `count` steps. The count is traced, so that any chunk runs the same code."""
    step = jax.jit(jax.vmap(algorithm.step, (0, None)) if vectorized else algorithm.step)
    outputs = jax.tree.map(
        lambda leaf: jnp.zeros((algorithm.chunk_size, *leaf.shape), leaf.dtype),
        step.eval_shape(state, inputs)[1],
    )

    def body(index: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, output = step(carry[0], inputs)
        return state, jax.tree.map(lambda rows, row: rows.at[index].set(row), carry[1], output)

    return jax.lax.fori_loop(0, count, body, (state, outputs))


class Loop:
    """Independent replicas of an algorithm: one thread each on a CPU, vectorized elsewhere."""

    def __init__(self, algorithm: Algorithm, inputs: Any, key: Array, replicas: int = 1) -> None:
        self.algorithm, self.device = algorithm, find_device()
        self.double, self.replicas = jax.config.jax_enable_x64, replicas
        self.vectorized = replicas > 1 and runs_vectorized(self.device)
        keys = jax.random.split(key, replicas)
        self.states = [
            _initialize(algorithm, self.vectorized, key, inputs)
            for key in ([keys] if self.vectorized else keys)
        ]
        # Compiled before the threads would each do so, and aside, so that Ctrl-C is heard.
        lowered = advance.lower(algorithm, self.vectorized, self.states[0], inputs, 0)
        compiler = ThreadPoolExecutor(1)
        compiled = compiler.submit(self._compile, lowered)
        compiler.shutdown(wait=False)
        compiled.result()
        self._count = 1

    def run(self, inputs: Any, steps: int) -> Iterator[tuple[int, Any]]:
        """Take `steps` steps, yielding how many are done and each chunk's (replica, step) outputs.

        Chunks are sized by the clock, which has no effect on the results.
        """
        done, threads = 0, len(self.states)
        with (
            ThreadPoolExecutor(threads) as pool,
            _one_lapack_thread() if threads > 1 else nullcontext(),
        ):
            while done < steps:
                count, started = min(self._count, steps - done), time.perf_counter()
                results = list(pool.map(partial(self._advance, inputs, count), self.states))
                affordable = int(count * CHUNK_SECONDS / (time.perf_counter() - started))
                self._count = max(1, min(affordable, 4 * self._count, self.algorithm.chunk_size))
                self.states = [state for state, _ in results]
                done += count
                yield done, concatenate([outputs for _, outputs in results], axis=0)

    def each(self) -> list[Any]:
        """The state of each replica."""
        if not self.vectorized:
            return self.states
        return [jax.tree.map(itemgetter(index), self.states[0]) for index in range(self.replicas)]

    def _compile(self, lowered: Any) -> None:
        with computing_on(self.device, self.double):
            lowered.compile()

    def _advance(self, inputs: Any, count: int, state: Any) -> tuple[Any, Any]:
        with computing_on(self.device, self.double):
            state, outputs = advance(self.algorithm, self.vectorized, state, inputs, count)
        arrange: Callable[[np.ndarray], np.ndarray] = (
            (lambda rows: rows.swapaxes(0, 1)) if self.vectorized else (lambda rows: rows[None])
        )
        return state, jax.tree.map(lambda rows: arrange(np.asarray(rows)[:count]), outputs)


def _one_lapack_thread() -> AbstractContextManager[Any]:
    """Its spare threads spin between calls, which halves the speed of the replicas beside them."""
    pools = _thread_pools()
    return pools.limit(limits=1, user_api="blas") if pools else nullcontext()


@cache
def _thread_pools() -> Any:
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # a bare GPU host
        return None
    return ThreadpoolController()


def runs_vectorized(device: Device) -> bool:
    return device.platform != "cpu"


def concatenate(trees: list[Any], axis: int) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=axis), *trees)


def _strongly_typed(tree: Any) -> Any:
    # A weakly typed first state would be compiled for separately from all later ones.
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), jax.tree.map(jnp.asarray, tree))
