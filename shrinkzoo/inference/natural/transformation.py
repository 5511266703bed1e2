"""The family as an Optax transformation, for a training loop of your own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from shrinkzoo.errors import InputError
from shrinkzoo.inference.engine.weight_factor import standard_noise
from shrinkzoo.inference.natural.loss import Estimate
from shrinkzoo.inference.natural.optimizer import natural_gradient
from shrinkzoo.inference.natural.standalone import (
    WIDE_PRECISION,
    Member,
    carried,
    factors_of,
    first_params,
    require_defaults,
    standalone_settings,
)
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.priors.base import Prior, has_factors

type Mask = optax.Params | Callable[[optax.Params], optax.Params] | None


@dataclass(frozen=True)
class Transformation:
    """Optax's `init` and `update`, for the gradient of the mean loss at the weights of `sample`.

    The `optax` of any natural-gradient method makes one.

    Examples:
        >>> import jax, optax
        >>> optimizer = Ivon(steps=1000).optax(num_rows=100, prior="flat")
        >>> params = np.zeros(1)
        >>> state = optimizer.init(params)
        >>> @jax.jit
        ... def step(params, state, key):
        ...     weights = optimizer.sample(key, params, state)
        ...     gradient = weights - 2  # of the loss (weights − 2)² / 2
        ...     updates, state = optimizer.update(gradient, state, params, sample=weights)
        ...     return optax.apply_updates(params, updates), state
        >>> for key in jax.random.split(jax.random.key(0), 1000):
        ...     params, state = step(params, state, key)
        >>> print(f"{params[0]:.0f} ± {optimizer.sds(params, state)[0]:.1f}")
        2 ± 0.1
    """

    method: Member
    prior: Prior
    num_rows: float
    mask: Mask = None

    def __post_init__(self) -> None:
        require_defaults(self.method, "optax", "mc_samples")
        if not (self.prior.flat or has_factors(self.prior) or self._fixed_sd):
            raise InputError(
                "A training loop takes ard, ridge, normal-jeffreys, normal(scale=...) or flat, "
                f"not {self.prior}. Any other prior needs a NumPyro model, and svi()."
            )

    def init(self, params: optax.Params) -> optax.OptState:
        weights = _named(params)
        shrunk = self._shrunk(params)
        first = WIDE_PRECISION if self.prior.flat else (self._fixed_sd or 1.0) ** -2
        precision = {name: first if name in shrunk else WIDE_PRECISION for name in weights}
        return self._optimizer(weights).init(first_params(weights, precision))

    def sds(self, params: optax.Params, state: optax.OptState) -> optax.Params:
        """Of the posterior, whose means are `params`."""
        return _like(params, jax.tree.map(jax.lax.rsqrt, state[1].params["weight_precision"]))

    def sample(self, key: Array, params: optax.Params, state: optax.OptState) -> optax.Params:
        """Weights drawn from the posterior."""
        noise = _like(params, standard_noise(key, _named(params)))
        return jax.tree.map(lambda x, sd, z: x + sd * z, params, self.sds(params, state), noise)

    def update(
        self,
        gradients: optax.Updates,
        state: optax.OptState,
        params: optax.Params,
        *,
        sample: optax.Params | None = None,
        curvature: optax.Params | None = None,
    ) -> tuple[optax.Updates, optax.OptState]:
        """`ivon` needs the `sample`; `vogn` and `von` need the mean loss' diagonal `curvature`."""
        step, inner = state
        weights = _named(params)
        total = optax.tree.scale(self.num_rows, _named(gradients))
        inner = inner._replace(params=inner.params | {"weight_loc": weights})
        if curvature is not None:
            estimate = optax.tree.scale(self.num_rows, _named(curvature))
        elif self.method.estimate is Estimate.SQUARED:
            batch_size = self.method.options()["batch_size"]
            if batch_size is None:
                raise InputError(
                    f"{self.method.name} needs its option batch_size, to read the curvature from "
                    "squared gradients."
                )
            share = min(1.0, batch_size / self.num_rows)
            estimate = {name: share * gradient**2 for name, gradient in total.items()}
        elif self.method.estimate is Estimate.REPARAMETERIZED and sample is not None:
            shifts = optax.tree.sub(_named(sample), weights)
            estimate = {
                x: total[x] * shifts[x] * inner.params["weight_precision"][x] for x in total
            }
        else:
            needed = "sample" if self.method.estimate is Estimate.REPARAMETERIZED else "curvature"
            raise InputError(f"The update of {self.method.name} needs {needed}=.")
        shrunk = self._shrunk(params) if has_factors(self.prior) else []
        precision = factors_of(self.prior, shrunk, inner.params).precision if shrunk else {}
        given = carried(inner.params, total, estimate, precision)
        state = self._optimizer(weights).update(given, (step, inner))
        return _like(params, optax.tree.sub(state[1].params["weight_loc"], weights)), state

    @property
    def _fixed_sd(self) -> float | None:
        sd = self.prior.common_sd()
        return None if callable(sd) else sd

    def _optimizer(self, weights: Tree) -> Any:
        signed = self.method.estimate is Estimate.REPARAMETERIZED
        return natural_gradient(standalone_settings(self.method, weights, signed))

    def _shrunk(self, params: optax.Params) -> list[str]:
        mask = self.mask(params) if callable(self.mask) else self.mask
        try:
            chosen = jax.tree.leaves(jax.tree.broadcast(True if mask is None else mask, params))
        except ValueError as error:
            raise InputError(f"mask must have the structure of the parameters. {error}") from None
        return [name for name, on in zip(_named(params), chosen, strict=True) if on]


def _named(tree: Any) -> Tree:
    return {str(place): jnp.asarray(leaf) for place, leaf in enumerate(jax.tree.leaves(tree))}


def _like(tree: Any, named: Tree) -> Any:
    return jax.tree.unflatten(jax.tree.structure(tree), [named[str(x)] for x in range(len(named))])
