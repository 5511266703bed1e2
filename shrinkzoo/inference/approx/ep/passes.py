"""The passes of expectation propagation: all sites at once, damped, until nothing moves."""

from copy import copy
from itertools import count
from typing import NamedTuple

import jax
import numpy as np

from shrinkzoo.inference.approx.ep.gaussian import (
    Cavities,
    Form,
    Marginals,
    Normals,
    RowSites,
    Tall,
    Wide,
)
from shrinkzoo.inference.approx.ep.levels import Levels
from shrinkzoo.inference.approx.ep.rows import (
    NormalRows,
    Predictors,
    QuadratureRows,
    RowFactors,
)
from shrinkzoo.inference.approx.ep.shrinkage import Shrinkage, Window
from shrinkzoo.inference.base import Progress
from shrinkzoo.inference.engine.parameters import expand_prior, reals_of
from shrinkzoo.inference.gaussian.linalg import block_widths, design
from shrinkzoo.models.joint import Target
from shrinkzoo.runtime.memory import blocks

TOLERANCE = 0.01  # in sds, of what an undamped pass would change
_LEAST_PRECISION = 1e-3  # of a coefficient's site, as a share of its cavity's
_DAMPING = 0.1, 0.7  # the bounds on the share of a change that a pass makes
_LONG = 20  # rows per coefficient, from which the rows' sites are the costly part of a pass
_CROWDED = 4  # likewise, below which the coefficients can take up much of the noise
_ROW_COST = 30  # of a row's log likelihood, in multiplications
_AFFORDABLE = 3e6  # multiplications for that of each draw
_DRAWN_CELLS = 4_000_000  # predictors that are held at once
_MOST_INNER = 15  # updates of the coefficients' sites in one pass over long rows
_LONGEST_STEP = 1.0  # of a parameter of the likelihood, on the real line
_LEAST_CURVATURE = 0.25  # likewise


class Breakdown(Exception):
    """Rounding has left the sites with no Gaussian."""


class Belief(NamedTuple):
    """The Gaussian that the sites give."""

    marginals: Marginals  # given the likelihood's parameters
    coefficients: Normals  # with those integrated out
    cavities: Cavities
    step: np.ndarray  # of those parameters' reals, toward their mean
    root: np.ndarray  # of their covariance
    slope: np.ndarray  # of their log density


