"""`method="auto"`. docs/choosing.md has the measurements behind each rule."""

from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.exact import Exact
from shrinkzoo.inference.gibbs import Gibbs
from shrinkzoo.inference.natural import Vadam
from shrinkzoo.inference.nuts import Nuts
from shrinkzoo.models.joint import Target


def choose_method(target: Target) -> tuple[Method, str]:
    """The method, and a notice that says why."""
    method, reason = _choose(target)
    return method, f"Chose the {method.name} method, as {reason}."


def _choose(target: Target) -> tuple[Method, str]:
    if not target.model.identified:
        return Vadam(), "this is a network"
    if _serves(Exact(), target):
        return Exact(), "this posterior has a closed form"
    if not _serves(Gibbs(), target):
        return Nuts(), "gibbs does not serve this likelihood and prior"
    return Gibbs(), "it is the faster ground truth for this likelihood, prior and size"


def _serves(method: Method, target: Target) -> bool:
    try:
        method.validate(target)
    except InputError:
        return False
    return True
