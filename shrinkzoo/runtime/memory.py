"""Refusing work that cannot fit in memory, before any of it is done."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import numpy as np

from shrinkzoo.errors import InputError, TooLargeError

SETTING = "SHRINKZOO_MEMORY_GB"
_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_CELL_BYTES = 40  # for a float, and the copies of it at the peak of making and using a table
TYPED_CELL_BYTES = 24  # likewise, if it need not be parsed
_COLUMN_BYTES = 1000  # for a column's name, and the objects that describe it
_BLOCK_CELLS = 2_000_000
_ALIGNMENT = 64  # bytes


def memory_limit() -> float:
    """In bytes: that of the environment variable, or else of the machine or a cgroup."""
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
    for path in _cgroup_limit_files():
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _cgroup_limit_files() -> Iterator[Path]:
    """Those of this process' cgroup and of each one above it, as any of them can bind."""
    groups: dict[str, str] = {}
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    # Version 2 names no controller, and version 1 has a tree for each.
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        root = _CGROUPS / controller
        parts = PurePosixPath(groups.get(controller, "/")).parts[1:]
        # A container's tree may start below the host's, from which the path is given.
        while parts and not os.path.isdir(root.joinpath(*parts)):  # noqa: PTH112 - never raises
            parts = parts[1:]
        for depth in range(len(parts) + 1):
            yield root.joinpath(*parts[:depth], name)


def blocks(count: int, cells_each: int, most: int = _BLOCK_CELLS) -> Iterator[slice]:
    """Runs of `count` rows or columns, short enough that a copy of one takes little memory."""
    size = max(1, most // max(1, cells_each))
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def aligned_empty(rows: int, columns: int) -> np.ndarray:
    """A matrix of floats that JAX can use on a CPU without a copy."""
    buffer = np.empty(rows * columns + _ALIGNMENT // 8)
    start = -buffer.ctypes.data % _ALIGNMENT // 8
    return buffer[start : start + rows * columns].reshape(rows, columns)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e9:.3g} GB"


def require_memory(needed: float, what: str, remedy: str) -> None:
    limit = memory_limit()
    if needed > limit:
        raise TooLargeError(
            f"{what} would need about {gigabytes(needed)} of memory, but there is "
            f"{gigabytes(limit)}. {remedy} {SETTING} overrides that limit."
        )


def require_room_for_table(
    rows: int, columns: int, what: str = "Its table", besides: float = 0, is_typed: bool = False
) -> None:
    """Refuse a table before it is made. `besides` is in bytes, such as those of its text."""
    require_memory(
        ((TYPED_CELL_BYTES if is_typed else _CELL_BYTES) * int(rows) + _COLUMN_BYTES) * int(columns)
        + besides,
        f"{what}, of {rows:,} rows and {columns:,} columns,",
        "Use fewer rows or columns.",
    )


def require_room_for_draws(draws: int, rows: int) -> None:
    require_memory(
        24 * draws * rows, f"{draws:,} draws of {rows:,} rows", "Ask for fewer at a time."
    )
