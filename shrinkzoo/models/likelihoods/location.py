"""Continuous outcomes that are the predictor plus noise, perhaps after a transform."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from shrinkzoo.data.checks import as_numbers
from shrinkzoo.data.design.encoder import locate
from shrinkzoo.errors import InputError, positive
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.likelihoods.base import (
    Columns,
    Encoding,
    Fault,
    Label,
    Likelihood,
    OutputLayer,
)
from shrinkzoo.models.likelihoods.scalar import ScalarLikelihood
from shrinkzoo.models.priors.base import SdLaw, gamma_precision
from shrinkzoo.models.rows import Response, Rows

_LEAST_SIGNAL = 0.005  # the share of the outcome's variance that predictions must span


def _shape_and_rate(name: str, value: object) -> tuple[float, float]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise InputError(f"{name} must be a pair (shape, rate), but is {value!r}.")
    return positive(name, value[0]), positive(name, value[1])


@dataclass(frozen=True, kw_only=True)
class LocationLikelihood(ScalarLikelihood):
    """transform(y) = predictor + σ · ε, where the transform is the identity unless overridden.

    σ is `noise`, or σ ~ HalfNormal(`noise_scale`), or σ⁻² ~ Gamma(*`precision_prior`). All three
    are in the units of transform(y).
    """

    parameter_names = ("noise",)
    least_squares = True
    noise: float | None = None
    noise_scale: float | None = None
    precision_prior: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        self.check(positive, "noise", "noise_scale")
        self.check(_shape_and_rate, "precision_prior")
        if len(self._given) > 1:
            raise InputError(f"{self.name} takes one of noise, noise_scale and precision_prior.")

    def transform(self, y: np.ndarray) -> np.ndarray:
        return y

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        """The log of the transform's derivative."""
        return np.zeros(len(y))

    # The noise.

    def parameters(self) -> Tree:
        if self.noise is not None:
            return {}
        if self.precision_prior is None:
            return {"noise": numpyro.sample("noise", dist.HalfNormal(self.noise_scale))}
        to_sd = dist.transforms.PowerTransform(-0.5)
        law = dist.TransformedDistribution(dist.Gamma(*self.precision_prior), to_sd)
        return {"noise": numpyro.sample("noise", law)}

    def noise_law(self) -> SdLaw:
        """The same prior, for quadrature."""
        if self.noise is not None:
            return self.noise
        if self.precision_prior is not None:
            return gamma_precision(*self.precision_prior)
        size = np.log(self.noise_scale or 1.0)
        return lambda x: np.log(2 / np.pi) / 2 + x - size - np.exp(2 * (x - size)) / 2

    def noise_sd(self, parameters: Tree) -> ArrayLike:
        return parameters["noise"] if self.noise is None else self.noise

    def carried(self, draws: Arrays) -> Self:
        if self.noise is not None:
            return self
        precision = draws["noise"].astype(float) ** -2
        rate = precision.mean() / precision.var()
        return replace(self, noise_scale=None, precision_prior=(precision.mean() * rate, rate))

    def widened(self, parameters: Arrays, lost: np.ndarray) -> Arrays:
        return {name: np.sqrt(noise**2 + lost) for name, noise in parameters.items()}

    # The law.

    def expectation(self, predictor: Array, parameters: Tree) -> Array:
        return predictor

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        return jnp.full_like(predictor, self.noise_sd(parameters) ** -2)

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        """That of a Gaussian, whose minimum stands in for that of any symmetric noise."""
        return ((predictor - reference)[..., 0] / self.noise_sd(parameters)) ** 2 / 2

    def guess_parameters(self, residual_sd: Array) -> Tree:
        return {"noise": residual_sd} if self.noise is None else {}

    def noise_share(self, size: Array) -> ArrayLike:
        return jnp.minimum(1.0, (self.noise_sd(self.guess_parameters(size)) / size) ** 2)

    def predictor_size(self, response: Response, weights: Any = None, margin: float = 0.0) -> Any:
        y = response["y"]
        xp = y.__array_namespace__()  # on the host, nothing is compiled
        squares = xp.mean(y**2) if weights is None else weights / weights.sum() @ y**2
        return xp.sqrt(squares) + margin

    # The response.

    def read(self, columns: Columns, labels: list[Label] | None) -> Response:
        return {"y": as_numbers(columns["y"], "y").copy()}

    def stand_in(self, count: int) -> np.ndarray | None:
        y = np.arange(count) % 2
        return (y - y.mean()) / y.std()

    def learn(
        self, rows: Rows, labels: list[Label] | None, centred: bool, standardize: bool
    ) -> tuple[Self, Encoding]:
        centre, size = self.centre_and_size(rows, centred)
        if self.noise is None and not self.centre_and_size(rows, centred=True)[1]:
            raise InputError(
                "y is constant, so its noise cannot be learned. Check the outcome, or give the "
                f"noise as in likelihood='{self.name}(noise=1)'."
            )
        return self._learned(centre, size, standardize)

    def relearned(
        self, encoding: Encoding, centre: float, size: float, standardize: bool
    ) -> tuple[Self, Encoding]:
        centre = encoding.centre + encoding.scale * centre
        return self.unlearned(encoding)._learned(centre, encoding.scale * size, standardize)

    def _learned(self, centre: float, size: float, standardize: bool) -> tuple[Self, Encoding]:
        noise = self.noise or 0.0
        scale = (size or noise) if standardize else 1.0
        resolved = self if self._given else replace(self, noise_scale=size)
        return resolved, Encoding(centre=centre, scale=scale, size=max(size, noise) / scale)

    def centre_and_size(self, rows: Rows, centred: bool) -> tuple[float, float]:
        centre, size = locate(self._to_explain(rows), rows.weights, centred)
        return float(centre), float(size)

    def unlearned(self, encoding: Encoding) -> Self:
        is_default = np.isclose(self.noise_scale or 0, encoding.size * encoding.scale, 1e-12, 0)
        return replace(self, noise_scale=None) if is_default else self

    def standardized(self, encoding: Encoding) -> Likelihood:
        if self.precision_prior is not None:
            shape, rate = self.precision_prior
            return replace(self, precision_prior=(shape, rate / encoding.scale**2))
        return replace(self, **{name: sd / encoding.scale for name, sd in self._given.items()})

    def standardize(self, rows: Rows, encoding: Encoding) -> Rows:
        """The offset is taken off the outcome."""
        y = (self.transform(rows.response["y"]) - encoding.centre) / encoding.scale
        if rows.offset is not None:
            y = y - rows.offset / encoding.scale
        return replace(rows, response=rows.response | {"y": y}, offset=None)

    def parameter_unit(self, name: str, encoding: Encoding) -> float:
        return encoding.scale

    def log_jacobian(self, rows: Rows, encoding: Encoding) -> np.ndarray:
        return self.log_slope(rows.response["y"]) - np.log(encoding.scale)

    # Predictions.

    def predictor_name(self, encoding: Encoding) -> str:
        return "the outcome"

    def output_layer(self, parameters: Arrays) -> OutputLayer:
        return OutputLayer()

    def null_loss(self, training: Rows, rows: Rows) -> float:
        """That of a Gaussian with the training mean and variance."""
        from scipy.stats import norm

        seen = self._to_explain(training)
        mean = np.average(seen, weights=training.weights)
        sd = np.sqrt(np.average((seen - mean) ** 2, weights=training.weights))
        densities = norm.logpdf(self._to_explain(rows), mean, sd)
        return -float(np.mean(densities + self.log_slope(rows.response["y"])))

    def shows_signal(self, expected: np.ndarray, rows: Rows) -> bool:
        values = self._to_explain(rows)
        usual = values.clip(*np.quantile(values, [0.05, 0.95]))  # no outlier may drown the rest
        return bool(self.transform(expected).var() >= _LEAST_SIGNAL * usual.var())

    def remedy(self, fault: Fault) -> str:
        if fault in ("too much noise", "too little noise") and self.noise is not None:
            return f"likelihood='{self.name}', which learns the noise"
        return self._remedies.get(fault) or super().remedy(fault)

    @property
    def _remedies(self) -> dict[Fault, str]:
        on_log_scale = "likelihood='lognormal' or 'gamma'"
        return {
            "right skew": f"{on_log_scale} if the outcome is positive, or else a transform of it",
            "left skew": "a transform of the outcome",
            "heavy tails": "likelihood='student-t'",
            "light tails": "adding any predictor that splits the rows into groups",
            "uneven noise": f"{on_log_scale} if the noise grows with a positive outcome's mean, "
            "or else a separate fit for each group of rows",
        }

    @property
    def _given(self) -> dict[str, Any]:
        options = {
            name: getattr(self, name) for name in ("noise", "noise_scale", "precision_prior")
        }
        return {name: value for name, value in options.items() if value is not None}

    def _to_explain(self, rows: Rows) -> np.ndarray:
        """What is left of the transformed outcome for the model to explain."""
        values = self.transform(rows.response["y"])
        return values if rows.offset is None else values - rows.offset

    def _per_noise(self, precision: Array) -> Array:
        """As `Augmented` states it: in multiples of 1/σ² if σ is learned, and else absolute."""
        return precision if self.noise is None else precision / self.noise**2
