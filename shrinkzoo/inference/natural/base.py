"""What the natural-gradient methods share: their settings, guide and loss."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from numpyro import handlers
from numpyro.infer import SVI
from numpyro.infer.svi import SVIState

from shrinkzoo.errors import InputError, positive, whole
from shrinkzoo.inference.approx.variational import Approximation, Variational
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.engine.replicas import in_any_replica
from shrinkzoo.inference.natural.guide import guide, weight_factors
from shrinkzoo.inference.natural.loss import Estimate, GradientOnly, NaturalLoss
from shrinkzoo.inference.natural.optimizer import Settings, natural_gradient
from shrinkzoo.inference.natural.own_model import build_svi
from shrinkzoo.inference.natural.transformation import Mask, Transformation
from shrinkzoo.inference.optim.members import MAX_MEMBERS
from shrinkzoo.inference.optim.optimizer import OptimizerInputs
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Draw, Target, joint
from shrinkzoo.models.priors import PRIORS, Prior

_EVERY = 4  # steps of a network between updates of all but the means


@dataclass(frozen=True, kw_only=True)
class Natural(Variational):
    estimate: ClassVar[Estimate]
    momentum: ClassVar[float] = 0.9
    root: ClassVar[bool] = False
    takes_hierarchies = True
    members: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(whole, "members", most=MAX_MEMBERS)

    @property
    def num_members(self) -> int:
        return self.members or 1

    def validate(self, target: Target) -> None:
        super().validate(target)
        if self.num_members > 1 and target.model.convex:
            raise InputError(
                f"members={self.members} is for networks, whose runs end in different modes. For "
                "a linear model leave it out, or use a sampler such as gibbs."
            )

    def default_rate(self, target: Target) -> float:
        if target.model.convex:
            return 0.2
        # Longer steps prune faster. That costs accuracy with classes, and not otherwise.
        return 0.1 if not self.root else 0.05 if target.likelihood.separable else 0.08

    def svi(self, model: Callable[..., Any]) -> SVI:
        """NumPyro's `SVI` for a model of your own, with a mean-field guide. Run it for `steps`.

        Args:
            model: a NumPyro model whose latent sites are continuous.

        Examples:
            >>> import jax, numpyro
            >>> def model(values):
            ...     mean = ARD().sample("mean", 1)
            ...     numpyro.sample("values", numpyro.distributions.Normal(mean), obs=values)
            >>> svi = Vadam(steps=1000).svi(model)
            >>> run = svi.run(jax.random.key(0), 1000, np.full(100, 2.0), progress_bar=False)
            >>> bool(run.losses[-1] < run.losses[0])
            True
        """
        return build_svi(self, model)

    def optax(
        self, num_rows: float, prior: str | Prior = "ard", mask: Mask = None
    ) -> Transformation:
        """This optimizer for a training loop of your own, on the mean loss.

        Args:
            num_rows: the size of the training data.
            prior: "ard", "ridge", "normal-jeffreys", "normal(scale=...)" or "flat".
            mask: which arrays the prior covers; by default all. As in Optax, it is a pytree of
                Booleans, a prefix of one, or a function that gives one.

        Examples:
            >>> optimizer = Vadam(batch_size=50).optax(num_rows=1000, mask={"w": True, "b": False})
            >>> params = {"w": np.zeros(3), "b": np.zeros(())}
            >>> optimizer.sds(params, optimizer.init(params))["w"].shape
            (3,)
        """
        return Transformation(self, PRIORS.resolve(prior), positive("num_rows", num_rows), mask)

    def moments(self, params: Any) -> tuple[Tree, Tree] | None:
        sds = {name: q.scale for name, q in weight_factors(params).items()}
        return None if params["logit"] else (params["weight_loc"], sds)

    def settings(self, inputs: OptimizerInputs, batches: Batches) -> Settings:
        rates = self.schedule(inputs, batches), self.decay(0.05, inputs, batches)
        if inputs.target.model.convex:
            first = inputs.first_window
            return Settings(
                *rates, self.momentum, self.root, inputs.pilot.sds, first // 10, first // 4
            )
        every = 1 if self.is_full(inputs.target) else _EVERY
        return Settings(
            *rates,
            self.momentum,
            self.root,
            inputs.pilot.first_sds,
            hold_until=inputs.budget // 5,
            refine_from=inputs.budget // 16,
            growth=1.0,
            every=every,
            first_rate=0.01 * every,
            # A few rows can hold most of the curvature, so its average must span them all.
            curvature_rate=min(0.005 * every, 1 / batches.count),
            # With few rows, quick pruning settles on whichever weights fitted first.
            prior_rate=every * jnp.minimum(inputs.haste * max(0.001, batches.num_rows / 5e4), 0.05),
        )

    def loss(self, target: Target, batches: Batches) -> NaturalLoss:
        return NaturalLoss(self.estimate, 1 / batches.per_epoch, self.num_samples(target, batches))

    def approximation(self, inputs: OptimizerInputs, batches: Batches) -> Approximation:
        settings = self.settings(inputs, batches)
        family = partial(guide, inputs.pilot, self.is_full(inputs.target))
        svi = SVI(joint, family, natural_gradient(settings), self.loss(inputs.target, batches))
        return _Gaussian(svi, settings)


@dataclass
class _Gaussian(Approximation):
    svi: SVI
    settings: Settings

    def update(self, state: SVIState, batch: Target, last_loss: Array) -> tuple[SVIState, Array]:
        if self.settings.every == 1:
            return self.svi.update(state, batch)
        brief = copy(self.svi)
        brief.optim = natural_gradient(self.settings, means_only=True)
        brief.loss = GradientOnly()
        return jax.lax.cond(
            in_any_replica(state.optim_state[0] % self.settings.every == 0),
            lambda: self.svi.update(state, batch),
            lambda: (brief.update(state, batch)[0], last_loss),
        )

    def model(self, target: Target) -> Draw:
        return joint(target)

    def guide(self, target: Target, params: Any) -> None:
        handlers.substitute(self.svi.guide, params)(target)
