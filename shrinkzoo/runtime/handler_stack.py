"""A stack of NumPyro handlers for each thread.

NumPyro keeps one stack for the whole process. Two threads that trace models at once then pop each
other's handlers, or silently take in each other's sites. A lock of ours would not do: JAX traces
lazily, from many places, and a user's own NumPyro code would never take that lock.
"""

import sys
import threading
from collections import UserList
from typing import Any

import numpyro.primitives

_NAME = "_PYRO_STACK"


class ThreadLocalList(UserList[Any]):
    """A list that has its own items in each thread."""

    def __init__(self, items: list[Any]) -> None:
        self._local = threading.local()
        super().__init__(items)

    @property
    def data(self) -> list[Any]:
        return vars(self._local).setdefault("items", [])

    @data.setter
    def data(self, items: list[Any]) -> None:
        self._local.items = items

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]  # so that a slice is a plain list


def give_each_thread_its_own() -> None:
    """Replace the stack in every NumPyro module that has imported it. Later ones get ours."""
    shared = getattr(numpyro.primitives, _NAME, None)
    if not isinstance(shared, list):
        return
    own = ThreadLocalList(shared)
    for name, module in sys.modules.copy().items():
        if name.startswith("numpyro.") and getattr(module, _NAME, None) is shared:
            setattr(module, _NAME, own)
