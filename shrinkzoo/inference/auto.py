"""`method="auto"`. docs/choosing.md has the measurements behind each rule."""

from collections.abc import Callable

from shrinkzoo.inference.approx.ep import Ep
from shrinkzoo.inference.approx.ep.verdict import may_separate
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.compatibility import serves
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.gaussian.exact import Exact
from shrinkzoo.inference.mcmc.gibbs import Gibbs
from shrinkzoo.inference.mcmc.gibbs.outer.reduction import needs_outer_step
from shrinkzoo.inference.mcmc.nuts import Nuts
from shrinkzoo.inference.natural import Vadam
from shrinkzoo.inference.tuning.tempering import has_few_labels
from shrinkzoo.models.joint import Target

_PATIENCE = 10  # minutes
_MEMBERS = 5
# With few labels, a longer run prunes weights that would still have helped to predict.
_STEPS = 4000
_STEPS_IN_MINIBATCHES = 6500  # whose noise slows the pruning

type HasRoom = Callable[[Method, Target], bool]


def choose_method(target: Target, has_room: HasRoom) -> tuple[Method, str]:
    """The method, and a notice that says why."""
    method, reason = _choose(target, has_room)
    return method, f"Chose the {method.name} method, as {reason}."


def _choose(target: Target, has_room: HasRoom) -> tuple[Method, str]:
    if has_few_labels(target):
        is_one_batch = Batches.of(target, None).count == 1
        mixture = Vadam(members=_MEMBERS, steps=_STEPS if is_one_batch else _STEPS_IN_MINIBATCHES)
        if has_room(mixture, target):
            return mixture, (
                f"this is a network. With so few labels it is a mixture of {_MEMBERS} members"
            )
    if not target.model.convex:
        return Vadam(), "this is a network"
    if not serves(Nuts(), target):
        return Vadam(), "this posterior is improper, and cannot be sampled"
    if serves(Exact(), target):
        return Exact(), "this posterior has a closed form"
    sampler, reason = _choose_sampler(target)
    minutes = sampler.seconds(target) / 60
    if minutes > _PATIENCE and _is_ep_better(target, sampler) and has_room(Ep(), target):
        return Ep(), (
            f"{sampler.name} would take about {minutes:,.0f} minutes. It is an approximation "
            "that checks itself"
        )
    return sampler, reason


def _is_ep_better(target: Target, sampler: Method) -> bool:
    ep = Ep()
    if not serves(ep, target) or may_separate(target):
        return False
    return ep.seconds(target) < sampler.seconds(target)


def _choose_sampler(target: Target) -> tuple[Method, str]:
    if not serves(Gibbs(), target):
        return Nuts(), "gibbs does not serve this likelihood and prior"
    slow_for = target.likelihood.slow_augmentation(target.rows, needs_outer_step(target))
    if slow_for and Gibbs().runs_in_numba(target):
        slow_for = target.likelihood.slow_augmentation(target.rows, has_free_moves=True)
    if slow_for:
        return Nuts(), f"here it is the faster sampler for {slow_for}"
    return Gibbs(), "it is the faster sampler for this likelihood and size"
