"""Proportional hazards, with a flexible baseline hazard."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from shrinkzoo.errors import InputError, flag, positive
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.likelihoods.accelerated import WeibullLikelihood
from shrinkzoo.models.likelihoods.base import Encoding, Fault, Label, Likelihood
from shrinkzoo.models.likelihoods.law import Family, FamilyRows
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.likelihoods.survival import (
    GUMBEL,
    MOST_GROUPED,
    SurvivalLikelihood,
    gumbel_hazard,
    log_times,
    looks_grouped,
)
from shrinkzoo.models.rows import Response, Rows

_PIECES = 3, 12  # the bounds on their number, which otherwise follows the events
_LATE_ROWS = 5  # that outlive the last event, from which their time is a piece of its own


def _rising(name: str, value: Any) -> tuple[float, ...]:
    is_list = isinstance(value, list | tuple | np.ndarray)
    times = tuple(positive(f"Each of the {name}", x) for x in value) if is_list else ()
    if not times or any(later <= earlier for earlier, later in pairwise(times)):
        raise InputError(f"{name} must list one or more rising times, but is {value!r}.")
    return times


@dataclass(frozen=True, kw_only=True)
class CoxLikelihood(SurvivalLikelihood):
    """Proportional hazards for right-censored times: H(t) = H₀(t) · exp(predictor).

    log H₀ is piecewise linear in log t, so the baseline is a Weibull's between two knots. Each
    piece's log slope is the sum of a shared and its own N(0, 1) variable, with log t in units of
    the sd of the log knots. Coefficients are log hazard ratios.

    Args:
        knots: the times at which pieces meet. By default they are at quantiles of the event times.
        grouped: whether an event is only known to have happened since the knot before its time. By
            default that is so if there are at most 30 distinct event times, with 3 or more events
            to each on average. Every event time is then a knot, and the hazard is constant until
            the first.

    Examples:
        >>> fit = sz.fit(X, np.exp(y / 3), events=y < 14, likelihood=CoxLikelihood())
        >>> list(fit.predict(X.head()).columns)
        ['risk', 'median', 'lower', 'upper']

    References:
        Royston & Parmar (2002), Flexible parametric proportional-hazards and proportional-odds
        models for censored survival data.
        Prentice & Gloeckler (1978), Regression analysis of grouped survival data.
    """

    name = "cox"
    parameter_names = ("hazard_slope",)
    static_options = ("grouped",)
    standard_law = GUMBEL
    direction = 1
    ratio = "hazard ratio"
    absorbs_intercept = True

    knots: tuple[float, ...] | None = None
    grouped: bool | None = None

    def __post_init__(self) -> None:
        self.check(_rising, "knots")
        self.check(flag, "grouped")

    # The baseline. Its log is zero at the middle knot, where the intercept takes its place.

    def parameters(self) -> Tree:
        count = len(self._knots) + 1
        logs = dist.MultivariateNormal(jnp.zeros(count), 1 + jnp.eye(count))
        law = dist.TransformedDistribution(logs, dist.transforms.ExpTransform())
        return {"hazard_slope": numpyro.sample("hazard_slope", law)}

    def guess_parameters(self, residual_sd: Array) -> Tree:
        return {"hazard_slope": jnp.ones(len(self._knots) + 1)}

    def noise_sd(self, parameters: Tree) -> float:
        return 1.0  # an event tells as much as a count of one

    def residual(self, log_time: Array, predictor: Array, parameters: Tree) -> Array:
        knots, middle, unit = self._axis()
        spans = _spans((log_time - middle) / unit, knots)
        return predictor[..., 0] + _weighted(spans, self._slopes(parameters))

    def log_steepness(self, log_time: Array, parameters: Tree) -> Array:
        log_knots = jnp.log(self._knots)
        piece = jnp.sum(log_time[..., None] > _leading(log_knots, log_time.ndim + 1), axis=-1)
        is_in = jax.nn.one_hot(piece, len(log_knots) + 1)
        return _weighted(is_in, jnp.log(self._slopes(parameters) / self._axis()[2]))

    def log_time(self, residual: Array, predictor: Array, parameters: Tree) -> Array:
        knots, middle, unit = self._axis()
        slopes = self._slopes(parameters)
        heights = slopes @ _spans(knots, knots).T
        return middle + unit * _weighted(_spans(residual - predictor[..., 0], heights), 1 / slopes)

    # Grouped times.

    @property
    def measure(self) -> str:  # type: ignore[override]
        return "grouped survival times" if self.grouped else super().measure

    def earliest(self, times: Array) -> Array:
        if not self.grouped:
            return times
        return jnp.append(0.0, self._knots)[jnp.searchsorted(self._knots, times)]

    def log_prob(self, predictor: Array, parameters: Tree, response: Response) -> Array:
        """A grouped event has the mean density over its interval."""
        if not self.grouped:
            return super().log_prob(predictor, parameters, response)
        times = response["y"]
        before, during = self._hazards(predictor, parameters, times)
        happened = jnp.log(-jnp.expm1(-during)) - log_times(times - self.earliest(times))
        return jnp.where(response["events"] > 0, happened, -during) - before

    def imputed(self, response: Response) -> Any:
        return response["events"] * bool(self.grouped) > 0

    # Given the baseline it is an exponential likelihood, with H₀(t) as the time.

    def family_law(self) -> Likelihood:
        return WeibullLikelihood(noise=1.0)

    def family(self, parameters: Tree) -> Family:
        return Family("gumbel", direction=self.direction)

    def family_rows(self, key: Array, predictor: Array, parameters: Tree, rows: Rows) -> FamilyRows:
        times = rows.response["y"]
        residual = self.residual(log_times(times), predictor, parameters)
        if self.grouped:  # the hazard that had built up by each event is drawn
            before, during = self._hazards(predictor, parameters, times)
            level = 1 - jax.random.uniform(key, times.shape)
            drawn = jnp.log(before + jnp.minimum(-jnp.log1p(level * jnp.expm1(-during)), during))
            residual = jnp.where(self.imputed(rows.response), drawn, residual)
        log_baseline = residual - predictor[:, 0]
        return FamilyRows(rows.response["events"], rows.weights, rows.offsets + log_baseline)

    # The response.

    def learn(
        self, rows: Rows, labels: list[Label] | None, centred: bool, standardize: bool
    ) -> tuple[Self, Encoding]:
        times, events = self.event_table(rows)
        grouped = self.grouped
        if grouped is None:
            grouped = not self.knots and looks_grouped(events)
        if grouped:
            knots = np.union1d(times, self.knots or ())
        else:
            knots = np.array(self.knots or _place_knots(times, events, rows))
        if grouped and len(knots) > 4 * MOST_GROUPED:
            raise InputError(
                f"There are {len(times):,} distinct event times, too many to be grouped. Round "
                "each up to the end of its period, or fit with cox(grouped=False)."
            )
        return replace(self, knots=tuple(knots.tolist()), grouped=grouped), Encoding()

    def require_learned_for(self, rows: Rows) -> None:
        if not self.grouped:
            return
        new = np.setdiff1d(self.event_table(rows)[0], self.knots or ())
        if len(new):
            raise InputError(
                f"This fit groups its times into periods, and none of those ends at {new[0]:g}, "
                "where a new event is. Fit it anew to all the rows."
            )

    def predictor_name(self, encoding: Encoding) -> str:
        return "the log hazard"

    def affected_name(self, outcome: str, encoding: Encoding) -> str:
        return "hazard of the event"

    def coefficient_notices(self, encoding: Encoding) -> list[str]:
        notices = ["Coefficients are log hazard ratios: a positive one means a sooner event."]
        if self.grouped:
            notices.append(
                f"The times are grouped into {len(self._knots)} periods: each event is taken to "
                "have happened at some point in the period that ends at its time."
            )
        return notices

    def estimands(self, parameters: Arrays, intercept: np.ndarray | None) -> Arrays:
        return {}

    def log_hazard_ratios(self, mixture: Mixture) -> np.ndarray | None:
        return mixture.predictor[..., 0]

    def remedy(self, fault: Fault) -> str:
        if fault == "uneven noise":
            return "a separate fit for each group of rows"
        return "more knots for the baseline hazard, as in likelihood='cox(knots=[...])'"

    @property
    def _knots(self) -> Any:
        return jnp.array(self.knots or (1.0,))

    def _axis(self) -> tuple[Array, Array, Array]:
        """The knots on a standard axis of log time; and the origin and the unit of that axis."""
        logs = jnp.log(self._knots)
        middle = logs[(len(logs) - 1) // 2]
        unit = logs.std() if len(logs) > 1 else jnp.ones(())
        return (logs - middle) / unit, middle, unit

    def _slopes(self, parameters: Tree) -> Array:
        """Grouped times cannot tell the first piece's, so its hazard is then constant."""
        slopes = jnp.asarray(parameters["hazard_slope"])
        return slopes.at[..., 0].set(self._axis()[2]) if self.grouped else slopes

    def _hazards(self, predictor: Array, parameters: Tree, times: Array) -> tuple[Array, Array]:
        """The cumulative hazard before each time's interval, and from there to that time."""
        start = self.earliest(times)
        ends = (self.residual(log_times(x), predictor, parameters) for x in (start, times))
        before, by_then = map(gumbel_hazard, ends)
        before = jnp.where(start > 0, before, 0.0)
        return before, jnp.maximum(by_then - before, 1e-30)


