"""Real-valued y with Gaussian noise."""

from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.likelihoods.base import Likelihood
from shrinkzoo.models.priors.base import Tree


def _shape_and_rate(name: str, value: object) -> tuple[float, float]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise InputError(f"{name} must be a pair (shape, rate), but is {value!r}.")
    return positive(name, value[0]), positive(name, value[1])


@dataclass(frozen=True, kw_only=True)
class NormalLikelihood(Likelihood):
    """y ~ N(predictor, σ²), with σ known or learned.

    σ is `noise`, or σ ~ HalfNormal(`noise_scale`), or σ⁻² ~ Gamma(*`precision_prior`).
    All three are in the units of y.
    """

    name = "normal"
    labelled = False
    noise: float | None = None
    noise_scale: float | None = None
    precision_prior: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        self.check(positive, "noise", "noise_scale")
        self.check(_shape_and_rate, "precision_prior")
        if sum(value is not None for value in self.options().values()) > 1:
            raise InputError("normal takes one of noise, noise_scale and precision_prior.")

    def resolve(self, size: float) -> Self:
        if self.noise is None and size == 0:
            raise InputError(
                "y is constant, so its noise cannot be learned. Check the target, or give the "
                "noise as in likelihood='normal(noise=1)'."
            )
        return self if any(self.options().values()) else replace(self, noise_scale=size)

    def rescaled(self, scale: float) -> Self:
        if self.precision_prior is not None:
            shape, rate = self.precision_prior
            return replace(self, precision_prior=(shape, rate / scale**2))
        return replace(self, **{name: sd / scale for name, sd in self.options().items() if sd})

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

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        return dist.Normal(predictor[..., 0], self.noise_sd(parameters))

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        return jnp.full_like(predictor, self.noise_sd(parameters) ** -2)

    def expectation(self, predictor: Array) -> Array:
        return predictor
