"""The outer step for a normal outcome and one effect for each group, as in `(1 | centre)`.

That commonest mixed model has one group-level sd, whose density is known with the effects
integrated out. NumPy draws both exactly, in less time than JAX would take to compile.
"""

from collections.abc import Callable
from math import exp, log1p

import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import PARAMETER, State
from shrinkzoo.inference.mcmc.gibbs.outer.base import Others, OuterStep
from shrinkzoo.inference.mcmc.gibbs.outer.centring import Point
from shrinkzoo.inference.mcmc.gibbs.outer.handover import product
from shrinkzoo.inference.mcmc.gibbs.outer.problem import Problem
from shrinkzoo.models.group_effects import SD_DEGREES
from shrinkzoo.models.joint import Target
from shrinkzoo.models.likelihoods.law import FamilyRows

_WINDOW = 6.0  # of the slice sampler, in the log of the sd


def has_one_variance(target: Target) -> bool:
    widths = [term.width for term in target.layout.group_terms]
    return target.likelihood.gaussian and widths == [1] and not target.layout.smooths


class OneVarianceStep(OuterStep):
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        target, rows = problem.inputs.target, problem.rows
        (term,), (membership,) = target.layout.group_terms, rows.inputs.memberships
        self._problem = problem
        self._rows = FamilyRows(rows.response["y"], rows.weights, rows.offsets)
        self._groups, self._column = membership.groups, membership.columns[:, 0]
        self._weighted_column = rows.weights * self._column
        self._squares = np.bincount(
            self._groups, self._weighted_column * self._column, term.num_levels
        )
        self._prior_scale = np.asarray(target.wide_scales[term.name]).item()

        self._effects = np.zeros((term.num_levels, 1))
        self._sd = np.full((1, 1), self._prior_scale * exp(rng.uniform(-1.5, 0.5)))
        self.memory = [self._sd]
        self.others = Others([self._effects], [self._sd], np.zeros((0, 0)), {})

    def retune(self, kernel: State) -> np.ndarray:
        return self._rows.weight * _noise_precision(kernel)

    def take(
        self, kernel: State, rate: float, rng: np.random.Generator
    ) -> tuple[FamilyRows, Point]:
        coefficients = kernel.entries["value"][0].copy()
        predictor = product(coefficients, self._problem.design) + self._rows.offset
        products = self._weighted_column * (self._rows.response - predictor)
        noise_precision = _noise_precision(kernel)
        pulls = noise_precision * np.bincount(self._groups, products, len(self._effects))
        information = noise_precision * self._squares
        signals = pulls**2 / np.where(information > 0, information, 1.0)  # squared z-scores

        def log_density(log_sd: float) -> float:
            """Without the signals' sum, a constant whose rounding could swamp the rest."""
            variance = exp(2 * log_sd)
            spreads = 1 + variance * information
            evidence = -(signals / spreads + np.log(spreads)).sum() / 2
            prior = -(SD_DEGREES + 1) / 2 * log1p(variance / self._prior_scale**2 / SD_DEGREES)
            return evidence + prior + log_sd

        sd = exp(_slice_sample(log_density, np.log(self._sd.item()), rng))
        precisions = sd**-2 + information
        effects = rng.normal(pulls / precisions, precisions**-0.5)
        self._sd[:] = sd
        self._effects[:, 0] = effects

        of_groups = effects[self._groups] * self._column
        point = Point(coefficients, [self._effects], [self._sd], of_groups, predictor + of_groups)
        return self._rows, point


def _noise_precision(kernel: State) -> float:
    return np.exp(-2 * kernel.chain["globals"][PARAMETER])


def _slice_sample(
    log_density: Callable[[float], float], start: float, rng: np.random.Generator
) -> float:
    """By shrinking a window that is placed at random (Neal 2003, Slice sampling)."""
    level = log_density(start) - rng.exponential()
    lower = start - _WINDOW * rng.random()
    upper = lower + _WINDOW
    while log_density(proposal := lower + (upper - lower) * rng.random()) < level:
        lower, upper = (proposal, upper) if proposal < start else (lower, proposal)
    return proposal