def _place_knots(times: np.ndarray, events: np.ndarray, rows: Rows) -> np.ndarray:
    """Between distinct event times, as a piece with tied events at its end has no best slope."""
    pieces = int(np.clip(round(1.5 * events.sum() ** (1 / 3)), *_PIECES))
    lasts = np.searchsorted(events.cumsum() / events.sum(), np.arange(1, pieces) / pieces)
    lasts = np.unique(lasts[lasts < len(times) - 1])
    knots = np.sqrt(times[lasts] * times[lasts + 1])
    is_late = (rows.response["y"] > times[-1]) & (rows.weights > 0)
    if rows.weights[is_late].sum() >= _LATE_ROWS:
        ends = np.sqrt(times[-1] * np.quantile(rows.response["y"][is_late], [0, 0.5]))
        if ends[1] / times[-1] > (times[-1] / knots[-1] if len(knots) else 1) ** 0.25:
            knots = np.append(knots, ends[0])
    return knots if len(knots) else times[-1:]


def _spans(points: Array, knots: Array) -> Array:
    """How much of the way from zero to each point lies in each piece, on a new last axis."""
    knots = _leading(knots, points.ndim + 1)
    endless = jnp.full((*knots.shape[:-1], 1), jnp.inf, knots.dtype)
    starts = jnp.concatenate([-endless, knots], axis=-1)
    ends = jnp.concatenate([knots, endless], axis=-1)
    return jnp.clip(points[..., None], starts, ends) - jnp.clip(0.0, starts, ends)


def _weighted(by_piece: Array, weights: Array) -> Array:
    return jnp.sum(by_piece * _leading(weights, by_piece.ndim), axis=-1)


def _leading(array: Array, ndim: int) -> Array:
    """With new leading axes, as users may have turned off JAX's rank promotion."""
    return array.reshape(*[1] * (ndim - array.ndim), *array.shape)