class Propagation:
    """The coefficients are in the order of the target's shapes."""

    def __init__(self, target: Target, progress: Progress) -> None:
        self._progress = progress
        self._taken = count(1)  # passes, with those of all forks
        self.target = target
        population = target.population
        rows = target.rows.counted()
        parts = [design(population.counted())]
        size = float(target.likelihood.predictor_size(rows.response, rows.weights)) or 1.0
        sds = {name: np.ravel(sd) for name, sd in target.wide_scales.items()}
        shrunk = len(target.layout.shrunk)
        plausible = size / np.sqrt(rows.mean_squares()[target.layout.shrunk])
        # Where the rows allow it the start is hardly shrunk, so that no signal can hide.
        sds["weight"] = plausible / np.sqrt(shrunk if len(rows) < 2 * shrunk else 1)
        widths = block_widths(target).items()
        variances = np.concatenate([np.broadcast_to(sds[x], width) for x, width in widths]) ** 2
        self.sites = Normals(np.zeros(len(variances)), variances)

        typical = float(np.median(plausible)) if shrunk else size
        has_scales = shrunk or target.layout.smooths
        self.shrinkage = Shrinkage(target, variances, typical) if has_scales else None
        self.levels = []
        for term, membership in zip(
            target.layout.group_terms, rows.inputs.memberships, strict=True
        ):
            levels = Levels(term, sds[term.name].item(), sum(map(len, parts)))
            self.levels.append(levels)
            parts.append(levels.columns(membership))
        columns = np.concatenate(parts) if self.levels else parts[0]
        kind = NormalRows if target.likelihood.gaussian else QuadratureRows
        self.rows: RowFactors = kind(target.likelihood, rows, columns)
        self.columns = jax.device_put(self.rows.columns)
        width, length = self.columns.shape
        self._form_type = Wide if length < width else Tall
        self._is_long = length > _LONG * width
        self.is_costly = self._is_long and length * (width + _ROW_COST) > _AFFORDABLE
        self.is_crowded = rows.weights.sum() < _CROWDED * width

        guess = target.likelihood.guess_parameters(jax.device_put(size / 2))
        self.reals = np.asarray(reals_of(target.likelihood, guess))
        nothing = np.zeros(length)
        vague = Predictors(nothing, nothing + size**2 * (not self.rows.is_exact), 0.0)
        first = self.rows.sites(self.reals, RowSites(nothing, nothing, None, None, None), vague)
        self.row_sites = first._replace(coupling=0 * first.coupling, slope=0 * first.slope)
        self.form: Form = self._form_type.of(self.columns, self.row_sites)
        self._prior_slope = self._prior_hessian = np.zeros(())
        self._damping = _DAMPING[1]
        self._last_move = np.zeros(width)
        self._long_damping = 1.0  # long rows take full steps for as long as those do well
        self._stride = 1.0  # a further damping of the likelihood's parameters
        self._last_step = np.zeros(len(self.reals))
        self._is_held = False
        self._rows_rest = self.rows.is_exact and not len(self.reals)
        self.passes = 0
        self.is_settled = False
        self.belief = self._believe()
        self.change = np.inf  # the largest that the last pass called for, in sds

    def settle(self, most: int, tolerance: float = TOLERANCE) -> None:
        """In so many passes at most."""
        for _ in range(most):
            self._advance()
            self.is_settled = bool(self.change < tolerance)
            if self.is_settled or np.isnan(self.change):
                return

    @property
    def size(self) -> Normals:
        """The posterior moments of the prior's log size."""
        return self.shrinkage.size if self.shrinkage else Normals(0.0, 0.0)

    def fork(self) -> "Propagation":
        """One that goes on by itself. Arrays are shared, as none is changed in place."""
        other = copy(self)
        other.shrinkage = self.shrinkage and self.shrinkage.fork()
        other.levels = [levels.fork() for levels in self.levels]
        return other

    def hold(self, reals: np.ndarray) -> None:
        """From now on, the passes are given these values of the likelihood's parameters."""
        self._is_held = True
        self._start_anew()
        self._update_rows(reals - self.reals, 1.0)
        self.belief = self._believe()

    def confine(self, window: Window) -> None:
        """Likewise for a range of the prior's size."""
        assert self.shrinkage
        self.shrinkage.window = window
        self._rows_rest |= self.is_costly
        self._start_anew()

    def _start_anew(self) -> None:
        self._damping = _DAMPING[1]
        self.change = np.inf
        self.is_settled = False

    def _advance(self) -> None:
        self.passes += 1
        taken = next(self._taken)
        self._progress("passing", taken, max(10, 2 * taken))
        before = self.belief.coefficients
        for _ in range(_MOST_INNER if self._is_long else 1):
            changes = self._update_coefficients()
            if not self._is_long:
                break
            self.belief = self._believe()
            if changes.max() < TOLERANCE / 2:
                break
        step = self.belief.step * (not self._rows_rest)
        damping = self._long_damping if self._is_long else self._damping
        self._stride = min(1.0, self._stride * (0.5 if step @ self._last_step < 0 else 1.3))
        self._last_step = step
        self._update_rows(self._stride * damping * step, damping)
        self.belief = self._believe()
        after = self.belief.coefficients
        changes = np.maximum(changes, _distances(before, after) / damping)
        sds = np.linalg.norm(self.belief.root, axis=1)
        change = max(changes.max(), np.abs(step / (sds + 1e-300)).max(initial=0.0))
        if change > 0.8 * self.change and self.passes > 3:  # as where a level has few rows
            self._long_damping = max(0.7 * self._long_damping, 3 * _DAMPING[0])
        self.change = change

    def tilted(self) -> Normals:
        """Each coefficient's moments under its own exact prior."""
        mean, variance = (x.copy() for x in self.belief.coefficients)
        for factor in filter(None, [self.shrinkage, *self.levels]):
            own = self.belief.cavities.take(factor.places)
            mean[factor.places], variance[factor.places] = factor.tilt(own, self.reals)
        return Normals(mean, variance)

    def log_likelihood(self, coefficients: np.ndarray, reals: np.ndarray) -> np.ndarray:
        """Of each draw, up to a constant."""
        parts = blocks(len(reals), self.columns.shape[1], _DRAWN_CELLS)
        predictors = ((coefficients[x] @ self.rows.columns, reals[x]) for x in parts)
        return np.concatenate([self.rows.log_likelihood(*pair) for pair in predictors])

    def log_sites(self, coefficients: np.ndarray, reals: np.ndarray) -> np.ndarray:
        """The same by the sites of long rows, at no cost for each row."""
        assert isinstance(self.form, Tall)
        gram, pulls = jax.device_get(self.form)
        shifts = reals - self.reals
        pull = pulls[:, 0] - shifts @ pulls[:, 1:].T - coefficients @ gram / 2
        slope = self.row_sites.slope - shifts @ self.row_sites.hessian / 2
        return np.vecdot(pull, coefficients) + np.vecdot(slope, shifts)

    def _update_coefficients(self) -> np.ndarray:
        """Damping the moments, and not the sites, lets a site that is nearly shut open at once."""
        now = self.belief.coefficients
        precision, pull = self.belief.cavities
        tilted = self.tilted()
        widest = 1 / (precision * (1 + _LEAST_PRECISION))
        goal = Normals(tilted.mean, np.clip(tilted.variance, 1e-200, widest))
        factors = filter(None, [self.shrinkage, *self.levels])
        own = np.concatenate([np.zeros(0, int), *(x.places for x in factors)])
        changes = np.zeros(len(precision))
        changes[own] = _distances(now, goal)[own]

        move = np.zeros(len(precision))
        move[own] = ((goal.mean - now.mean) / np.sqrt(np.maximum(goal.variance, now.variance)))[own]
        turns_back = move @ self._last_move < 0
        self._damping = np.clip(self._damping * (0.7 if turns_back else 1.05), *_DAMPING)
        self._last_move = move
        mean, variance = (x + self._damping * (y - x) for x, y in zip(now, goal, strict=True))
        site_variance = variance / np.maximum(1 - precision * variance, _LEAST_PRECISION / 2)
        site_mean = mean + site_variance * (precision * mean - pull)
        self.sites = Normals(*(x.copy() for x in self.sites))
        self.sites.mean[own] = site_mean[own]
        self.sites.variance[own] = site_variance[own]
        return changes

    def _update_rows(self, step: np.ndarray, damping: float) -> None:
        """After this step of the likelihood's parameters."""
        if self._rows_rest:
            return
        belief = self.belief
        self.reals = self.reals + step
        old = self.row_sites.recentred(step)
        mean = belief.coefficients.mean + belief.marginals.response @ (belief.step - step)
        predictors = Predictors(
            mean @ self.rows.columns,
            np.asarray(self.form.row_variances(self.columns, belief.marginals)),
            belief.marginals.sharpness,
        )
        new = self.rows.sites(self.reals, old, predictors)
        if not self.rows.is_exact:
            new = RowSites(*(x + damping * (y - x) for x, y in zip(old, new, strict=True)))
        self.row_sites = new
        self.form = self._form_type.of(self.columns, new)
        _, self._prior_slope, self._prior_hessian = jax.device_get(
            expand_prior(self.target.likelihood, self.reals)
        )
        if self.shrinkage:
            self._prior_slope = self._prior_slope + self.shrinkage.slope

    def _believe(self) -> Belief:
        on_device = self.form.marginals(self.sites)
        marginals = jax.device_get(on_device._replace(for_rows=None))
        marginals = marginals._replace(for_rows=on_device.for_rows)
        if not np.isfinite(marginals.shift + marginals.variance).all():
            raise Breakdown
        coupling = np.asarray(self.form.pulls)[:, 1:]
        response = marginals.response
        slope = self.row_sites.slope + self._prior_slope
        slope = slope - (self.sites.mean + marginals.shift) @ coupling
        hessian = self.row_sites.hessian + self._prior_hessian - coupling.T @ response
        sizes, axes = np.linalg.eigh(np.nan_to_num(hessian))
        root = axes / np.sqrt(np.maximum(np.abs(sizes), _LEAST_CURVATURE)) * (not self._is_held)
        step = root @ (slope @ root)
        step /= max(1.0, np.abs(step).max(initial=0.0) / _LONGEST_STEP)

        shift = marginals.shift - response @ step
        extra = np.sum((response @ root) ** 2, axis=1)
        extra = np.minimum(extra, marginals.learned * self.sites.variance * 3 / 4)
        learned = marginals.learned - extra / self.sites.variance
        variance = marginals.variance + extra
        precision = np.maximum(learned / variance, 1e-100)
        mean = self.sites.mean + shift
        cavities = Cavities(precision, shift / self.sites.variance + precision * mean)
        return Belief(marginals, Normals(mean, variance), cavities, step, root, slope)


def _distances(first: Normals, second: Normals) -> np.ndarray:
    """The larger of the means' difference in sds, and the log ratio of the sds."""
    means = np.abs(first.mean - second.mean) / np.sqrt(np.maximum(first.variance, second.variance))
    return np.maximum(means, np.abs(np.log(first.variance / second.variance)) / 2)
