"""The log likelihood of a table on disk to second order near its maximum, and a check of that."""

from dataclasses import dataclass
from functools import cached_property, partial

import jax
import numpy as np

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.inference.engine.parameters import expand_prior, parameters_of_draws, reals_of
from shrinkzoo.inference.glm.fitting import Glm
from shrinkzoo.inference.glm.sums import (
    Expanded,
    Point,
    expand_sums,
    log_likelihoods,
)
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Target
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.likelihoods import Likelihood, NormalLikelihood
from shrinkzoo.models.linear import Linear
from shrinkzoo.models.priors import Prior
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.workflow.passes import Encoder, Passes

_MOST_PASSES = 12
_LAST_STEP = 1.0  # its squared length in posterior sds
_RIDGE = 1e-2  # the precision of a coefficient per sd, which bounds one that the rows do not
_CHECKED_DRAWS = 24
_MAX_REMAINDER = 0.25  # nats. No posterior mean can then be off by more than so many sds


@dataclass(frozen=True)
class Expansion:
    """The log likelihood of all the rows around a point, in the units of the sample's encoding.

    A `weight` in its methods is that by which the likelihood is tempered.
    """

    passes: Passes
    encoder: Encoder
    law: Likelihood
    point: Point
    sums: Expanded

    def as_regression(self) -> tuple[Likelihood, np.ndarray]:
        """Known noise, and cross products, that say as much of the coefficients.

        The likelihood's parameters are integrated out. The noise is that which priors go by.
        """
        count = len(self.point.coefficients)
        slope, curvature = self.with_prior
        shift, response, _ = self._given_coefficients
        coupling = curvature[:count, count:]
        gram = curvature[:count, :count] - coupling @ response
        pull = slope[:count] - coupling @ shift + gram @ self.point.coefficients
        best = _solve(gram, pull)
        noise = np.asarray(self.law.noise_sd(expand_prior(self.law, self.point.reals)[0])).item()
        products = np.block([[gram, pull[:, None]], [pull, pull @ best + 1]])
        return NormalLikelihood(noise=noise), noise**2 * products

    def completed(self, draws: Arrays, seed: int, weight: float) -> Arrays:
        """Draws in the user's units, with the likelihood's parameters drawn given the others."""
        if not len(self.point.reals):
            return draws
        setup = self.encoder.setup
        with computing_on("cpu"):
            reals = self._reals(draws, seed, weight)
            parameters = jax.device_get(parameters_of_draws(self.law, reals)[0])
        shape = draws["weight"].shape[:2]
        return draws | {
            name: setup.likelihood.parameter_unit(name, setup.encoding)
            * x.reshape(shape + x.shape[1:])
            for name, x in parameters.items()
        }

    def problems(self, draws: Arrays, seed: int, weight: float) -> list[str]:
        """From one more pass, for the log likelihood itself at some of the draws."""
        reals = self._reals(draws, seed, weight)
        some = np.linspace(0, len(reals) - 1, _CHECKED_DRAWS).astype(int)
        intercepts, slopes = self._coefficients(draws)
        chosen = np.asarray(slopes[some])[..., 0]
        points = Point(np.column_stack([intercepts[some], chosen]), reals[some])
        exact = partial(log_likelihoods, self.law, points, size=self.passes.size)
        found = self.passes.total("checking", self.encoder, exact)
        remainder = weight * np.std(found - self.sums.at(points.flat - self.point.flat))
        if remainder <= _MAX_REMAINDER:
            return []
        return [
            "The log likelihood of the rows on disk departs from its Gaussian summary by "
            f"{remainder:.2g} over the posterior, above {_MAX_REMAINDER}. That happens where a "
            "rare level has few events, or the predictors separate the classes. Merge rare levels, "
            "or fit a part of the rows in memory."
        ]

    @cached_property
    def with_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The slope and the curvature, with those of the parameters' prior."""
        _, slope, curvature = jax.device_get(expand_prior(self.law, self.point.reals))
        padding = len(self.point.coefficients), 0
        return self.sums.slope + np.pad(slope, padding), self.sums.curvature + np.pad(
            curvature, padding
        )

    @cached_property
    def _given_coefficients(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parameters' reals move by shift − response · step + root · a standard normal."""
        count = len(self.point.coefficients)
        slope, curvature = self.with_prior
        sizes, axes = np.linalg.eigh(curvature[count:, count:])
        root = axes / np.sqrt(np.abs(sizes))
        return root @ (slope[count:] @ root), root @ root.T @ curvature[count:, :count], root

    def _coefficients(self, draws: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The intercepts and the slopes, on one axis of draws."""
        setup = self.encoder.setup
        weights = Predictive.from_draws(draws, setup).weights
        intercepts = weights.get("intercept", np.zeros((len(weights["weight"]), 1)))
        return intercepts[:, 0] - setup.encoding.baseline, weights["weight"]

    def _reals(self, draws: Arrays, seed: int, weight: float) -> np.ndarray:
        shift, response, root = self._given_coefficients
        intercepts, slopes = self._coefficients(draws)
        moved = np.outer(intercepts, response[:, 0]) + (response[:, 1:] @ slopes)[..., 0]
        noise = np.random.default_rng(seed).normal(scale=weight**-0.5, size=moved.shape) @ root.T
        return self.point.reals + shift + response @ self.point.coefficients - moved + noise


def maximize(passes: Passes, encoder: Encoder, sample: Rows) -> Expansion:
    """By Newton's method from the sample's fit, until a step stays within the posterior."""
    setup = encoder.setup
    law = setup.likelihood.standardized(setup.encoding)
    rows = setup.likelihood.standardize(sample.bare(), setup.encoding).counted()
    ridge = _RIDGE * np.append(0.0, rows.mean_squares()) / setup.encoding.size**2
    point = _first_point(setup, law, rows)
    ridge = np.pad(ridge, (0, len(point.reals)))
    is_free = np.append(setup.model.centred, np.ones(len(ridge) - 1, bool))
    best: Expansion | None = None
    best_value = -np.inf
    step = np.zeros(len(ridge))
    for number in range(1, 1 + _MOST_PASSES):
        expand = partial(expand_sums, law, point, size=passes.size)
        sums = passes.total(f"Newton step {number}", encoder, expand)
        value = sums.value - ridge @ point.flat**2 / 2
        if best is not None and not value > best_value - 1:
            step /= 3
            point = best.point.moved(step)
            continue
        best = Expansion(passes, encoder, law, point, sums)
        best_value = value
        slope, curvature = best.with_prior
        slope = slope - ridge * point.flat
        free = np.ix_(is_free, is_free)
        step = np.zeros(len(ridge))
        step[is_free] = _solve((curvature + np.diag(ridge))[free], slope[is_free])
        if step @ slope < _LAST_STEP:
            break
        point = point.moved(step)
    assert best is not None
    return best


def _first_point(setup: Setup, law: Likelihood, rows: Rows) -> Point:
    """Lightly shrunk, as the sample may have few events."""
    width = len(setup.features.names)
    layout = Layout(width, 1)
    model = Linear(intercept=setup.model.centred)
    glm = Glm.of(Target(model, layout, Prior(), law, rows, rows.weights.sum(), {}))
    precision = np.append(rows.mean_squares(), [0.0] * model.intercept) / setup.encoding.size**2
    found = glm.fit(np.arange(len(precision)), precision[:, None])
    slopes, intercept = np.split(found.weights[:, 0], [width])
    reals = np.asarray(reals_of(law, found.expansion.parameters))
    return Point(np.append(intercept.sum(), slopes), reals)


def _solve(curvature: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Uphill even where the curvature is negative, and not at all where there is none."""
    scales = np.sqrt(np.abs(curvature.diagonal())) + 1e-150
    sizes, axes = np.linalg.eigh(curvature / np.outer(scales, scales))
    sizes = np.where(np.abs(sizes) > 1e-13 * sizes.max(), np.abs(sizes), np.inf)
    return axes @ (slope / scales @ axes / sizes) / scales
