"""The scale-free limit of ARD."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy.special import gammaln

from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.groups import Groups
from shrinkzoo.models.priors.ard import local_factors
from shrinkzoo.models.priors.base import Factors, LocalPrior, Shared


class _LogUniform(dist.Distribution):
    support = dist.constraints.positive

    def log_prob(self, value: Array) -> Array:
        return -jnp.log(value)


@dataclass(frozen=True, kw_only=True)
class NormalJeffreys(LocalPrior):
    """p(α) ∝ 1/α, so that p(θ) ∝ 1/|θ|. Its posterior is improper: variational methods only.

    Args:
        per: "weight" gives each coefficient its own α. Under "unit", all that leave one predictor
            or hidden unit share it.

    Examples:
        >>> fit = sz.fit(X, y, prior=NormalJeffreys(), method="cavi")
        >>> fit.diagnostics.trusted
        False

    References:
        Figueiredo (2003), Adaptive sparseness for supervised learning.
    """

    name = "normal-jeffreys"
    proper = False

    def local_scale(self, shared: Shared) -> Array:
        return numpyro.sample("precision", _LogUniform()) ** -0.5

    def factors(self, second_moments: Tree, groups: Mapping[str, Groups]) -> Factors:
        return local_factors(_update, self.per, second_moments, groups)

    def divergence(self, loc: Array, scale: Array) -> Array:
        """KL(N(loc, scale²) ‖ p(θ)) up to a constant, by Eq. 14 of Molchanov et al. (2017)."""
        signal = (loc / scale) ** 2 + 1e-8
        bend = 0.63576 * jax.nn.sigmoid(1.48695 * jnp.log(signal) - 1.87320)
        return bend + jnp.log1p(signal) / 2


def _update(count: Any, squares: Array) -> tuple[dist.Gamma, Array]:
    shape = count / 2
    rate = squares / 2
    return dist.Gamma(shape, rate), jnp.sum(shape * jnp.log(rate) - gammaln(shape))
