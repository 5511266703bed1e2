"""A guide, a loss and an optimizer for a NumPyro model of your own.

Every latent site gets a Gaussian on the real line. Weights from `Prior.sample` under a prior with
closed-form factors get the ARD step instead of factors for their scales. The curvature is g·ε/σ
(thesis Eq. 2.33), from a draw and its mirror image.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.distributions.transforms import IdentityTransform, biject_to
from numpyro.infer import SVI, init_to_uniform
from numpyro.infer.util import log_density
from numpyro.optim import _NumPyroOptim

from shrinkzoo.errors import InputError
from shrinkzoo.inference.engine.weight_factor import standard_noise
from shrinkzoo.inference.natural.guide import Params
from shrinkzoo.inference.natural.loss import carry
from shrinkzoo.inference.natural.optimizer import State, natural_gradient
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
from shrinkzoo.models.priors.base import SCALE_OF, SHRUNK, Factors


def build_svi(method: Member, model: Callable[..., Any]) -> SVI:
    require_defaults(method, "svi", "batch_size")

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
    return SVI(model, guide, optimizer, _Loss(-(-(method.options()["mc_samples"] or 2) // 2)))


class _Sites:
    """A model's latent sites, found by running it once."""

    def __init__(
        self, model: Callable[..., Any], args: Any, kwargs: Any, known: Tree | None = None
    ) -> None:
        self.model = model
        self.args = args
        self.kwargs = kwargs
        started = handlers.substitute(handlers.seed(model, 0), substitute_fn=_first_value)
        with handlers.block():
            trace = handlers.trace(started).get_trace(*args, **kwargs)
        latent = {
            name: site
            for name, site in trace.items()
            if (known is None or {name, site.get("infer", {}).get(SCALE_OF)} & {*known})
            and _is_latent(site, trace)
        }
        self.priors = {
            x: site["infer"][SHRUNK] for x, site in latent.items() if SHRUNK in site["infer"]
        }
        self.scales = {x: site["value"] for x, site in latent.items() if SCALE_OF in site["infer"]}
        self.start = {
            name: biject_to(site["fn"].support).inv(site["value"])
            for name, site in latent.items()
            if name not in self.scales
        }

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
        laws = {x: dist.Normal(loc[x], params["weight_precision"][x] ** -0.5) for x in loc}
        reals = {name: law.sample(numpyro.prng_key()) for name, law in laws.items()}
        key = numpyro.prng_key()
        with handlers.block():
            _, values, stretches = self._run(reals, key)
        for name, value in values.items():
            log_q = laws[name].log_prob(reals[name]).sum() - stretches[name]
            numpyro.sample(name, dist.Delta(value, log_q, jnp.ndim(value)))

    def energy(self, reals: Tree, key: Array) -> Array:
        """The negative log density, less the priors that have factors."""
        density, _, stretches = self._run(reals, key)
        return -density - sum(stretches.values())

    def _run(self, reals: Tree, key: Array) -> tuple[Array, Tree, Tree]:
        """That log density, each site's value, and its log Jacobian.

        A site's support may depend on earlier ones, so it is mapped when the model reaches it.
        """
        values = {}
        stretches = {}

        def value(site: dict[str, Any]) -> Array | None:
            if site["type"] != "sample" or (name := site["name"]) not in reals:
                return self.scales.get(site.get("name"))
            transform = biject_to(site["fn"].support)
            values[name] = transform(reals[name])
            stretches[name] = transform.log_abs_det_jacobian(reals[name], values[name]).sum()
            return values[name]

        fixed = handlers.substitute(handlers.seed(self.model, key), substitute_fn=value)
        rest = handlers.block(fixed, hide=[*self.priors, *self.scales])
        return log_density(rest, self.args, self.kwargs, {})[0], values, stretches


def _first_value(site: dict[str, Any]) -> Array | None:
    """Near zero on the real line; or if the site is unbounded, near its prior's mean."""
    value = init_to_uniform(site, radius=0.2)
    if value is not None and isinstance(_base(biject_to(site["fn"].support)), IdentityTransform):
        with suppress(NotImplementedError):
            return value + jnp.nan_to_num(site["fn"].mean, posinf=0, neginf=0)
    return value


def _base(transform: Any) -> Any:
    return getattr(transform, "base_transform", transform)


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
        sites = _Sites(model, args, kwargs)
        fixed = jax.lax.stop_gradient(params)
        loc = fixed["weight_loc"]
        precision = fixed["weight_precision"]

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
