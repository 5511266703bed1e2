"""Refusing work that cannot fit in memory, before any of it is done."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from shrinkzoo.errors import InputError

SETTING = "SHRINKZOO_MEMORY_GB"
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """In bytes: that of the environment variable, or else of the machine or its container."""
    text = os.environ.get(SETTING)
    if not text:
        return _installed()
    with suppress(ValueError):
        gigabytes = float(text)
        if gigabytes > 0:
            return gigabytes * 1e9
    raise InputError(f"{SETTING} must be a positive number, but is {text!r}.")


@cache
def _installed() -> float:
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):  # Windows cannot say
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e9:.3g} GB"


def require_memory(needed: float, what: str, remedy: str) -> None:
    limit = memory_limit()
    if needed > limit:
        raise InputError(
            f"{what} would need about {gigabytes(needed)} of memory, but there is "
            f"{gigabytes(limit)}. {remedy} {SETTING} overrides that limit."
        )


def require_room_for_draws(draws: int, rows: int) -> None:
    require_memory(
        24 * draws * rows, f"{draws:,} draws of {rows:,} rows", "Ask for fewer at a time."
    )
