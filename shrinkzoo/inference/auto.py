"""`method="auto"`. docs/choosing.md has the measurements behind each rule."""

import numpy as np

from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.gaussian.exact import Exact
from shrinkzoo.inference.mcmc.gibbs import Gibbs
from shrinkzoo.inference.mcmc.nuts import Nuts
from shrinkzoo.inference.natural import Vadam
from shrinkzoo.models.joint import Target

_WIDE = 500  # columns
_LARGE_COUNT = 30


def choose_method(target: Target) -> tuple[Method, str]:
    """The method, and a notice that says why."""
    method, reason = _choose(target)
    return method, f"Chose the {method.name} method, as {reason}."


def _choose(target: Target) -> tuple[Method, str]:
    if not target.model.identified:
        return Vadam(), "this is a network"
    if not _serves(Nuts(), target):
        return Vadam(), "this posterior is improper, and cannot be sampled"
    if _serves(Exact(), target):
        return Exact(), "this posterior has a closed form"
    if not _serves(Gibbs(), target):
        return Nuts(), "gibbs does not serve this likelihood and prior"
    kind, columns = target.likelihood.kind, target.layout.num_inputs
    if kind == "labels" and columns < max(_WIDE, len(target.outcome)):
        return Nuts(), "it is the faster ground truth for labels, unless columns are very many"
    if kind == "counts" and np.average(target.outcome, weights=target.row_weights) > _LARGE_COUNT:
        return Nuts(), "it is the faster ground truth for large counts"
    return Gibbs(), "it is the faster ground truth for this likelihood and size"


def _serves(method: Method, target: Target) -> bool:
    try:
        method.validate(target)
    except InputError:
        return False
    return True
