"""Monte Carlo dropout (Gal & Ghahramani 2016)."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import Array

from shrinkzoo.errors import InputError, positive
from shrinkzoo.inference.approx.variational import count_draws
from shrinkzoo.inference.base import KEPT_BYTES, Observer, Posterior
from shrinkzoo.inference.deep.trained import Trained
from shrinkzoo.inference.optim.optimizer import OptimizerInputs, working_memory
from shrinkzoo.models.changes import Dropout
from shrinkzoo.models.joint import Target

_CAVEAT = (
    "The spread of dropout follows its rate, and does not shrink with more rows as a posterior's "
    "does. Check its calibration on held-out rows."
)


@dataclass(frozen=True, kw_only=True)
class McDropout(Trained):
    """Monte Carlo dropout: hidden units are dropped at random, in training and in prediction.

    A unit's output is multiplied by b/(1 − rate), where b ~ Bernoulli(1 − rate).

    Args:
        rate: the probability of dropping a unit.
        steps: how many to take. The default is 250 epochs, and from 10,000 to 100,000 steps.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: a number, which starts a decaying schedule, or an Optax schedule.
        mc_samples: the Monte Carlo draws in each of vadam's gradients, if the prior has no mode.

    Examples:
        >>> small = {"model": "mlp(hidden=[8])", "prior": "normal(scale=1)"}
        >>> fit = sz.fit(X, y, method=McDropout(rate=0.05), **small)
        >>> list(fit.uncertainty(X).columns)
        ['aleatoric', 'epistemic']

    References:
        Gal & Ghahramani (2016), Dropout as a Bayesian approximation.
    """

    name = "mc-dropout"
    rate: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(positive, "rate", below=1)

    def validate(self, target: Target) -> None:
        super().validate(target)
        if not target.model.layers:
            raise InputError("mc-dropout cannot see a Flax module's units. Use ensemble or sgld.")

    def memory(self, target: Target) -> float:
        kept = KEPT_BYTES / 3 * count_draws(target) * target.num_weights
        return working_memory(target, self.batch_size) + kept

    def prepare(self, target: Target, key: Array) -> tuple[Any, OptimizerInputs]:
        dropout = Dropout(self.rate, dict.fromkeys(_readers(target), key))
        return self.learner(target).prepare(replace(target, change=dropout), key)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        pilot_key, loop_key, draw_key, *mask_keys = jax.random.split(key, 3 + len(_readers(target)))
        learner = self.learner(target)
        training, inputs = self.prepare(target, pilot_key)
        (state,), trajectory = learner.spend(training, inputs, loop_key, observer.progress)
        mean = learner.mean_draw(training, inputs, state, draw_key)
        shape = (1, count_draws(target))
        draws = jax.tree.map(lambda x: np.broadcast_to(x, (*shape, *x.shape)).copy(), mean)
        for name, key in zip(_readers(target), mask_keys, strict=True):
            units = (*shape, len(mean.weights[name]), 1)
            kept = np.asarray(jax.random.bernoulli(key, 1 - self.rate, units))
            draws.weights[name] *= kept / (1 - self.rate)
        return trajectory.posterior(draws, _CAVEAT, has_sds=False)


def _readers(target: Target) -> list[str]:
    """The weight arrays that read hidden units."""
    return [layer.weight for layer in target.model.layers[1:]]
