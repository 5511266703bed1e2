"""Deep ensembles (Lakshminarayanan, Pritzel & Blundell 2017)."""

from dataclasses import dataclass

import jax
from jax import Array

from shrinkzoo.errors import whole
from shrinkzoo.inference.approx.variational import NETWORK_DRAWS
from shrinkzoo.inference.base import KEPT_BYTES, Observer, Posterior
from shrinkzoo.inference.deep.trained import Trained
from shrinkzoo.inference.engine.loop import stack_trees
from shrinkzoo.inference.optim.members import MAX_MEMBERS, RandomStart
from shrinkzoo.inference.optim.optimizer import OptimizerInputs, working_memory
from shrinkzoo.models.joint import Target

_CAVEAT = (
    "An ensemble shows only where its members differ, which is not the posterior's spread. Check "
    "its calibration on held-out rows."
)


@dataclass(frozen=True, kw_only=True)
class Ensemble(Trained):
    """A deep ensemble: networks trained in parallel, each from its own random start.

    It predicts by p(y | x) = Σₘ p(y | x, θₘ) / members. A member is trained by `map` if the prior
    has a mode and a fixed scale, and otherwise by `vadam`.

    Args:
        members: how many networks.
        steps: how many to take. The default is 250 epochs, and from 10,000 to 100,000 steps.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: a number, which starts a decaying schedule, or an Optax schedule.
        mc_samples: the Monte Carlo draws in each of vadam's gradients.

    Examples:
        >>> small = {"model": "mlp(hidden=[8])", "prior": "normal(scale=1)"}
        >>> fit = sz.fit(X, y, method=Ensemble(members=3), **small)
        >>> list(fit.uncertainty(X).columns)
        ['aleatoric', 'epistemic']

    References:
        Lakshminarayanan, Pritzel & Blundell (2017), Simple and scalable predictive uncertainty
        estimation using deep ensembles.
    """

    members: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(whole, "members", least=2, most=MAX_MEMBERS)

    def memory(self, target: Target) -> float:
        kept = KEPT_BYTES / 3 * NETWORK_DRAWS * target.num_weights
        return self.members * (working_memory(target, self.batch_size) + kept)

    def prepare(self, target: Target, key: Array) -> tuple[RandomStart, OptimizerInputs]:
        training, inputs = self.learner(target).prepare(target, key)
        return RandomStart(training, training.batches), inputs

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        pilot_key, loop_key, *draw_keys = jax.random.split(key, 2 + self.members)
        learner = self.learner(target)
        member, inputs = self.prepare(target, pilot_key)
        runs, trajectory = member.train(learner, inputs, loop_key, observer.progress, self.members)
        by_member = [
            learner.few_draws(member.training, *run, key)
            for run, key in zip(runs, draw_keys, strict=True)
        ]
        return trajectory.posterior(
            stack_trees(by_member), _CAVEAT, separate=True, has_sds=learner.variational
        )
