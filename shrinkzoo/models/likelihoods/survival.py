"""Right-censored times: what the survival likelihoods share.

In each, a residual that rises with log time has a standard law. They differ in that law, and in how
the predictor and their parameters enter the residual.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.stats import norm

from shrinkzoo.data.checks import as_events, as_numbers, refuse
from shrinkzoo.errors import InputError
from shrinkzoo.models.arrays import Arrays, Tree
from shrinkzoo.models.likelihoods.base import (
    Calibration,
    Columns,
    Encoding,
    Label,
    Likelihood,
    OutputLayer,
    Predict,
)
from shrinkzoo.models.likelihoods.concordance import concordance
from shrinkzoo.models.likelihoods.law import Bounds
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.likelihoods.quantiles import real_quantile
from shrinkzoo.models.likelihoods.scalar import interval_calibration
from shrinkzoo.models.rows import Response, Rows

_FARTHEST = 80.0  # log times are kept within this, so that float32 holds the times
_LARGEST_RESIDUAL = 30.0  # beyond which the Gumbel's cumulative hazard goes on as a line
_DRAWS = 500  # that stand for all, in quantiles and variances
MOST_GROUPED = 30  # distinct event times
_TIES = 3  # events to a distinct time, from which those times count as grouped
_NODES = 32  # of the quadrature over the residual


class StandardLaw(NamedTuple):
    """That of the residual."""

    log_pdf: Callable[[Array], Array]
    log_sf: Callable[[Array], Array]
    ppf: Callable[[Any], Array]


def gumbel_hazard(residual: Array) -> Array:
    """exp(residual), but finite and still rising where no posterior goes."""
    bounded = jnp.minimum(residual, _LARGEST_RESIDUAL)
    return jnp.exp(bounded) * (1 + residual - bounded)


GUMBEL = StandardLaw(  # of the minimum: the log of an exponential variable
    log_pdf=lambda residual: residual - gumbel_hazard(residual),
    log_sf=lambda residual: -gumbel_hazard(residual),
    ppf=lambda level: jnp.log(-jnp.log1p(-level)),
)
GAUSSIAN = StandardLaw(norm.logpdf, norm.logsf, norm.ppf)


def log_times(times: Any) -> Array:
    """Finite also at the zeros in a target's rows of no weight."""
    return jnp.log(jnp.maximum(times, 1e-30))


def looks_grouped(events: np.ndarray) -> bool:
    """Whether times were recorded by period, given the number of events at each distinct one."""
    return bool(len(events) <= MOST_GROUPED and events.mean() >= _TIES)


