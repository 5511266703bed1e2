"""Whether a fit has room in memory, and which method would."""

from dataclasses import replace
from itertools import accumulate
from math import prod

import numpy as np

from shrinkzoo.inference import Gibbs, Map, Nuts, Vadam
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.compatibility import serves
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors import Laplace
from shrinkzoo.models.sparse import SparseDesign
from shrinkzoo.runtime.memory import gigabytes, memory_limit, require_memory
from shrinkzoo.runtime.parallel import count_cores

_PROCESS = 0.7e9  # bytes, for the libraries and the compiler
_HELD_COPIES = 2  # of the inputs: the user's, and the encoded ones
_STORED_BYTES = 150  # for a value of a sparse design, with its indices and all its copies
_CHEAPER: dict[str, Method] = {
    "gibbs(chains=2, draws=500)": Gibbs(chains=2, draws=500),
    "nuts(chains=2, draws=500)": Nuts(chains=2, draws=500),
    "vadam": Vadam(),
    "map with the laplace prior": Map(),
}


def peak_memory(method: Method, target: Target) -> float:
    """In bytes. docs/limits.md sets it beside measurements."""
    weights = target.rows.weights
    weighted = int(np.any(weights != 1)) + int(np.any(weights == 0))  # scaled, and blanked
    copies = _HELD_COPIES + max(method.design_copies, 1 + weighted)
    inputs = target.rows.inputs
    held = copies * 8 * prod(inputs.shape)
    if isinstance(inputs, SparseDesign):
        held = _STORED_BYTES * inputs.num_stored + held * (not method.keeps_sparse(target))
    return _PROCESS + held + method.memory(target)


def count_side_by_side(fits: list[tuple[Method, Target]], platform: str) -> int:
    """How many of these fits to run at once: one for each core, as far as the memory allows."""
    if platform != "cpu":
        return 1
    sizes = sorted((peak_memory(*fit) - _PROCESS for fit in fits), reverse=True)
    room = memory_limit() / 2 - _PROCESS  # the rest is for finished fits, and for other programs
    return max(1, sum(total <= room for total in accumulate(sizes[: count_cores()])))


def has_room(method: Method, target: Target) -> bool:
    return peak_memory(method, target) <= memory_limit()


def require_room(method: Method, target: Target) -> None:
    needed = peak_memory(method, target)
    if needed > memory_limit():
        what = f"{method.name} on {len(target.rows):,} rows and {target.num_weights:,} weights"
        require_memory(needed, what, _remedy(target))


def _remedy(target: Target) -> str:
    for name, method in _CHEAPER.items():
        posed = replace(target, prior=Laplace(scale=1)) if isinstance(method, Map) else target
        if not serves(method, posed):
            continue
        needed = peak_memory(method, posed)
        if needed <= memory_limit():
            return f"The method {name} would need {gigabytes(needed)}."
    return "Even the cheapest method, map, needs more. Use fewer rows, predictors or hidden units."
