"""How the sweep is compiled: once for all shapes, and once for an installation."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Sums may be reordered, so that they are vectorized. Infinities and NaN keep their meaning.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}


def allocating[F: Callable[..., Any]](function: F) -> F:
    """A part of the sweep that makes arrays."""
    return cast(F, numba.njit(**OPTIONS, no_cpython_wrapper=True)(function))


def compiled[F: Callable[..., Any]](function: F) -> F:
    """A part that makes none. It counts no references, over which the chains' threads contend."""
    return cast(F, numba.njit(**OPTIONS, no_cpython_wrapper=True, _nrt=False)(function))
