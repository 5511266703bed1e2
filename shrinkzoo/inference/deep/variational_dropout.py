"""Sparse variational dropout (Molchanov, Ashukha & Vetrov 2017).

Multiplying a weight μ by Gaussian noise of variance σ²/μ² is the mean-field posterior N(μ, σ²).
Under the log-uniform prior its divergence depends on that dropout variance alone, and falls as it
grows, which prunes the weight.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import optax
from jax import Array
from numpyro import handlers
from numpyro.infer import SVI

from shrinkzoo.errors import InputError
from shrinkzoo.inference.approx.variational import Approximation, Variational
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.engine.sites import gaussian_scales, starting_sites
from shrinkzoo.inference.engine.weight_factor import WeightFactor, standard_noise
from shrinkzoo.inference.natural import Vadam
from shrinkzoo.inference.optim.optimizer import OptimizerInputs
from shrinkzoo.models.joint import Draw, Target, joint
from shrinkzoo.models.priors import Flat, NormalJeffreys
from shrinkzoo.models.weight_law import WeightLaw


@dataclass(frozen=True, kw_only=True)
class VariationalDropout(Variational):
    """Gaussian dropout with a learned rate for each weight, under the normal-jeffreys prior.

    θ = μ(1 + √a·ε) for a standard normal ε. The KL divergence from the prior falls as the dropout
    variance a grows, which prunes the weight.

    Args:
        steps: how many to take. By default a linear model runs until it has converged.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: a number, which starts a decaying schedule, or an Optax schedule.
        mc_samples: the Monte Carlo draws in each step's gradient.

    Examples:
        >>> fit = sz.fit(X, y, method=VariationalDropout())
        >>> fit.prior
        "normal-jeffreys(per='weight')"

    References:
        Molchanov, Ashukha & Vetrov (2017), Variational dropout sparsifies deep neural networks.
    """

    name = "variational-dropout"
    own_prior = NormalJeffreys.name

    def default_rate(self, target: Target) -> float:
        return 0.05 if target.model.convex else 0.03

    def validate(self, target: Target) -> None:
        if target.prior != NormalJeffreys():
            raise InputError(
                f"variational-dropout is defined by the prior normal-jeffreys with a scale per "
                f"weight, not {target.prior}. Leave the prior out, or use vadam."
            )

    def under_gaussian_prior(self) -> Method:
        return Vadam()

    def approximation(self, inputs: OptimizerInputs, batches: Batches) -> Approximation:
        return _Noisy(self, inputs, batches)


class _Noisy(Approximation):
    """The prior's scales are integrated out, so the weights' sites are those of a flat prior."""

    def __init__(
        self, method: VariationalDropout, inputs: OptimizerInputs, batches: Batches
    ) -> None:
        self.pilot = inputs.pilot
        self.samples = method.num_samples(inputs.target, batches)
        self.units = self.pilot.sds if inputs.target.model.convex else self.pilot.first_sds
        adam = optax.adam(method.schedule(inputs, batches), b2=0.99)
        self.svi = SVI(self.model, self._declare, adam, self)

    def model(self, target: Target) -> Draw:
        def sample_weights(law: WeightLaw, name: str) -> Array:
            weights = law.sample(name)
            if name in target.shrunk_shapes:
                numpyro.factor(f"{name}.prior", -jnp.log(jnp.abs(weights)).sum())
            return weights

        return joint(_flat(target), sample_weights)

    def guide(self, target: Target, params: Any) -> None:
        handlers.substitute(self._declare, params)(target)

    def loss(self, key: Array, params: Any, model: Any, guide: Any, target: Target) -> Array:
        """The negative ELBO, as `SVI` asks for it. Draws come in mirrored pairs if several."""
        factors = self._factors(params)
        keys = jax.random.split(key, -(-self.samples // 2))

        def at_draw(key: Array, side: Array) -> Array:
            noise = standard_noise(key, params["shift"] | params["site_loc"])
            point = {name: side * x for name, x in noise.items()}
            sites = params["site_loc"], params["site_log_scale"], point
            scales, value = gaussian_scales(_flat(target), *sites)
            for name in factors.keys() - target.shrunk_shapes:
                value += factors[name].divergence(scales.laws[name])
            weights = {name: q.loc + q.scale * point[name] for name, q in factors.items()}
            return value - target.log_likelihood(target.predictor(weights), scales.parameters)

        pairs, mirrored = jnp.divmod(jnp.arange(self.samples), 2)
        return jax.vmap(at_draw)(keys[pairs], 1.0 - 2 * mirrored).mean() + sum(
            NormalJeffreys().divergence(factors[name].loc, factors[name].scale).sum()
            for name in target.shrunk_shapes
        )

    def _factors(self, params: Any) -> dict[str, WeightFactor]:
        return {
            name: WeightFactor(
                start + self.units[name] * params["shift"][name],
                self.pilot.sds[name] * jnp.exp(params["log_scale"][name]),
            )
            for name, start in self.pilot.weights.items()
        }

    def _declare(self, target: Target) -> None:
        values, transforms = starting_sites(_flat(target), self.pilot.sites)
        reals = {name: transforms[name].inv(value) for name, value in values.items()}
        starts = {
            "shift": optax.tree.zeros_like(self.pilot.weights),
            "log_scale": optax.tree.zeros_like(self.pilot.weights),
            "site_loc": reals,
            "site_log_scale": optax.tree.full_like(reals, -2.0),
        }
        params = {name: numpyro.param(name, start) for name, start in starts.items()}
        for name, loc in params["site_loc"].items():
            gaussian = dist.Normal(loc, jnp.exp(params["site_log_scale"][name]))
            numpyro.sample(name, dist.TransformedDistribution(gaussian, transforms[name]))
        for name, factor in self._factors(params).items():
            numpyro.sample(name, dist.Normal(factor.loc, factor.scale))


def _flat(target: Target) -> Target:
    return replace(target, prior=Flat())
