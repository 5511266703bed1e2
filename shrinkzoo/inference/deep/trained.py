"""What the methods share that get their spread from ordinary training."""

from dataclasses import dataclass, fields

from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Rehearsal
from shrinkzoo.inference.natural import Vadam
from shrinkzoo.inference.optim.map import Map
from shrinkzoo.inference.optim.optimizer import Optimizer, Stepped
from shrinkzoo.models.joint import Target


@dataclass(frozen=True, kw_only=True)
class Trained(Stepped):
    def learner(self, target: Target) -> Optimizer:
        """`map` where the prior has a mode. Elsewhere `vadam`, which learns its scales too."""
        penalty = target.prior.penalty()
        options = {field.name: getattr(self, field.name) for field in fields(Stepped)}
        return (Map if penalty and penalty.scale else Vadam)(**options)

    def rehearsal(self, target: Target) -> Rehearsal | None:
        return self.learner(target).rehearsal(target)

    def validate(self, target: Target) -> None:
        if target.model.convex:
            raise InputError(
                f"{self.name} takes its spread from hidden units, which a linear model lacks. "
                "Use model='mlp', or a method such as gibbs, nuts or sgld."
            )
        self.learner(target).validate(target)
