"""The shrinkage prior's factors. Each unit has one variance, and they share the global scales."""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, softmax

from shrinkzoo.inference.approx.ep.cloud import NODES, Cloud, moves, resample
from shrinkzoo.inference.approx.ep.gaussian import Cavities, Normals
from shrinkzoo.inference.approx.ep.scale_law import ScaleLaw, Table
from shrinkzoo.models.joint import Target
from shrinkzoo.runtime.memory import blocks

_NOISE_STEP = 0.005  # of a finite difference in its log
_LARGEST = 10.0  # a coefficient's prior sd, in units of a plausible one, at which sizes level off


class Window(NamedTuple):
    """The event that the prior's log size, plus normal noise, lies between two bounds."""

    lower: float = -np.inf
    upper: float = np.inf
    blur: float = 1.0  # the sd of that noise

    def log_chance(self, sizes: np.ndarray) -> np.ndarray:
        ends = np.array([self.lower - sizes, self.upper - sizes]) / self.blur
        nearer, farther = log_ndtr(np.where(ends[0] > 0, -ends, ends[::-1]))
        return nearer + np.log(_positive(-np.expm1(farther - nearer)))


class _Kind(NamedTuple):
    """Units whose variances have one law."""

    units: np.ndarray
    is_smooth: bool
    wide_variance: float | None = None  # of a smooth that is not shrunk


class Scales(NamedTuple):
    """Draws of all that is above the coefficients, but for the scales of units of one."""

    chosen: np.ndarray  # among the draws of the likelihood's parameters
    table: Table
    variances: np.ndarray  # (draws, the other units' coefficients)
    log_ratio: np.ndarray  # of their prior density to that from which they are drawn