@dataclass(frozen=True, kw_only=True)
class SurvivalLikelihood(Likelihood):
    """y is a time, and `events` is 1 where it was observed and 0 where it is right-censored."""

    columns = ("y", "events")
    measure = "survival times"
    censored = True
    least_squares = True  # to second order
    longest_step = 2.0
    has_family = True
    standard_law: ClassVar[StandardLaw]
    direction: ClassVar[int]  # 1 if a higher predictor means a sooner event, and else −1

    @abstractmethod
    def residual(self, log_time: Array, predictor: Array, parameters: Tree) -> Array: ...

    @abstractmethod
    def log_steepness(self, log_time: Array, parameters: Tree) -> Array:
        """The log of the residual's derivative in log time."""

    @abstractmethod
    def log_time(self, residual: Array, predictor: Array, parameters: Tree) -> Array:
        """The inverse of `residual`."""

    def earliest(self, times: Array) -> Array:
        """When an event that was recorded at each of these times can have happened."""
        return times

    # The law.

    def distribution(self, predictor: Array, parameters: Tree) -> dist.Distribution:
        raise NotImplementedError("A censored time has a density and a survival function instead.")

    def log_prob(self, predictor: Array, parameters: Tree, response: Response) -> Array:
        log_time = log_times(response["y"])
        residual = self.residual(log_time, predictor, parameters)
        jacobian = self.log_steepness(log_time, parameters) - log_time
        density = self.standard_law.log_pdf(residual) + jacobian
        return jnp.where(response["events"] > 0, density, self.standard_law.log_sf(residual))

    def log_survival(self, log_time: Array, predictor: Array, parameters: Tree) -> Array:
        return self.standard_law.log_sf(self.residual(log_time, predictor, parameters))

    def log_quantile(self, level: Any, predictor: Array, parameters: Tree) -> Array:
        residual = jnp.broadcast_to(self.standard_law.ppf(level), predictor.shape[:-1])
        return self.log_time(residual, predictor, parameters).clip(-_FARTHEST, _FARTHEST)

    def simulate(
        self, key: Array, predictor: Array, parameters: Tree, response: Response
    ) -> Response:
        """None of these times is censored."""
        levels = jax.random.uniform(key, predictor.shape[:-1], predictor.dtype)
        times = jnp.exp(self.log_quantile(levels, predictor, parameters))
        return {"y": times, "events": jnp.ones_like(times)}

    def expectation(self, predictor: Array, parameters: Tree) -> Array:
        """The risk score stands in for a mean time, which lies beyond most follow-up."""
        return self.direction * predictor

    def curvature(self, predictor: Array, parameters: Tree) -> Array:
        """Of a time that is not censored."""
        return jnp.ones_like(predictor) / jnp.expand_dims(self.noise_sd(parameters), -1) ** 2

    def information(self, predictor: Array, parameters: Tree, response: Response) -> Array:
        """As observed, since the expectation would need the law of the censoring."""
        score = jax.grad(lambda at: self.log_prob(at, parameters, response).sum())
        return jnp.maximum(-jax.jvp(score, (predictor,), (jnp.ones_like(predictor),))[1], 0.0)

    def cross_entropy(self, predictor: Array, reference: Array, parameters: Tree) -> Array:
        return ((predictor - reference)[..., 0] / self.noise_sd(parameters)) ** 2 / 2

    def residuals(self, predictor: Array, response: Response) -> Array:
        return log_times(response["y"]) + self.direction * predictor[:, 0]

    def bounds(self, response: Response) -> Bounds:
        """With the risk as the predictor."""
        return Bounds.of(below=response["events"] > 0, above=response["events"] >= 0)

    def strata(self, response: Response) -> np.ndarray | None:
        return np.asarray(response["events"]).astype(int)

    # The response.

    def read(self, columns: Columns, labels: list[Label] | None) -> Response:
        times = as_numbers(columns["y"], "y")
        problem = "A time must be positive, but y has zeros or negative values"
        refuse(times <= 0, columns["y"].index, problem)
        return {"y": times.copy(), "events": as_events(columns["events"])}

    def stand_in(self, count: int) -> np.ndarray | None:
        return np.exp(np.linspace(-(3**0.5), 3**0.5, count))

    def event_weights(self, rows: Rows) -> np.ndarray:
        weights = rows.weights * rows.response["events"]
        if not weights.any():
            raise InputError(
                "There are no events: every time is censored. events is 1 for an observed event, "
                "and 0 for a censored time."
            )
        return weights

    def event_table(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The distinct event times, and the number of events at each."""
        weights = self.event_weights(rows)
        times, codes = np.unique(rows.response["y"][weights > 0], return_inverse=True)
        return times, np.bincount(codes, weights[weights > 0])

    # Predictions.

    def survival(self, mixture: Mixture, times: np.ndarray) -> Any:
        return _survival_curves(mixture, log_times(times))

    def regression(self, mixture: Mixture) -> Any:
        return np.exp(_each_log_quantile(mixture, 0.5)).T[..., None]

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        events = int(rows.response["events"].sum())
        return (
            f"times to an event, of which {events:,} were observed and {len(rows) - events:,} "
            f"censored; the longest is {rows.response['y'].max():.4g}"
        )

    def regression_name(self, outcome: str, encoding: Encoding) -> str:
        return f"median of {outcome}"

    def output_layer(self, parameters: Arrays) -> OutputLayer:
        return OutputLayer(gains=(float(self.direction),))

    def prediction_columns(self, encoding: Encoding) -> list[Any]:
        return ["risk", "median", "lower", "upper"]

    def predict(self, mixture: Mixture, prob: float, kind: str) -> np.ndarray:
        times = np.exp(_log_quantiles([mixture], np.ones(1), prob, kind))
        if kind == "mean" and len(mixture.predictor) == 1:  # a point estimate
            times[:, 1:] = np.nan
        return np.column_stack([mixture.mean(), times])

    def predict_average(
        self, mixtures: list[Mixture], shares: np.ndarray, prob: float, kind: str
    ) -> np.ndarray:
        """The fits' risks are on different scales, so this one is minus the log of the median."""
        logs = _log_quantiles(mixtures, shares, prob, kind)
        return np.column_stack([-logs[:, 0], np.exp(logs)])

    def uncertainty(self, mixture: Mixture) -> Any:
        """The parts of the variance of log time."""
        return _log_time_variances(mixture.thinned(_DRAWS))

    def outcome_variance(self, mixture: Mixture) -> Any:
        variance = np.mean(np.square(self.noise_sd(mixture.parameters)))
        return np.full(mixture.predictor.shape[1], variance)

    # How good predictions are.

    def errors(self, expected: np.ndarray, response: Response) -> dict[str, float]:
        return {"concordance": concordance(response["y"], response["events"], expected[:, 0])}

    def error_unit(self, rows: Rows) -> float:
        return 1.0

    def null_loss(self, training: Rows, rows: Rows) -> float:
        """That of the best Weibull law for the training times."""
        from scipy.optimize import minimize_scalar
        from scipy.special import logsumexp

        def loss(log_shape: float, scored: Rows, weights: Any) -> float:
            shape = np.exp(log_shape)
            exposure = logsumexp(shape * np.log(training.response["y"]), b=training.weights)
            log_time = np.log(scored.response["y"])
            residual = shape * log_time + np.log(self.event_weights(training).sum()) - exposure
            hazards = scored.response["events"] * (residual + log_shape - log_time)
            return float(np.average(np.exp(residual) - hazards, weights=weights))

        best = minimize_scalar(loss, bounds=(-4, 6), args=(training, training.weights))
        return loss(best.x, rows, None)

    def shows_signal(self, expected: np.ndarray, rows: Rows) -> bool:
        return bool(expected.std() >= 0.01)

    def calibration(self, predict: Predict, rows: Rows) -> Calibration:
        return interval_calibration(predict(self._rank, rows))

    def rank_bounds(self, mixture: Mixture) -> np.ndarray | None:
        return np.asarray(_rank_bounds(mixture))

    def _rank(self, mixture: Mixture) -> np.ndarray:
        """The chance of a new time below each row's, which is drawn if it is not known exactly."""
        times = mixture.response["y"]
        at_end = _survival(mixture, log_times(times))
        is_event = mixture.response["events"] > 0
        most = np.where(is_event, _survival(mixture, log_times(self.earliest(times))), at_end)
        return 1 - np.random.default_rng(0).uniform(np.minimum(is_event * at_end, most), most)


def _law(mixture: Mixture) -> SurvivalLikelihood:
    assert isinstance(mixture.law, SurvivalLikelihood)
    return mixture.law


@jax.jit
def _survival(mixture: Mixture, log_time: Array) -> Array:
    """At a time for each row."""
    by_draw = _law(mixture).log_survival(log_time[None], mixture.predictor, mixture.by_draw)
    return jnp.exp(by_draw).mean(0)


@jax.jit
def _rank_bounds(mixture: Mixture) -> Array:
    law = _law(mixture)

    def cdf(times: Array) -> Array:
        log_time = log_times(times)[None]
        return -jnp.expm1(law.log_survival(log_time, mixture.predictor, mixture.by_draw))

    times = mixture.response["y"]
    is_event = mixture.response["events"] > 0
    least = cdf(jnp.where(is_event, law.earliest(times), times))
    most = jnp.where(is_event[None], cdf(times), 1.0)
    return jnp.stack([least.T, most.T], axis=-1)


@jax.jit
def _survival_curves(mixture: Mixture, log_time: Array) -> Array:
    return jax.lax.map(lambda one: _survival(mixture, one[None]), log_time).T


@jax.jit
def _each_log_quantile(mixture: Mixture, level: float) -> Array:
    """As (draws, rows)."""
    return _law(mixture).log_quantile(level, mixture.predictor, mixture.by_draw)


@jax.jit
def _log_time_variances(mixture: Mixture) -> Array:
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    levels = norm.cdf(nodes).clip(1e-15, 1 - 1e-15)

    def add(moments: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
        log_time = _each_log_quantile(mixture, node[0])
        return moments + node[1] * jnp.stack([log_time, log_time**2]), None

    zeros = jnp.zeros((2, *mixture.predictor.shape[:-1]))
    mean, square = jax.lax.scan(
        add, zeros, (jnp.array(levels), jnp.array(weights / weights.sum()))
    )[0]
    return jnp.stack([jnp.mean(square - mean**2, axis=0), mean.var(0)], axis=1)


def _log_quantiles(
    mixtures: list[Mixture], shares: np.ndarray, prob: float, kind: str
) -> np.ndarray:
    """The median and the central interval: of a new log time, or of its median."""
    levels = [0.5, (1 - prob) / 2, (1 + prob) / 2]
    if kind == "mean":
        medians = [np.asarray(_each_log_quantile(mixture, 0.5)) for mixture in mixtures]
        counts = list(map(len, medians))
        weights = np.repeat(shares / counts, counts)
        return np.quantile(np.vstack(medians), levels, 0, weights=weights, method="inverted_cdf").T

    mixtures = [mixture.thinned(_DRAWS) for mixture in mixtures]
    count = mixtures[0].predictor.shape[1]

    def cdf(log_time: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each call is for all rows, so that one shape is compiled. A row may be asked twice."""
        chances = np.empty(len(rows))
        left = np.arange(len(rows))
        while len(left):
            taken = left[np.unique(rows[left], return_index=True)[1]]
            each = np.zeros(count)
            each[rows[taken]] = log_time[taken]
            chances[taken] = 1 - (shares @ [_survival(x, each) for x in mixtures])[rows[taken]]
            left = np.setdiff1d(left, taken, assume_unique=True)
        return chances

    lower, middle, upper = (
        np.median(_each_log_quantile(mixtures[0], level), axis=0) for level in (0.16, 0.5, 0.84)
    )
    sd = (upper - lower) / 2 + 1e-6
    quantiles = np.column_stack([real_quantile(cdf, middle, sd, level) for level in levels])
    return quantiles.clip(-_FARTHEST, _FARTHEST)
