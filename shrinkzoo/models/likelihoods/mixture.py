"""The posterior predictive distribution of some rows: a mixture with a component for each draw."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.models.likelihoods.law import Law
from shrinkzoo.models.rows import Response

_CDF_DRAWS = 500  # distribution functions are slow

type Cdf = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of values, for the rows at positions


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mixture:
    """Results lead with the axis of rows."""

    law: Law
    predictor: Any  # (draws, rows, outputs)
    parameters: dict[str, Any]  # (draws,)
    response: Response = field(default_factory=dict)

    @property
    def by_draw(self) -> dict[str, Any]:
        """The parameters, shaped to broadcast against (draws, rows). So are any known columns."""
        known = {name: values[None] for name, values in self._known.items()}
        return {name: draws[:, None] for name, draws in self.parameters.items()} | known

    def thinned(self, most: int) -> "Mixture":
        kept = np.linspace(0, len(self.predictor) - 1, min(most, len(self.predictor))).astype(int)
        return self.take(kept)

    def take(self, kept: Any) -> "Mixture":
        """Some of its draws."""
        parameters = {name: draws[kept] for name, draws in self.parameters.items()}
        return replace(self, predictor=self.predictor[kept], parameters=parameters)

    @jax.jit
    def means(self) -> Array:
        """Each draw's expectation, as (rows, draws, classes or 1)."""
        return self.law.expectation(self.predictor, self.by_draw).swapaxes(0, 1)

    @jax.jit
    def mean(self) -> Array:
        """The mean of y, or the probability of each class."""
        return _over_draws(self.law.expectation(self.predictor, self.by_draw))

    @jax.jit
    def variances(self) -> Array:
        """The aleatoric and the epistemic part of the variance of y."""
        aleatoric = _over_draws(self.law.distribution(self.predictor, self.by_draw).variance)
        means = self.law.expectation(self.predictor, self.by_draw)[..., 0]
        epistemic = _over_draws((means - _over_draws(means)[None]) ** 2)
        return jnp.stack([aleatoric, epistemic], axis=1)

    @jax.jit
    def curvature(self) -> Array:
        by_draw = jax.vmap(self.law.information, (0, 0, None))
        return by_draw(self.predictor, self.parameters, self.response).mean(0)

    @jax.jit
    def log_likelihood(self) -> Array:
        """Of the response, as (rows, draws)."""
        return self.law.log_prob(self.predictor, self.by_draw, self._response_by_draw).T

    @jax.jit
    def derivatives(self) -> tuple[Array, Array, Array]:
        """`log_likelihood`; and its score and information, as (rows, draws, outputs)."""

        def log_prob(predictor: Array) -> Array:
            return self.law.log_prob(predictor, self.by_draw, self._response_by_draw)

        values, pull_back = jax.vjp(log_prob, self.predictor)
        (scores,) = pull_back(jnp.ones_like(values))
        by_draw = jax.vmap(self.law.information, (0, 0, None))
        information = by_draw(self.predictor, self.parameters, self.response)
        return values.T, scores.swapaxes(0, 1), information.swapaxes(0, 1)

    @jax.jit
    def log_density(self) -> Array:
        by_draw = self.law.log_prob(self.predictor, self.by_draw, self._response_by_draw)
        return jax.nn.logsumexp(by_draw, axis=0) - jnp.log(len(by_draw))

    @jax.jit
    def simulate(self, key: Array) -> Array:
        """A new y from each draw, as (rows, draws)."""
        return self.law.simulate(key, self.predictor, self.by_draw, self._response_by_draw)["y"].T

    def cdf(self) -> Cdf:
        few = jax.device_get(self).thinned(_CDF_DRAWS)

        def cdf(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
            known = {name: values[None, rows] for name, values in few._known.items()}
            return few.law.cdf(y, few.predictor[:, rows], few.by_draw | known).mean(0)

        return cdf

    @property
    def _known(self) -> Response:
        return {x: self.response[x] for x in self.law.known_columns if x in self.response}

    @property
    def _response_by_draw(self) -> Response:
        return {name: values[None] for name, values in self.response.items()}


def _over_draws(values: Array) -> Array:
    """The mean over the first axis. On a CPU, XLA runs a product four times as fast as a sum."""
    return jnp.tensordot(jnp.ones(len(values), values.dtype), values, axes=1) / len(values)
