"""A record of what loops have done, from which an interrupted fit goes on.

A fit is deterministic. So it is simply run again, and each loop hands out its recorded chunks
before it computes new ones.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from shrinkzoo.runtime.devices import is_random_key, wrap_random_key


class Entry(NamedTuple):
    """One chunk of a loop, with its trees as lists of leaves."""

    steps: int
    outputs: list[np.ndarray]
    states: list[np.ndarray]  # empty if nothing will look at them


class Journal(Protocol):
    def replay(self) -> Entry | None:
        """The next recorded chunk, if any is left."""

    def is_due(self) -> bool:
        """Whether the next entry will be saved at once, and so needs its states."""

    def record(self, entry: Entry, lasting: bool) -> None:
        """`lasting` says that the states matter even once later ones are known."""


current: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def keeping(journal: Journal | None) -> Iterator[None]:
    token = current.set(journal)
    try:
        yield
    finally:
        current.reset(token)


def to_host(tree: Any) -> list[np.ndarray]:
    return [
        np.asarray(jax.random.key_data(x) if is_random_key(x) else x) for x in jax.tree.leaves(tree)
    ]


def from_host(leaves: list[np.ndarray], like: Any) -> Any:
    models, structure = jax.tree.flatten(like)
    arrays = [
        wrap_random_key(x) if is_random_key(model) else x
        for x, model in zip(map(jax.numpy.asarray, leaves), models, strict=True)
    ]
    return jax.tree.unflatten(structure, arrays)
