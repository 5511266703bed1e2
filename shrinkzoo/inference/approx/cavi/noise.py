"""The best factor of the noise: q(σ) ∝ p(σ) σ⁻ᴺ exp(−R / 2σ²), with R = E‖y − Xθ‖².

Under a Gamma prior on σ⁻² that is the thesis' Eq. 2.42, and under a half-normal a generalized
inverse Gaussian. Quadrature in log σ serves both.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer.util import log_density

from shrinkzoo.models.joint import Target

_NODES = np.linspace(-4.5, 4.5, 601)  # their sinh is the distance from the mode, in sds
_NEWTON_STEPS = 40


class NoiseFactor(NamedTuple):
    nodes: Array  # log σ
    log_densities: Array  # of log σ there
    masses: Array
    log_total: Array  # the log of the normalizer

    @classmethod
    def of(cls, target: Target, misfit: Array) -> "NoiseFactor":
        total = target.rows.weights.sum()

        def log_joint(real: Array) -> Array:
            prior = log_density(target.likelihood.parameters, (), {}, {"noise": jnp.exp(real)})[0]
            return prior + (1 - total) * real - misfit * jnp.exp(-2 * real) / 2

        derivatives = jax.value_and_grad(jax.grad(log_joint))

        def climb(_: int, real: Array) -> Array:
            slope, bend = derivatives(real)
            return real - jnp.clip(slope / bend, -2, 2)

        mode = jax.lax.fori_loop(0, _NEWTON_STEPS, climb, jnp.log(misfit / total) / 2)
        sd = (-derivatives(mode)[1]) ** -0.5
        nodes = mode + sd * np.sinh(_NODES)
        values = jax.vmap(log_joint)(nodes)
        terms = values + jnp.log(sd * np.cosh(_NODES) * (_NODES[1] - _NODES[0]))
        log_total = jax.nn.logsumexp(terms)
        return cls(nodes, values - log_total, jnp.exp(terms - log_total), log_total)

    @property
    def precision(self) -> Array:
        return self.masses @ jnp.exp(-2 * self.nodes)

    def sample(self, key: Array) -> Array:
        below = jnp.cumsum(self.masses) - self.masses / 2
        return jnp.exp(jnp.interp(jax.random.uniform(key), below, self.nodes))

    def log_prob(self, noise: Array) -> Array:
        return jnp.interp(jnp.log(noise), self.nodes, self.log_densities) - jnp.log(noise)
