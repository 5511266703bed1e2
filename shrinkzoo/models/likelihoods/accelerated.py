"""Accelerated failure times: log time = predictor + σ · ε."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm

from shrinkzoo.data.design.encoder import locate
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.likelihoods.base import Encoding, Fault, Label, Likelihood, Predict
from shrinkzoo.models.likelihoods.law import Family, FamilyRows
from shrinkzoo.models.likelihoods.location import LocationLikelihood
from shrinkzoo.models.likelihoods.log_link import require_log_exposures
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.likelihoods.survival import (
    GAUSSIAN,
    GUMBEL,
    SurvivalLikelihood,
    log_times,
    looks_grouped,
)
from shrinkzoo.models.rows import Response, Rows

_FAR_TAIL = 30.0  # sds, beyond which a Gaussian's tail is taken as exponential


@dataclass(frozen=True, kw_only=True)
class AcceleratedLikelihood(SurvivalLikelihood, LocationLikelihood):
    direction = -1
    ratio = "time ratio"

    def residual(self, log_time: Array, predictor: Array, parameters: Tree) -> Array:
        return (log_time - predictor[..., 0]) / self.noise_sd(parameters)

    def log_steepness(self, log_time: Array, parameters: Tree) -> Array:
        return -jnp.log(self.noise_sd(parameters))

    def log_time(self, residual: Array, predictor: Array, parameters: Tree) -> Array:
        return predictor[..., 0] + self.noise_sd(parameters) * residual

    def family_law(self) -> Likelihood:
        return self

    def count_rows_to_match(self, rows: Rows) -> int:
        """Columns that match every event exactly leave no noise, whatever is censored."""
        return int(np.count_nonzero(rows.weights * rows.response["events"]))

    def transform(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)

    def predictor_size(self, response: Response, weights: Any = None, margin: float = 0.0) -> Any:
        y = response["y"]
        logs = y.__array_namespace__().log(y + (y == 0))
        return super().predictor_size({"y": logs}, weights, margin)

    def learn(
        self, rows: Rows, labels: list[Label] | None, centred: bool, standardize: bool
    ) -> tuple[Self, Encoding]:
        self.event_weights(rows)
        return super().learn(rows, labels, centred, standardize)

    def centre_and_size(self, rows: Rows, centred: bool) -> tuple[float, float]:
        """Censored times vary less than the true ones, and the more so the fewer the events."""
        centre, size = super().centre_and_size(rows, centred)
        events = self.event_weights(rows)
        of_events = float(locate(self._to_explain(rows), events, centred)[1])
        return centre, max(size, of_events) * float(rows.weights.sum() / events.sum()) ** 0.5

    def standardize(self, rows: Rows, encoding: Encoding) -> Rows:
        """y stays a time, whose log is standardized."""
        require_log_exposures(rows)
        rows = super().standardize(rows, encoding)
        return replace(rows, response=rows.response | {"y": np.exp(rows.response["y"])})

    def predictor_name(self, encoding: Encoding) -> str:
        return "the log of the time"

    def affected_name(self, outcome: str, encoding: Encoding) -> str:
        return "time to the event"

    def coefficient_notices(self, encoding: Encoding) -> list[str]:
        return ["Coefficients are logs of time ratios: a positive one means a later event."]

    def misfit_notices(self, predict: Predict, rows: Rows) -> list[str]:
        times, events = self.event_table(rows)
        if not looks_grouped(events):
            return []
        return [
            f"The events share {len(times)} times, which {self.name} takes as exact. If they were "
            "recorded by period, the estimates are biased. The cox likelihood allows for that."
        ]

    def remedy(self, fault: Fault) -> str:
        if fault == "uneven noise":
            return "a separate fit for each group of rows"
        return "likelihood='cox', whose baseline hazard is flexible"


@dataclass(frozen=True, kw_only=True)
class WeibullLikelihood(AcceleratedLikelihood):
    """Weibull survival times, perhaps right-censored: log y = predictor + σ · log Exponential(1).

    Coefficients are logs of time ratios, and −coefficient/σ is a log hazard ratio. The row `noise`
    is σ: one over the Weibull's shape, which R's survreg calls the scale. Give at most one option.

    Args:
        noise: σ, if it is known. At 1 the times are exponential.
        noise_scale: σ ~ HalfNormal(noise_scale). By default this is the sd of log y, enlarged for
            censoring.
        precision_prior: (shape, rate), for σ⁻² ~ Gamma(shape, rate).

    Examples:
        >>> fit = sz.fit(X, np.exp(y / 3), events=y < 14, likelihood=WeibullLikelihood())
        >>> print(f"{fit.summary().loc['dose', 'mean']:.0f}")
        1
    """

    name = "weibull"
    standard_law = GUMBEL

    def family(self, parameters: Tree) -> Family:
        return Family("gumbel", self.noise_sd(parameters))

    def family_rows(self, key: Array, predictor: Array, parameters: Tree, rows: Rows) -> FamilyRows:
        return FamilyRows(rows.response["events"], rows.weights, -log_times(rows.response["y"]))

    def log_hazard_ratios(self, mixture: Mixture) -> np.ndarray | None:
        return -mixture.predictor[..., 0] / np.asarray(self.noise_sd(mixture.by_draw))


@dataclass(frozen=True, kw_only=True)
class CensoredLogNormal(AcceleratedLikelihood):
    """What lognormal is when there are events."""

    name = "lognormal"
    standard_law = GAUSSIAN

    def family(self, parameters: Tree) -> Family:
        return Family("normal", self.noise_sd(parameters))

    def imputed(self, response: Response) -> Any:
        return response["events"] == 0

    def family_rows(self, key: Array, predictor: Array, parameters: Tree, rows: Rows) -> FamilyRows:
        """With a log time drawn for each censored row."""
        log_time = log_times(rows.response["y"])
        least = self.residual(log_time, predictor, parameters)
        level = 1 - jax.random.uniform(key, least.shape, maxval=1 - 1e-15) - 1e-16
        exponential = least - jnp.log(level) / jnp.maximum(least, _FAR_TAIL)
        beyond = jnp.where(least < _FAR_TAIL, -norm.ppf(level * norm.sf(least)), exponential)
        drawn = self.log_time(beyond, predictor, parameters)
        response = jnp.where(self.imputed(rows.response), drawn, log_time)
        return FamilyRows(response, rows.weights, rows.offsets)
