"""Real-valued y: the prior on its noise, and the Gaussian."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike
from scipy import special

from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.likelihoods.base import Augmented, Likelihood, Observed
from shrinkzoo.models.priors.base import SdLaw, Tree, gamma_precision


def _shape_and_rate(name: str, value: object) -> tuple[float, float]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise InputError(f"{name} must be a pair (shape, rate), but is {value!r}.")
    return positive(name, value[0]), positive(name, value[1])


@dataclass(frozen=True, kw_only=True)
class NoiseLikelihood(Likelihood):
    """σ is `noise`, or σ ~ HalfNormal(`noise_scale`), or σ⁻² ~ Gamma(*`precision_prior`).

    All three are in the units of y.
    """

    kind = "numbers"
    noise: float | None = None
    noise_scale: float | None = None
    precision_prior: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        self.check(positive, "noise", "noise_scale")
        self.check(_shape_and_rate, "precision_prior")
        if len(self._given) > 1:
            raise InputError(f"{self.name} takes one of noise, noise_scale and precision_prior.")

    @property
    def _given(self) -> dict[str, Any]:
        names = ("noise", "noise_scale", "precision_prior")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def resolve(self, size: float) -> Self:
        if self.noise is None and size == 0:
            raise InputError(
                "y is constant, so its noise cannot be learned. Check the target, or give the "
                f"noise as in likelihood='{self.name}(noise=1)'."
            )
        return self if self._given else replace(self, noise_scale=size)

    def rescaled(self, scale: float) -> Self:
        if self.precision_prior is not None:
            shape, rate = self.precision_prior
            return replace(self, precision_prior=(shape, rate / scale**2))
        return replace(self, **{name: sd / scale for name, sd in self._given.items()})

    def carried(self, draws: Any) -> Self:
        if self.noise is not None:
            return self
        precision = draws["noise"].astype(float) ** -2
        rate = precision.mean() / precision.var()
        return replace(self, noise_scale=None, precision_prior=(precision.mean() * rate, rate))

    def noise_law(self) -> SdLaw:
        if self.noise is not None:
            return self.noise
        if self.precision_prior is not None:
            return gamma_precision(*self.precision_prior)
        size = np.log(self.noise_scale or 1.0)
        return lambda x: np.log(2 / np.pi) / 2 + x - size - np.exp(2 * (x - size)) / 2

    def parameters(self) -> Tree:
        if self.noise is not None:
            return {}
        if self.precision_prior is None:
            return {"noise": numpyro.sample("noise", dist.HalfNormal(self.noise_scale))}
        to_sd = dist.transforms.PowerTransform(-0.5)
        law = dist.TransformedDistribution(dist.Gamma(*self.precision_prior), to_sd)
        return {"noise": numpyro.sample("noise", law)}

    def guess_parameters(self, residual_sd: Array) -> Tree:
        return {"noise": residual_sd} if self.noise is None else {}

    def noise_sd(self, parameters: Tree) -> ArrayLike:
        return parameters["noise"] if self.noise is None else self.noise

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        return jnp.full_like(predictor, self.noise_sd(parameters) ** -2)

    def expectation(self, predictor: Array) -> Array:
        return predictor

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        """That of a Gaussian, whose minimum stands in for that of any symmetric noise."""
        return ((predictor - reference)[..., 0] / self.noise_sd(parameters)) ** 2 / 2

    def _per_noise(self, precision: Array) -> Array:
        return precision if self.noise is None else precision / self.noise**2


@dataclass(frozen=True, kw_only=True)
class NormalLikelihood(NoiseLikelihood):
    """y ~ N(predictor, σ²), with σ known or learned."""

    name = "normal"
    gaussian = True

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.Normal(predictor[..., 0], self.noise_sd(parameters))

    def cdf(self, outcome: np.ndarray, mean: np.ndarray, parameters: Any) -> np.ndarray:
        return special.ndtr((outcome - mean) / self.noise_sd(parameters))

    def augment(self, key: Array, rows: Observed, parameters: Tree, output: Array) -> Augmented:
        return Augmented(self._per_noise(rows.weights), rows.outcome)
