"""The command line's cache of compiled code. It owns its process, so it may set JAX's defaults."""

import os
import sys
from contextlib import suppress
from pathlib import Path

_SETTINGS = {
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
    "JAX_COMPILATION_CACHE_MAX_SIZE": str(10**9),  # bytes
}


def keep_compiled_code() -> None:
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError, RuntimeError):  # there may be no home, or none to write in
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "shrinkzoo")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # whoever writes there can run code
        if os.access(folder, os.W_OK):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            for name, value in _SETTINGS.items():
                os.environ.setdefault(name, value)
