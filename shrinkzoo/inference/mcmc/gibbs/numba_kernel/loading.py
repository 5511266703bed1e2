"""The compiled sweep, from Numba's cache or else from its compiler."""

import inspect
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Any

import numba
from numba.core import event

from shrinkzoo.inference.mcmc.gibbs.numba_kernel import structures
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled import sweep
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.compiled.compiling import OPTIONS
from shrinkzoo.runtime.garbage import collecting_no_garbage
from shrinkzoo.runtime.progress import notify

_lock = threading.Lock()


def load_sweep(arguments: tuple[Any, ...]) -> Callable[..., None]:
    """`sweep.advance`, ready for arguments of these types, which are the same for every fit."""
    with _lock:
        advance, is_kept = _dispatcher()
        if not advance.overloads:
            # A full disk fails only when the code, by then compiled, is saved.
            notice = event.install_listener("numba:compile", _Notice(is_kept))
            with notice, suppress(OSError), collecting_no_garbage():
                advance.compile(tuple(map(numba.typeof, arguments)))
        return advance


@cache
def _dispatcher() -> tuple[Any, bool]:
    """With whether it has a cache."""
    modules = [x for name, x in sorted(sys.modules.items()) if name.startswith(sweep.__package__)]
    sources = "".join(inspect.getsource(x) for x in (structures, *modules))
    # Numba notices changes to this function's own file only, but names the cache after it.
    sweep.advance.__qualname__ = f"advance_{sha256(sources.encode()).hexdigest()[:12]}"
    try:
        return numba.njit(**OPTIONS, nogil=True, cache=True)(sweep.advance), True
    except RuntimeError:  # neither the installation nor the user's cache folder can be written
        return numba.njit(**OPTIONS, nogil=True)(sweep.advance), False


class _Notice(event.Listener):
    """Says why the user waits, when compiling starts."""

    def __init__(self, is_kept: bool) -> None:
        self._remark = (
            "This happens once after installing."
            if is_kept
            else "To do so only once, set NUMBA_CACHE_DIR to a folder that can be written."
        )

    def on_start(self, event: Any) -> None:
        if self._remark:
            notify(f"Compiling the Gibbs sampler, which takes 10 to 20 seconds. {self._remark}")
            self._remark = ""

    def on_end(self, event: Any) -> None:
        pass
