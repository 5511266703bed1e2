"""The posterior mode, by Adam with a proximal step that makes an L1 penalty's zeros exact."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from shrinkzoo.errors import InputError
from shrinkzoo.inference.base import Observer, Posterior, Progress
from shrinkzoo.inference.engine.curvature import mean_curvature
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.engine.sites import constrain, scales_at, starting_sites
from shrinkzoo.inference.optim.diagnostics import POINT_CAVEAT
from shrinkzoo.inference.optim.optimizer import Optimizer, OptimizerInputs, working_memory
from shrinkzoo.inference.tuning.validation import MIN_ROWS, can_validate, hold_out
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.models.priors import Flat
from shrinkzoo.models.priors.penalties import Penalty

_SQUARE_DECAY = 0.99
_SITE_UNIT = 0.2  # of the noise's logarithm


@dataclass(frozen=True, kw_only=True)
class Map(Optimizer):
    """The posterior mode: L1 under laplace, L2 under normal, and plain Adam under flat.

    It minimizes −log p(y | θ) − log p(θ | τ), by Adam with a proximal step that gives exact zeros.
    The mode collapses to zero if τ is learned with it, so cross-validation sets a τ left open.

    Args:
        steps: how many to take. The default is 250 epochs, and from 10,000 to 100,000 steps.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: a number, which starts a decaying schedule, or an Optax schedule.
        mc_samples: has no effect.

    Examples:
        >>> fit = sz.fit(X, y, prior="laplace(scale=0.02)", method=Map())
        >>> fit.summary().index[fit.summary()["mean"] == 0].tolist()
        ['site', 'hour']

    References:
        Tibshirani (1996), Regression shrinkage and selection via the lasso.
        Kingma & Ba (2015), Adam: a method for stochastic optimization.
    """

    limits = (
        "laplace needs a scale for each coefficient. It also takes ard with a shape of at least "
        "0.1."
    )

    def default_rate(self, target: Target) -> float:
        return 0.2 if target.model.convex else 0.03

    def validate(self, target: Target) -> None:
        penalty = target.prior.penalty()
        if penalty is None:
            raise InputError(
                f"map cannot serve the prior {target.prior}: a mode needs a known density that is "
                "bounded at zero. Use laplace (L1, per weight), normal, ridge, student-t or flat; "
                "or a method such as vadam."
            )
        if (
            penalty.scale is None
            and target.shrunk_shapes
            and (target.stream or not can_validate(target))
        ):
            raise InputError(
                f"map needs {MIN_ROWS} or more rows in memory to choose the prior's scale. Give "
                "it, as in laplace(scale=1) or normal(scale=1)."
            )

    def memory(self, target: Target) -> float:
        return working_memory(target, self.batch_size)

    def algorithm(self, target: Target, batches: Batches) -> "ProximalAdam":
        return ProximalAdam(self, batches, _penalty(target)._replace(scale=None))

    def prepare(self, target: Target, key: Array) -> tuple["ProximalAdam", OptimizerInputs]:
        algorithm, inputs = super().prepare(target, key)
        # The prior is left to the penalty, so that every τ runs the same compiled code.
        bare = replace(target, prior=Flat())
        return algorithm, inputs._replace(target=bare, scale=_penalty(target).scale or 1.0)

    def run(self, target: Target, key: Array, observer: Observer) -> Posterior:
        pilot_key, loop_key, fold_key = jax.random.split(key, 3)
        algorithm, inputs = self.prepare(target, pilot_key)
        shared = {}
        notices = []
        if _penalty(target).scale is None and target.shrunk_shapes:
            inputs = inputs._replace(scale=self._choose_scale(target, fold_key, observer.progress))
            shared["scale"] = np.array([inputs.scale])
            notices.append(f"Inner validation set the prior's scale to {inputs.scale:.3g}.")
        (state,), trajectory = self.spend(algorithm, inputs, loop_key, observer.progress)
        draw = _finish(algorithm, inputs, state)._replace(shared=shared)
        draws = jax.tree.map(lambda array: np.asarray(array)[None], draw)
        return trajectory.posterior(draws, POINT_CAVEAT, point=True)._replace(
            notices=tuple(notices)
        )

    def rehearse(
        self, target: Target, key: Array, progress: Progress, scale: float | None = None
    ) -> Draw:
        pilot_key, loop_key = jax.random.split(key)
        algorithm, inputs = self.prepare(target, pilot_key)
        inputs = self.shortened(inputs._replace(scale=scale or inputs.scale))
        return _finish(algorithm, inputs, *self.spend(algorithm, inputs, loop_key, progress)[0])

    def few_draws(self, algorithm: Any, inputs: OptimizerInputs, state: Any, key: Array) -> Draw:
        return _finish(algorithm, inputs, state)

    def _choose_scale(self, target: Target, key: Array, progress: Progress) -> float:
        """From the strongest penalty on, until two in a row do worse than the best."""
        scores: list[float] = []
        scales = path_scales(target)
        for scale in scales:
            rehearse = partial(self.rehearse, scale=scale)
            folds = hold_out(rehearse, target, key, f"trying scale {scale:.2g}", progress)
            scores.append(sum(fold.log_density() for fold in folds))
            if len(scores) > 2 and max(scores[-2:]) < max(scores) - 1:
                break
        return scales[int(np.argmax(scores))]


def path_scales(target: Target, per_decade: int = 2) -> list[float]:
    """Values of τ from a penalty that leaves hardly any weight to one that hardly matters."""
    rows = max(float(target.rows.weights.sum()), 1.0)
    unit = 1.0
    if target.model.convex:
        host = jax.device_get(target.rows)
        size = target.likelihood.predictor_size(host.response)
        unit = float(size / np.sqrt(host.inputs.mean_squares(np.ones(len(host))).mean())) or 1.0
    count = 1 + round(per_decade * np.log10(10 * rows))
    return (unit * np.geomspace(1 / rows, 10, count)).tolist()


def _penalty(target: Target) -> Penalty:
    penalty = target.prior.penalty()
    assert penalty is not None
    return penalty


class State(NamedTuple):
    weights: Tree
    sites: Tree  # the likelihood's parameters, on the real line
    adam: optax.ScaleByAdamState
    order: Array
    key: Array


@dataclass(frozen=True)
class ProximalAdam:
    method: Map
    batches: Batches
    penalty: Penalty
    chunk_size: int = 500

    def init(self, key: Array, inputs: OptimizerInputs) -> State:
        values, transforms = starting_sites(inputs.target, inputs.pilot.sites)
        start = inputs.pilot.weights, {name: transforms[name].inv(x) for name, x in values.items()}
        order = self.batches.unshuffled(inputs.target)
        return State(*start, optax.scale_by_adam().init(start), order, key)

    def step(self, state: State, inputs: OptimizerInputs) -> tuple[State, Array]:
        step = state.adam.count
        pilot = inputs.pilot
        key = jax.random.fold_in(state.key, step)
        batch, order = self.batches.take(inputs.target, state.order, step, key)
        batch = inputs.anneal(batch, step)
        differentiate = jax.value_and_grad(partial(self.smooth_loss, batch, inputs.scale), (0, 1))
        loss, gradients = differentiate(state.weights, state.sites)
        tiny = jnp.finfo(loss.dtype).tiny ** 0.3
        scaler = optax.scale_by_adam(b2=_SQUARE_DECAY, eps=tiny)
        (changes, site_changes), adam = scaler.update(gradients, state.adam)
        rate = self.method.schedule(inputs, self.batches)(step)
        units = pilot.sds if batch.model.convex else pilot.first_sds
        weights = {
            name: x - rate * units[name] * changes[name] for name, x in state.weights.items()
        }
        for name in batch.shrunk_shapes if self.penalty.kink else ():
            slope = self.penalty.kink / inputs.scale
            root = jnp.sqrt(adam.nu[0][name] / (1 - _SQUARE_DECAY**adam.count)) + tiny
            threshold = rate * units[name] * slope / root
            weights[name] -= jnp.clip(weights[name], -threshold, threshold)
            loss += slope * jnp.abs(state.weights[name]).sum()
        sites = optax.tree.add_scale(state.sites, -rate * _SITE_UNIT, site_changes)
        return State(weights, sites, adam, order, state.key), loss

    def smooth_loss(self, target: Target, scale: float, weights: Tree, sites: Tree) -> Array:
        """The negative log posterior, but for the kink."""
        scales, log_prior = scales_at(target, constrain(target, sites))
        loss = -target.log_likelihood(target.predictor(weights), scales.parameters)
        for name, law in scales.laws.items():
            if name not in target.shrunk_shapes:
                loss += jnp.sum(law.precision * weights[name] ** 2) / 2
            elif self.penalty.smooth:
                loss += self.penalty.smooth(weights[name] / scale, target.groups[name])
        return loss - sum(log_prior.values())


@partial(jax.jit, static_argnums=0)
def _finish(algorithm: ProximalAdam, inputs: OptimizerInputs, state: State) -> Draw:
    """The estimate, as one draw."""
    target = inputs.target
    weights = dict(state.weights)
    parameters = constrain(target, state.sites)
    if algorithm.penalty.kink and algorithm.batches.count > 1:
        # Minibatches leave a weight flickering near zero, where all rows together would hold it.
        gradient = jax.grad(algorithm.smooth_loss, 2)(target, inputs.scale, weights, state.sites)
        curvature = mean_curvature(target, weights, parameters, jax.random.split(state.key, 8))
        for name in target.shrunk_shapes:
            pull = jnp.abs(curvature[name] * weights[name] - gradient[name])
            noise = jnp.abs(weights[name]) * jnp.sqrt(curvature[name]) < 0.1  # in posterior sds
            weights[name] *= (pull > algorithm.penalty.kink / inputs.scale) | ~noise
    draw = Draw(target.model.assemble(weights, target.layout), {}, {}, parameters)
    return jax.tree.map(lambda array: array[None], draw)
