"""The loop behind every iterative method: compiled chunks, with the host looking in between."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.inference.engine import replay
from shrinkzoo.inference.engine.sharding import copy_to_all, keep_whole
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.compiling import LIGHT_COMPILE, QUICK_COMPILE
from shrinkzoo.runtime.devices import Device, computing_on, find_device
from shrinkzoo.runtime.parallel import one_blas_thread

_SHARED_CHUNK = 100  # steps; all hosts must take the same, so no clock can size it
CHUNK_SECONDS = 0.5  # how long Ctrl-C and the progress bar may have to wait


class Algorithm(Protocol):
    """Pure `init` and `step`. It is hashable, and equal algorithms share compiled code."""

    @property
    def chunk_size(self) -> int: ...

    def init(self, key: Array, inputs: Any) -> Any: ...

    def step(self, state: Any, inputs: Any) -> tuple[Any, Any]: ...


@partial(jax.jit, static_argnums=1, compiler_options=QUICK_COMPILE)
def split_key(key: Array, count: int | tuple[int, int]) -> list[Array]:
    """As `list(jax.random.split(key, count))`, but quicker to compile. Not for use under jit."""
    return list(jax.random.split(key, count))


@partial(jax.jit, static_argnums=(0, 1), compiler_options=QUICK_COMPILE)
def _initialize(algorithm: Algorithm, vectorized: bool, own: tuple[Any, ...], inputs: Any) -> Any:
    def init(key: Array, *number: Array) -> Any:
        return algorithm.init(key, inputs, *number)

    return _strongly_typed((jax.vmap(init) if vectorized else init)(*own))


def _scan(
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

    results = jax.lax.fori_loop(0, count, body, (state, outputs))
    return results if inputs.target.mesh is None else keep_whole(results, inputs.target.mesh)


advance = jax.jit(_scan, static_argnums=(0, 1))
_advance_briefly = jax.jit(_scan, static_argnums=(0, 1), compiler_options=LIGHT_COMPILE)


class Loop:
    """Independent replicas of an algorithm: one thread each on a CPU, vectorized elsewhere.

    `inputs` is a named tuple with a `target`, whose stream and mesh are served here. If the
    replicas are `numbered`, `init` also takes the number of its own. A `brief` loop is one
    that takes longer to compile than to run.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        inputs: Any,
        key: Array,
        replicas: int = 1,
        numbered: bool = False,
        brief: bool = False,
    ) -> None:
        self.algorithm = algorithm
        self.device = find_device()
        self.mesh = inputs.target.mesh
        self.double = jax.config.jax_enable_x64
        self.replicas = replicas
        self._scan = _advance_briefly if brief and self.device.platform == "cpu" else advance
        self.vectorized = replicas > 1 and (self.mesh is not None or runs_vectorized(self.device))
        keys = jax.random.split(key, replicas) if self.vectorized else split_key(key, replicas)
        each = (keys, np.arange(replicas)) if numbered else (keys,)
        self.states = [
            _initialize(algorithm, self.vectorized, own, inputs)
            for own in ([each] if self.vectorized else zip(*each, strict=True))
        ]
        # Compiled before the threads would each do so, and aside, so that Ctrl-C is heard and the
        # caller can go on to compile something else.
        lowered = self._scan.lower(
            algorithm, self.vectorized, *self._placed((self.states[0], inputs)), 0
        )
        compiler = ThreadPoolExecutor(1)
        self._compiled = compiler.submit(self._compile, lowered)
        compiler.shutdown(wait=False)
        self._outputs = jax.tree.structure(lowered.out_info[1])
        self._journal = replay.current.get()
        self._count = 1  # of the steps in the next chunk
        self._taken = 0
        self._streamed: tuple[int, Rows] = -1, inputs.target.rows  # the part in use, by number

    def run(self, inputs: Any, steps: int) -> Iterator[tuple[int, Any]]:
        """Take `steps` steps, yielding how many are done and each chunk's (replica, step) outputs.

        Chunks are sized by the clock, which has no effect on the results.
        """
        self._compiled.result()
        start = self._taken
        threads = len(self.states)
        inputs = self._placed(inputs)
        with (
            ThreadPoolExecutor(threads) as pool,
            one_blas_thread() if threads > 1 else nullcontext(),
        ):
            while left := start + steps - self._taken:
                count, outputs = self._replay() or self._compute(pool, inputs, left)
                self._taken += count
                yield self._taken - start, outputs

    def each(self) -> list[Any]:
        """The state of each replica."""
        if not self.vectorized:
            return self.states
        return [jax.tree.map(itemgetter(index), self.states[0]) for index in range(self.replicas)]

    def _replay(self) -> tuple[int, Any] | None:
        if not (self._journal and (entry := self._journal.replay())):
            return None
        if entry.states:
            self.states = replay.from_host(entry.states, self.states)
        return entry.steps, jax.tree.unflatten(self._outputs, entry.outputs)

    def _compute(self, pool: ThreadPoolExecutor, inputs: Any, left: int) -> tuple[int, Any]:
        inputs, available = self._fed(inputs)
        planned = self._count if self.mesh is None else _SHARED_CHUNK
        count = min(planned, left, available)
        started = time.perf_counter()
        results = list(pool.map(partial(self._advance, inputs, count), self.states))
        affordable = int(count * CHUNK_SECONDS / (time.perf_counter() - started))
        self._count = max(1, min(affordable, 4 * self._count, self.algorithm.chunk_size))
        self.states = [state for state, _ in results]
        outputs = concatenate([outputs for _, outputs in results], axis=0)
        if self._journal:
            states = replay.to_host(self.states) if count == left or self._journal.is_due() else []
            self._journal.record(
                replay.Entry(count, jax.tree.leaves(outputs), states), count == left
            )
        return count, outputs

    def _fed(self, inputs: Any) -> tuple[Any, int]:
        """The inputs with the rows that are due, and how many steps those will last."""
        stream = inputs.target.stream
        if not stream:
            return inputs, self.algorithm.chunk_size
        batches = self.algorithm.batches.count  # type: ignore[attr-defined]
        number, used = divmod(self._taken, batches)
        if number != self._streamed[0]:
            self._streamed = number, self._placed(jax.device_put(stream.read(number)))
        return inputs._replace(
            target=replace(inputs.target, rows=self._streamed[1])
        ), batches - used

    def _placed[T](self, tree: T) -> T:
        return tree if self.mesh is None else copy_to_all(tree, self.mesh)

    def _compile(self, lowered: Any) -> None:
        with computing_on(self.device, self.double):
            lowered.compile()

    def _advance(self, inputs: Any, count: int, state: Any) -> tuple[Any, Any]:
        with computing_on(self.device, self.double):
            results = self._scan(
                self.algorithm, self.vectorized, self._placed(state), inputs, count
            )
            if self.mesh is not None:
                results = jax.tree.map(lambda array: array.addressable_data(0), results)
        arrange: Callable[[np.ndarray], np.ndarray] = (
            (lambda rows: rows.swapaxes(0, 1)) if self.vectorized else (lambda rows: rows[None])
        )
        return results[0], jax.tree.map(lambda rows: arrange(np.asarray(rows)[:count]), results[1])


def runs_vectorized(device: Device) -> bool:
    return device.platform != "cpu"


def concatenate(trees: list[Any], axis: int) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=axis), *trees)


def stack_trees(trees: list[Any]) -> Any:
    """On a new leading axis. A single tree is not copied."""
    if len(trees) == 1:
        return jax.tree.map(lambda leaf: leaf[None], trees[0])
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _strongly_typed(tree: Any) -> Any:
    # A weakly typed first state would be compiled for separately from all later ones.
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), jax.tree.map(jnp.asarray, tree))
