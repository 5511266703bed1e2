"""How the parts of the sweep are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba

OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Sums may be reordered, so that they are vectorized. Infinities and NaN keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}


def compiled[F: Callable[..., Any]](function: F) -> F:
    """It makes no arrays and counts no references, over which the chains' threads would contend."""
    return cast(F, numba.njit(**OPTIONS, no_cpython_wrapper=True, _nrt=False)(function))
