"""Stochastic variational inference with NumPyro's Gaussian guides, in whitened coordinates."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import optax
from jax import Array
from numpyro import handlers
from numpyro.infer import SVI, Trace_ELBO, autoguide, init_to_value
from numpyro.primitives import Messenger

from shrinkzoo.choices import among
from shrinkzoo.errors import InputError, whole
from shrinkzoo.inference.approx.variational import Approximation, Variational
from shrinkzoo.inference.engine.minibatch import Batches
from shrinkzoo.inference.engine.reparameterization import (
    pilot_for_whitening,
    sample_whitened,
    starting_weights,
)
from shrinkzoo.inference.engine.sites import scales_at, starting_sites
from shrinkzoo.inference.engine.weight_factor import WeightFactor, starting_logit
from shrinkzoo.inference.optim.optimizer import OptimizerInputs
from shrinkzoo.models.joint import Draw, Target, joint
from shrinkzoo.models.weight_law import WeightLaw

GUIDES = {
    "mean-field": autoguide.AutoDiagonalNormal,
    "low-rank": autoguide.AutoLowRankMultivariateNormal,
    "full-rank": autoguide.AutoMultivariateNormal,
}
_MAX_FULL_RANK_WEIGHTS = 1000


@dataclass(frozen=True, kw_only=True)
class Svi(Variational):
    """Stochastic variational inference, by NumPyro's SVI with Adam and a Gaussian guide q.

    It maximizes the ELBO, E log p(y, z) − E log q(z), by reparameterized gradients.

    Args:
        guide: the covariance of q: "mean-field", "low-rank" or "full-rank".
        rank: of a low-rank guide. The default is the square root of its dimension.
        steps: how many to take. By default a linear model runs until it has converged.
        batch_size: the rows in a minibatch. By default small data are one batch.
        learning_rate: a number, which starts a decaying schedule, or an Optax schedule.
        mc_samples: the Monte Carlo draws in each step's gradient.

    Examples:
        >>> fit = sz.fit(X, y, prior="normal(scale=1)", method=Svi(guide="mean-field"))
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        3

    References:
        Kucukelbir et al. (2017), Automatic differentiation variational inference.
    """

    limits = (
        "spike-and-slab needs the mean-field guide, and a full-rank one serves up to 1,000 "
        "coefficients."
    )
    takes_hierarchies = True

    guide: str = "mean-field"
    rank: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(among, "guide", known=tuple(GUIDES))
        self.check(whole, "rank")
        if self.rank and self.guide != "low-rank":
            raise InputError("rank of svi applies only with guide='low-rank'.")

    def default_rate(self, target: Target) -> float:
        return 0.05

    def is_full(self, target: Target) -> bool:
        return self.guide == "full-rank"

    def validate(self, target: Target) -> None:
        super().validate(target)
        if target.point_masses and self.guide != "mean-field":
            raise InputError(
                f"A {self.guide} Gaussian guide cannot hold the point mass of {target.prior.name}. "
                "Use svi with guide='mean-field', vadam or nuts; or a prior such as horseshoe."
            )
        count = target.num_weights
        if self.guide == "full-rank" and count > _MAX_FULL_RANK_WEIGHTS:
            raise InputError(
                f"A full-rank guide serves up to {_MAX_FULL_RANK_WEIGHTS:,} weights, but there are "
                f"{count:,}. Use guide='low-rank', or nuts."
            )

    def approximation(self, inputs: OptimizerInputs, batches: Batches) -> Approximation:
        return _Gaussian(self, inputs, batches)


class _Gaussian(Approximation):
    """An automatic guide over all sites but a point mass's, which get a paired factor."""

    def __init__(self, method: Svi, inputs: OptimizerInputs, batches: Batches) -> None:
        target = inputs.target
        pilot = inputs.pilot
        self.groups = inputs.target.groups
        self.paired = {name: starting_logit(target, name) for name in target.point_masses}
        self.pilot = pilot = (
            pilot if self.paired and target.model.convex else pilot_for_whitening(target, pilot)
        )
        sites = starting_sites(target, pilot.sites)[0]
        start = sites | starting_weights(target, pilot, sites)
        self.auto = None
        self.first_log_scale = 0.0 if target.model.convex else -2.0
        size = sum(value.size for name, value in start.items() if name not in self.paired)
        if size:
            options = {"rank": min(method.rank, size)} if method.rank else {}
            init = init_to_value(values=start)
            self.auto = GUIDES[method.guide](self._relaxed_model, init_loc_fn=init, **options)
        adam = optax.adam(method.schedule(inputs, batches), b2=0.99)
        # Each row of a covariance factor adds up the jitter of all its entries.
        calm = optax.masked(
            optax.scale(min(1.0, 3 / max(size, 1) ** 0.5)),
            lambda params: {name: name.endswith(("tril", "cov_factor")) for name in params},
        )
        guide: Any = self.auto or (lambda target: {})
        loss = _AntitheticELBO(method.num_samples(target, batches))
        self.svi = SVI(self._relaxed_model, guide, optax.chain(adam, calm), loss)

    def model(self, target: Target) -> Draw:
        return joint(target, partial(self._sample_weights, WeightLaw.sample))

    def guide(self, target: Target, params: Any) -> None:
        sites = handlers.substitute(self.auto, params)(target) if self.auto else {}
        for name in self.paired:
            self._factor(name, params).sample(scales_at(target, sites)[0].laws[name], name)

    def _relaxed_model(self, target: Target) -> Draw:
        return joint(target, partial(self._sample_weights, self._sample_relaxed))

    def _sample_weights(self, sample_paired: Any, law: WeightLaw, name: str) -> Array:
        if name in self.paired:
            return sample_paired(law, name)
        return sample_whitened(self.pilot.curvature, law, name)

    def _sample_relaxed(self, law: WeightLaw, name: str) -> Array:
        """Indicators have no gradient, so their factor enters the ELBO through its moments."""
        starts = {
            f"{name}.shift": jnp.zeros(law.shape),
            f"{name}.log_scale": jnp.full(law.shape, self.first_log_scale),
            f"{name}.logit": self.paired[name],
        }
        factor = self._factor(name, {key: numpyro.param(key, x) for key, x in starts.items()})
        numpyro.factor(f"{name}.divergence", -factor.divergence(law))
        side = numpyro.deterministic(f"{name}.side", 1.0)
        key = numpyro.prng_key()
        noise = 0.0 if key is None else jax.random.normal(key, law.shape)
        return factor.mean + side * factor.sd * noise

    def _factor(self, name: str, params: Any) -> WeightFactor:
        length = self.pilot.sds[name]
        loc = self.pilot.weights[name] + length * params[f"{name}.shift"]
        scale = length * jnp.exp(params[f"{name}.log_scale"])
        return WeightFactor(loc, scale, self.groups[name].expand(params[f"{name}.logit"]))


class _Mirror(Messenger):
    """Reflect the Gaussian draws of a guide, or of a relaxed model, about their means."""

    def postprocess_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and message["name"] == "_auto_latent":
            message["value"] = 2 * message["fn"].mean - message["value"]
        elif message["type"] == "deterministic" and message["name"].endswith(".side"):
            message["value"] = -1.0


class _AntitheticELBO(Trace_ELBO):
    """The ELBO at a draw and at its mirror image, which cancels most of the gradient's noise."""

    def loss(self, key: Array, params: Any, model: Any, guide: Any, *args: Any) -> Array:
        plain = super().loss(key, params, model, guide, *args)
        return (plain + super().loss(key, params, _Mirror(model), _Mirror(guide), *args)) / 2
