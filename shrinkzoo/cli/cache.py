"""The command line's cache of compiled code. It owns its process, so it may set JAX's defaults."""

import glob
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

CACHE_FAILURE = "Error (?:reading|writing) persistent compilation cache entry for '(.*?)'"
_SETTINGS = {
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
    "JAX_COMPILATION_CACHE_MAX_SIZE": str(10**9),  # bytes
    "PYTHONWARNINGS": "ignore:Error writing persistent compilation cache",  # for --jobs' workers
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


def mend_cache(warning: str) -> bool:
    """Whether this is JAX's warning of a failed entry. If so, what is truncated is removed.

    JAX never writes over an entry, so one that a full disk cut short would fail for good.
    """
    failure = re.match(CACHE_FAILURE, warning)
    if failure is None:
        return False
    import jax
    from jax._src.compilation_cache import decompress_executable

    for entry in Path(jax.config.jax_compilation_cache_dir).glob(
        f"{glob.escape(failure[1])}-*-cache"
    ):
        try:
            decompress_executable(entry.read_bytes())
        except Exception:  # each of JAX's compressors has its own
            with suppress(OSError):
                entry.unlink()
    return True
