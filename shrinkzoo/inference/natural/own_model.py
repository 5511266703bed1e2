"""A guide, a loss and an optimizer for a NumPyro model of your own.

Every latent site gets a Gaussian on the real line. Weights from `Prior.sample` under a prior with
closed-form factors get the ARD step instead of factors for their scales. The curvature is g·ε/σ
(thesis Eq. 2.33), from a draw and its mirror image.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer import SVI, init_to_uniform
from numpyro.infer.util import log_density
from numpyro.optim import _NumPyroOptim

from shrinkzoo.errors import InputError
from shrinkzoo.inference.factors import standard_noise
from shrinkzoo.inference.natural.guide import Params
from shrinkzoo.inference.natural.loss import carry
from shrinkzoo.inference.natural.optimizer import State, natural_gradient
from shrinkzoo.inference.natural.standalone import (
    WIDE_PRECISION,
    carried,
    factors_of,
    first_params,
    standalone_settings,
)
from shrinkzoo.models.embedding import SHRUNK
from shrinkzoo.models.priors.base import Factors, Tree

if TYPE_CHECKING:
    from shrinkzoo.inference.natural import Natural


def build_svi(method: "Natural", model: Callable[..., Any]) -> SVI:
    def parts(params: Params) -> _NumPyroOptim:
        return natural_gradient(standalone_settings(method, params["weight_loc"], signed=True))

    def init(params: Params) -> State:
        return parts(params).init_fn(params)

    def update(step: Array, gradients: Params, state: State) -> State:
        return parts(state.params).update_fn(step, gradients, state)

    def guide(*args: Any, **kwargs: Any) -> None:
        # Once fitted, the guide may be called without observations, which then look latent.
        loc = numpyro.param("weight_loc", lambda _: _Sites(model, args, kwargs).start)
        _Sites(model, args, kwargs, loc).declare(loc)

    optimizer = _NumPyroOptim(lambda: (init, update, lambda state: state.params))
    return SVI(model, guide, optimizer, _Loss(-(-(method.mc_samples or 2) // 2)))


class _Sites:
    """A model's latent sites, found by running it once."""

    def __init__(
        self, model: Callable[..., Any], args: Any, kwargs: Any, known: Tree | None = None
    ) -> None:
        self.model, self.args, self.kwargs = model, args, kwargs
        started = handlers.substitute(
            handlers.seed(model, 0), substitute_fn=init_to_uniform(radius=0.2)
        )
        with handlers.block():
            trace = handlers.trace(started).get_trace(*args, **kwargs)
        latent = {
            name: site
            for name, site in trace.items()
            if (known is None or {name, name.rpartition(".")[0]} & {*known})
            and _is_latent(site, trace)
        }
        self.priors = {
            x: site["infer"][SHRUNK] for x, site in latent.items() if SHRUNK in site["infer"]
        }
        self.scales = {
            x: site["value"] for x, site in latent.items() if x.rpartition(".")[0] in self.priors
        }
        free = {name: site for name, site in latent.items() if name not in self.scales}
        self.transforms = {name: biject_to(site["fn"].support) for name, site in free.items()}
        self.start = {name: self.transforms[name].inv(site["value"]) for name, site in free.items()}

    def factors(self, params: Params) -> dict[str, Factors]:
        return {name: factors_of(prior, [name], params) for name, prior in self.priors.items()}

    def declare(self, loc: Tree) -> None:
        precision = {name: 1.0 if name in self.priors else WIDE_PRECISION for name in loc}
        params = {
            name: loc if name == "weight_loc" else numpyro.param(name, start)
            for name, start in first_params(loc, precision).items()
        }
        for name, factors in self.factors(params).items():
            for site, law in factors.sites.items():
                numpyro.sample(site if site in self.scales else f"{name}.{site}", law.to_event())
        for name, transform in self.transforms.items():
            gaussian = dist.Normal(
                params["weight_loc"][name], params["weight_precision"][name] ** -0.5
            )
            numpyro.sample(name, dist.TransformedDistribution(gaussian.to_event(), transform))

    def energy(self, reals: Tree, key: Array) -> Array:
        """The negative log density, less the priors that have factors."""
        values = {name: self.transforms[name](real) for name, real in reals.items()}
        fixed = handlers.substitute(handlers.seed(self.model, key), values | self.scales)
        rest = handlers.block(fixed, hide=[*self.priors, *self.scales])
        return -log_density(rest, self.args, self.kwargs, {})[0] - sum(
            self.transforms[x].log_abs_det_jacobian(reals[x], values[x]).sum() for x in reals
        )


def _is_latent(site: dict[str, Any], trace: dict[str, Any]) -> bool:
    def refuse(what: str) -> InputError:
        return InputError(f"{site['name']!r} is {what}, which these optimizers cannot fit.")

    if site["type"] in ("param", "mutable"):
        raise refuse("a parameter with no prior")
    if site["type"] != "sample" or site["is_observed"]:
        return False
    if site["fn"].support.is_discrete:
        raise refuse("discrete")
    if any(trace[plate.name]["args"][0] != plate.size for plate in site["cond_indep_stack"]):
        raise refuse("latent in a subsampled plate")
    return True


class _Loss:
    """The negative ELBO, up to a constant."""

    can_infer_discrete = False

    def __init__(self, pairs: int) -> None:
        self.pairs = pairs

    def loss(
        self, key: Array, params: Params, model: Any, guide: Any, *args: Any, **kwargs: Any
    ) -> Array:
        sites, fixed = _Sites(model, args, kwargs), jax.lax.stop_gradient(params)
        loc, precision = fixed["weight_loc"], fixed["weight_precision"]

        def at_draw(key: Array, side: Array) -> tuple[Array, Tree, Tree]:
            noise_key, model_key = jax.random.split(key)
            noise = jax.tree.map(lambda x: side * x, standard_noise(noise_key, loc))
            reals = {x: loc[x] + noise[x] * precision[x] ** -0.5 for x in loc}
            value, gradient = jax.value_and_grad(sites.energy)(reals, model_key)
            return value, gradient, {x: gradient[x] * noise[x] * precision[x] ** 0.5 for x in loc}

        mirrored = jax.vmap(jax.vmap(at_draw, (None, 0)), (0, None))
        each = mirrored(jax.random.split(key, self.pairs), jnp.array([1.0, -1.0]))
        value, gradient, curvature = jax.tree.map(lambda x: x.mean((0, 1)), each)
        factors = sites.factors(fixed)
        value += sum(x.penalty for x in factors.values())
        value += sum(jnp.log(x).sum() / 2 for x in precision.values())
        learned = {name: x.precision[name] for name, x in factors.items()}
        return value + carry(params, carried(fixed, gradient, curvature, learned))
