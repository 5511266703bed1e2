"""The horseshoe posteriors as people write them by hand, non-centred, for NumPyro and for PyMC.

X and a real y are standardized, and the priors are those that shrinkzoo resolves. Labels get the
regularized horseshoe. Each sampler runs until `seconds` have passed, compiling included.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS

CHAINS = 2


class Chains(NamedTuple):
    weights: np.ndarray  # (chain, draw, column), after warm-up
    divergences: int
    seconds: float


def _odds(X: np.ndarray) -> float:
    return 5 / (X.shape[1] - 5) / np.sqrt(len(X))


def horseshoe(X: Any, y: Any, labelled: bool, group: np.ndarray | None) -> Any:
    """With an intercept for each `group`, their sd is reported after the coefficients."""
    noise = 2.0 if labelled else numpyro.sample("noise", dist.HalfNormal(1.0))
    scale = numpyro.sample("scale", dist.HalfCauchy(1.0)) * noise * _odds(X)
    with numpyro.plate("column", X.shape[1]):
        sd = scale * numpyro.sample("local", dist.HalfCauchy(1.0))
        standard = numpyro.sample("standard", dist.Normal())
    if labelled:
        sd /= jnp.sqrt(1 + sd**2 / (4 * numpyro.sample("slab", dist.InverseGamma(2.0, 2.0))))
    weight = standard * sd
    predictor = X @ weight + numpyro.sample("intercept", dist.Normal(0.0, 10.0))
    if group is not None:
        group_sd = numpyro.sample("sd", dist.FoldedDistribution(dist.StudentT(3.0)))
        effects = numpyro.sample("effects", dist.Normal().expand([group.max() + 1]))
        predictor += group_sd * effects[group]
        weight = jnp.append(weight, group_sd)
    numpyro.deterministic("weight", weight)
    law = dist.Bernoulli(logits=predictor) if labelled else dist.Normal(predictor, noise)
    numpyro.sample("y", law, obs=y)


def with_numpyro(
    X: Any,
    y: Any,
    labelled: bool,
    accept: float,
    warmup: int,
    seconds: float,
    group: np.ndarray | None = None,
) -> Chains:
    numpyro.enable_x64()
    started, arguments = time.perf_counter(), (jnp.asarray(X), jnp.asarray(y), labelled, group)
    kernel = NUTS(horseshoe, target_accept_prob=accept)
    keys = jax.random.split(jax.random.key(0), CHAINS)
    states = [kernel.init(key, warmup, model_args=arguments) for key in keys]
    constrain = kernel.postprocess_fn(arguments, {})

    @jax.jit
    def step(state: Any) -> tuple[Any, Any]:
        state = kernel.sample(state, arguments, {})
        return state, (constrain(state.z)["weight"], state.diverging)

    compiled = step.lower(states[0]).compile()

    def chain(state: Any) -> list[Any]:
        draws = []
        while time.perf_counter() - started < seconds:
            state, draw = compiled(state)
            draws.append(jax.device_get(draw))
        return draws[warmup:]

    with ThreadPoolExecutor(CHAINS) as pool:
        chains = list(pool.map(chain, states))
    count, taken = min(map(len, chains)), time.perf_counter() - started
    weights = np.array([[weight for weight, _ in draws[:count]] for draws in chains])
    return Chains(weights, sum(x for draws in chains for _, x in draws[:count]), taken)


def with_nutpie(
    X: Any, y: Any, labelled: bool, accept: float, warmup: int, seconds: float
) -> Chains:
    import nutpie
    import pymc as pm

    started = time.perf_counter()
    with pm.Model() as model:
        noise = 2.0 if labelled else pm.HalfNormal("noise", 1.0)
        sd = (
            pm.HalfCauchy("scale", 1.0)
            * noise
            * _odds(X)
            * pm.HalfCauchy("local", 1.0, shape=X.shape[1])
        )
        if labelled:
            sd /= pm.math.sqrt(1 + sd**2 / (4 * pm.InverseGamma("slab", 2.0, 2.0)))
        weight = pm.Deterministic("weight", pm.Normal("standard", shape=X.shape[1]) * sd)
        predictor = pm.math.dot(X, weight) + pm.Normal("intercept", 0.0, 10.0)
        if labelled:
            pm.Bernoulli("y", logit_p=predictor, observed=y)
        else:
            pm.Normal("y", predictor, noise, observed=y)
    compiled = nutpie.compile_pymc_model(model, var_names=["weight"])
    options = {"tune": warmup, "chains": CHAINS, "target_accept": accept, "seed": 0}
    running = nutpie.sample(compiled, draws=50_000, progress_bar=False, blocking=False, **options)
    time.sleep(max(0.0, seconds - (time.perf_counter() - started)))
    taken, trace = time.perf_counter() - started, running.abort()
    weights = trace.posterior["weight"].dropna("draw").to_numpy()
    return Chains(weights, int(trace.sample_stats["diverging"][:, : weights.shape[1]].sum()), taken)


PEERS: dict[str, Callable[..., Chains]] = {"NumPyro": with_numpyro, "nutpie": with_nutpie}