class Shrinkage:
    """Its `places` are those of the shrunk coefficients, and then of any unshrunk smooths."""

    def __init__(self, target: Target, variances: np.ndarray, plausible: float) -> None:
        """Given the unshrunk coefficients' prior variances, and a plausible size of any."""
        layout = target.layout
        inputs = np.append(layout.shrunk, layout.unshrunk).astype(int)
        sizes = list(layout.groups.sizes or [1] * len(layout.shrunk))
        is_smooth = layout.in_smooths[layout.shrunk][np.cumsum(sizes, dtype=int) - 1]
        self._kinds = [_Kind(np.flatnonzero(is_smooth == x), x) for x in set(is_smooth.tolist())]
        self.places = np.arange(len(layout.shrunk))
        for basis in layout.smooths:
            if basis[0] in layout.unshrunk:
                own = np.flatnonzero(np.isin(inputs, basis))
                self._kinds.append(_Kind(np.array([len(sizes)]), True, variances[own[0]]))
                self.places = np.append(self.places, own)
                sizes.append(len(own))
        self._starts = np.cumsum(sizes) - sizes
        self._owners = np.repeat(np.arange(len(sizes)), sizes)
        plain = np.concatenate([[], *(x.units for x in self._kinds if not x.is_smooth)])
        self.is_single = np.isin(self._owners, plain) & (np.repeat(sizes, sizes) == 1)
        self.law = ScaleLaw(target)
        self._cloud = Cloud(np.zeros(self.law.num_globals))
        self._reads_noise = "noise" in target.likelihood.parameter_names
        self.slope = np.zeros(0)  # of the log evidence, in the likelihood's reals
        self.window = Window()  # to which the global scales are confined
        self.size = Normals(0.0, 0.0)  # the posterior moments of the prior's log size
        self._largest = _LARGEST * plausible

    def fork(self) -> "Shrinkage":
        other = copy(self)
        other.law = copy(self.law)
        other._cloud = copy(self._cloud)
        return other

    def tilt(self, cavities: Cavities, reals: np.ndarray) -> Normals:
        """The moments under the exact prior, with the global scales integrated out."""
        repeated = np.tile(reals, (NODES, 1))
        for is_last in moves():
            nodes, log_widths = self._cloud.nodes()
            table = self.law.adapt(repeated, nodes, cavities)
            evidence = self._evidence(cavities)
            log_weights = log_widths + self._log_prior(table) + self._total(evidence, table)
            if is_last or not self._cloud.move(log_weights):
                break

        self.slope = np.zeros(len(reals))
        if self._reads_noise and len(reals):
            noisier = self.law.table(repeated + _NOISE_STEP, nodes)
            changed = log_widths + self._log_prior(noisier) + self._total(evidence, noisier)
            self.slope += (logsumexp(changed) - logsumexp(log_weights)) / _NOISE_STEP

        weights = softmax(log_weights)
        sizes = self._log_sizes(table)
        self.size = Normals(weights @ sizes, weights @ (sizes - weights @ sizes) ** 2)
        chances = np.empty(evidence.shape)
        for kind in self._kinds:
            likelihoods, masses, _ = _balanced(evidence[kind.units], self._masses(kind, table))
            chances[kind.units] = likelihoods * (
                weights / _positive(likelihoods @ masses.T) @ masses
            )
        chances = (chances / chances.sum(1, keepdims=True))[self._owners]
        variances = self.law.variances / (1 + cavities.precision[:, None] * self.law.variances)
        means = cavities.pull[:, None] * variances
        mean = np.vecdot(chances, means)
        return Normals(mean, np.vecdot(chances, variances + (means - mean[:, None]) ** 2))

    def draw(
        self, cavities: Cavities, centre: np.ndarray, reals: np.ndarray, rng: np.random.Generator
    ) -> Scales:
        """One for each draw of the likelihood's `reals`, whose mean is `centre`."""
        count = len(reals)
        nodes, log_widths = self._cloud.nodes(count)
        evidence = self._evidence(cavities)
        table = self.law.table(reals, nodes)
        # Those draws have already heard what the prior says of them.
        gain = self._total(evidence, table) - (reals - centre) @ self.slope
        log_weights = log_widths + self._log_prior(table) + gain
        chosen = resample(log_weights, count, rng)
        table = table.take(chosen)
        log_ratio = logsumexp(log_weights) - gain[chosen]

        others = self._owners[~self.is_single]
        variances = np.empty((count, len(others)))
        for kind in self._kinds:
            with np.errstate(divide="ignore"):
                log_masses = np.log(self._masses(kind, table))
            for unit in np.intersect1d(kind.units, others):
                logits = log_masses + evidence[unit]
                levels = (rng.permutation(count) + 0.5) / count
                picked = np.sum(softmax(logits, axis=1).cumsum(1)[:, :-1] < levels[:, None], axis=1)
                variances[:, others == unit] = self.law.variances[picked, None]
                log_ratio += logsumexp(logits, axis=1) - evidence[unit, picked]
        return Scales(chosen, table, variances, log_ratio)

    def _log_sizes(self, table: Table) -> np.ndarray:
        """Of the root mean square of a coefficient under the prior, with heavy tails cut off."""
        variances = self.law.variances / (1 + self.law.variances / self._largest**2)
        return np.log(_positive(table.masses @ variances / _positive(table.masses.sum(1)))) / 2

    def _log_prior(self, table: Table) -> np.ndarray:
        return table.log_prior + self.window.log_chance(self._log_sizes(table))

    def _evidence(self, cavities: Cavities) -> np.ndarray:
        """Its log, for each unit and variance."""
        return np.add.reduceat(cavities.log_evidence(self.law.variances), self._starts)

    def _masses(self, kind: _Kind, table: Table) -> np.ndarray:
        if kind.wide_variance:
            own = self.law.roughened(np.array([kind.wide_variance]))
            return np.broadcast_to(own, table.masses.shape)
        if kind.is_smooth:
            return table.masses @ self.law.roughened(self.law.variances)
        return table.masses

    def _total(self, evidence: np.ndarray, table: Table) -> np.ndarray:
        """The log evidence of all units, for each row of the table."""
        total = np.zeros(len(table.masses))
        for kind in self._kinds:
            own = self._masses(kind, table)
            for part in blocks(len(kind.units), len(own)):
                likelihoods, masses, log_factors = _balanced(evidence[kind.units[part]], own)
                total += np.log(_positive(likelihoods @ masses.T)).sum(0) + log_factors.sum()
        return total


def _balanced(evidence: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, ...]:
    """Likelihoods and masses of at most 1, and the log of what that takes off each product."""
    most = masses.max(0)
    with np.errstate(divide="ignore"):
        logs = evidence + np.log(most)
    log_factors = logs.max(1)
    return np.exp(logs - log_factors[:, None]), masses / _positive(most), log_factors


def _positive(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 1e-300)
