"""The factors of the scales and the noise: in closed form where the prior has one, else fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.special import ndtri

from shrinkzoo.inference.approx.cavi.noise import NoiseFactor
from shrinkzoo.inference.engine.sites import gaussian_scales, scales_at, starting_sites
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Scales, Target
from shrinkzoo.models.priors.base import Factors

_POINTS = 32
_HALVINGS = 40
_NO_GAIN = 1e-10  # nats, below which a step is not worth trying

type Sampler = Callable[[Array], tuple[Scales, Array]]  # with the sites' log p/q


class Statistics(NamedTuple):
    squares: Tree  # E[θ²]
    misfit: Array  # E‖y − Xθ‖², over the noise variance if that is known

    def loss(self, target: Target, scales: Scales) -> Array:
        """−E log p(θ, y | scales), up to a constant."""
        noise = scales.parameters.get("noise", 1.0)
        total = self.misfit / noise**2 / 2 + target.rows.weights.sum() * jnp.log(noise)
        for name, law in scales.laws.items():
            total += 0.0 if law.scale is None else _gaussian_loss(self.squares[name], law.scale)
        return total


class Expected(NamedTuple):
    precision: Tree  # E[1 / (α²τ²)]
    noise: Array  # E[σ⁻²]^−½, or 1 if σ is known


def factors_for(target: Target) -> "ClosedForm | Fitted":
    ones = {name: jnp.ones(shape) for name, shape in target.shrunk_shapes.items()}
    return (
        ClosedForm(target) if ones and target.prior.factors(ones, target.groups) else Fitted(target)
    )


@dataclass
class ClosedForm:
    """The best factors of any shape. They follow from the statistics, which are all it keeps."""

    target: Target

    def shortfall(self, state: Statistics) -> float:
        return 0.0

    def init(self, start: Tree, key: Array) -> Statistics:
        return Statistics(
            {x: jnp.ones(shape) for x, shape in self.target.shapes.items()}, jnp.ones(())
        )

    def improve(self, _: Statistics, statistics: Statistics) -> tuple[Statistics, Expected, Array]:
        factors = self._prior(statistics)
        wide = self.target.wide_scales
        precision = factors.precision | {name: sd**-2 for name, sd in wide.items()}
        precision = {
            x: jnp.broadcast_to(precision[x], shape) for x, shape in self.target.shapes.items()
        }
        loss = factors.penalty + sum(_gaussian_loss(statistics.squares[x], wide[x]) for x in wide)
        noise = self._noise(statistics)
        if noise is None:
            return statistics, Expected(precision, jnp.ones(())), loss + statistics.misfit / 2
        return statistics, Expected(precision, noise.precision**-0.5), loss - noise.log_total

    def sampler(self, statistics: Statistics) -> Sampler:
        noise = self._noise(statistics)
        laws: dict[str, Any] = self._prior(statistics).sites | ({"noise": noise} if noise else {})

        def sample(key: Array) -> tuple[Scales, Array]:
            keys = jax.random.split(key, len(laws))
            values = {name: laws[name].sample(key) for name, key in zip(laws, keys, strict=True)}
            scales, log_prior = scales_at(self.target, values)
            return scales, sum(log_prior[x] - laws[x].log_prob(values[x]).sum() for x in laws)  # type: ignore[return-value]

        return sample

    def _prior(self, statistics: Statistics) -> Factors:
        factors = self.target.prior.factors(
            {x: statistics.squares[x] for x in self.target.shrunk_shapes}, self.target.groups
        )
        assert factors is not None
        return factors

    def _noise(self, statistics: Statistics) -> NoiseFactor | None:
        learned = self.target.likelihood.guess_parameters(statistics.misfit)
        return NoiseFactor.of(self.target, statistics.misfit) if learned else None


@dataclass
class Fitted:
    """A Gaussian for each site on the real line, which needs no more of a prior than its density.

    Expectations are over fixed quantiles, so the bound is a function that a line search can raise.
    """

    target: Target

    def shortfall(self, state: dict[str, Any]) -> float:
        """The gain that the gradient promised, if the last line search found none. Perhaps NaN."""
        return float(state["shortfall"])

    def init(self, start: Tree, key: Array) -> dict[str, Any]:
        values, transforms = starting_sites(self.target, start)
        reals = {name: transforms[name].inv(value) for name, value in values.items()}
        quantiles = ndtri((np.arange(_POINTS) + 0.5) / _POINTS)
        points = {
            name: jax.random.permutation(
                jax.random.fold_in(key, index),
                jnp.broadcast_to(quantiles / quantiles.std(), (*real.shape, _POINTS)),
                axis=-1,
                independent=True,
            )
            for index, (name, real) in enumerate(reals.items())
        }
        log_scale = optax.tree.full_like(reals, -1.0)
        return {"loc": reals, "log_scale": log_scale, "points": points, "shortfall": jnp.zeros(())}

    def improve(self, state: dict[str, Any], statistics: Statistics) -> tuple[Any, Expected, Array]:
        def at(factors: tuple[Tree, Tree], point: Tree) -> tuple[Array, Any]:
            scales, divergence = gaussian_scales(self.target, *factors, point)
            precision = {name: law.precision for name, law in scales.laws.items()}
            noise = scales.parameters.get("noise", jnp.ones(()))
            return divergence + statistics.loss(self.target, scales), (precision, noise**-2)

        def loss(factors: tuple[Tree, Tree]) -> tuple[Array, Any]:
            each = jax.vmap(at, (None, -1), axis_size=_POINTS)(factors, state["points"])
            return jax.tree.map(lambda array: array.mean(0), each)

        old = state["loc"], state["log_scale"]
        before, gradient = jax.value_and_grad(loss, has_aux=True)(old)
        by_loc, by_scale = gradient
        # The natural gradient, which is Newton's step once the factors have the right widths.
        by_loc = jax.tree.map(lambda g, x: g * jnp.exp(2 * x), by_loc, state["log_scale"])
        step = jax.tree.map(lambda x: x.clip(-1, 1), (by_loc, optax.tree.scale(0.5, by_scale)))
        promised = jnp.asarray(optax.tree.vdot(gradient, step), float)

        def halve(search: tuple[Any, ...]) -> tuple[Any, ...]:
            trial = optax.tree.add_scale(old, -(0.5 ** search[0]), step)
            after = loss(trial)
            better = after[0] < before[0]
            return jnp.where(better, _HALVINGS, search[0] + 1), optax.tree.where(
                better, (trial, after), search[1]
            )

        search = jax.lax.while_loop(
            lambda x: (x[0] < _HALVINGS) & (promised / 2.0 ** x[0] > _NO_GAIN),
            halve,
            (jnp.array(0), (old, before)),
        )
        (loc, log_scale), (value, (precision, noise_precision)) = search[1]
        shortfall = jnp.where(value < before[0], 0.0, promised)
        return (
            state | {"loc": loc, "log_scale": log_scale, "shortfall": shortfall},
            Expected(precision, noise_precision**-0.5),
            value,
        )

    def sampler(self, state: dict[str, Tree]) -> Sampler:
        def sample(key: Array) -> tuple[Scales, Array]:
            point = optax.tree.random_like(key, state["loc"])
            scales, divergence = gaussian_scales(
                self.target, state["loc"], state["log_scale"], point
            )
            return scales, sum(jnp.sum(x**2) / 2 for x in point.values()) - divergence

        return sample


def _gaussian_loss(squares: Array, sd: Array) -> Array:
    return jnp.sum(squares / sd**2 / 2 + jnp.broadcast_to(jnp.log(sd), squares.shape))
