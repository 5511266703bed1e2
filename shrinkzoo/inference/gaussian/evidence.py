"""The evidence p(y) of a linear-Gaussian model whose shrunk weights share one prior sd.

The weights are integrated out in closed form. A learned sd and a learned noise are integrated by
the trapezoidal rule over their logarithms, on grids that close in on the mass.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from shrinkzoo.inference.gaussian.linalg import weighted_table
from shrinkzoo.models.joint import Target
from shrinkzoo.models.likelihoods.normal import NormalLikelihood
from shrinkzoo.models.priors.base import SdLaw

_REACH = 50.0  # how far a logarithm is searched, either way
_DEPTH = 25.0  # how far below its peak a log integrand is followed
# Numbers of grid points.
_COARSE = 65
_INNER = 129
_OUTER = 513
_CELLS = 4_000_000  # held at once


class Profile(NamedTuple):
    """p(y | noise) for each of several ratios of the prior sd to the noise."""

    rows: float
    volume: np.ndarray  # half the log determinant that the shrunk weights add
    least: np.ndarray  # the misfit that the wide weights cannot remove
    spreads: np.ndarray  # the variances that they add, along their own axes
    squares: np.ndarray  # and y's squares along those

    def log_density(self, log_noise: np.ndarray) -> np.ndarray:
        """For log noises of shape (ratios, any)."""
        variance = np.exp(2 * log_noise)
        total = self.rows * np.log(2 * np.pi * variance) + self.least[:, None] / variance
        for eigenvalue, square in zip(
            self.spreads.T[..., None], self.squares.T[..., None], strict=True
        ):
            total += np.log1p(eigenvalue / variance) + square / (variance + eigenvalue)
        return -total / 2 - self.volume[:, None]


class Spectrum(NamedTuple):
    """The wide columns, times their prior sds, and y: along the shrunk columns' axes, and off."""

    rows: float
    singular: np.ndarray
    along: np.ndarray
    off: np.ndarray

    @classmethod
    def of(cls, target: Target) -> "Spectrum":
        count = len(target.layout.shrunk)
        weights = np.asarray(target.rows.weights)
        table = weighted_table(target)
        wide = [target.wide_scales[x] for x in target.shapes if x not in target.shrunk_shapes]
        table[:, count:] *= np.concatenate([*map(np.ravel, wide), [1.0]])
        table = np.linalg.qr(table, mode="r") if len(table) > table.shape[1] else table
        axes, singular, _ = np.linalg.svd(table[:, :count], full_matrices=False)
        along = axes.T @ table[:, count:]
        padding = np.zeros((along.shape[1], along.shape[1]))
        off = np.linalg.qr(np.vstack([table[:, count:] - axes @ along, padding]), mode="r")
        return cls(float(weights.sum()), singular, along, off)

    def profile(self, log_ratios: np.ndarray) -> Profile:
        parts = []
        cells = len(log_ratios) * (self.along.size + self.off.size)
        for block in np.array_split(log_ratios, min(len(log_ratios), 1 + cells // _CELLS)):
            stretch = 1 + np.exp(2 * block)[:, None] * self.singular**2
            off = np.broadcast_to(self.off, (len(block), *self.off.shape))
            root = np.linalg.qr(np.hstack([self.along / stretch[..., None] ** 0.5, off]), "r")
            axes, sizes, _ = np.linalg.svd(root[:, :-1, :-1])
            squares = np.einsum("bi,bij->bj", root[:, :-1, -1], axes) ** 2
            parts.append((np.log(stretch).sum(1) / 2, root[:, -1, -1] ** 2, sizes**2, squares))
        return Profile(self.rows, *map(np.concatenate, zip(*parts, strict=True)))

    def log_evidence(self, sd: SdLaw, noise: SdLaw) -> float:
        def given(log_sds: np.ndarray, log_noises: np.ndarray) -> np.ndarray:
            log_sds, log_noises = np.broadcast_arrays(log_sds, log_noises)
            return self.profile((log_sds - log_noises)[0]).log_density(log_noises.T).T

        unit = np.log(np.linalg.norm(np.append(self.along[:, -1], self.off[:, -1])) or 1.0)
        reach = np.log(self.singular.max(initial=0.0) or 1.0)
        if not callable(sd):
            if not callable(noise):
                return float(given(np.log([[sd]]), np.log([[noise]]))[0, 0])
            return float(_integrate(lambda x: given(np.log(sd), x) + noise(x), [unit], _OUTER)[0])
        if not callable(noise):
            centre = [unit - reach]
            return float(_integrate(lambda x: given(x, np.log(noise)) + sd(x), centre, _OUTER)[0])

        def over_noise(log_ratios: np.ndarray) -> np.ndarray:
            """At one ratio the noise has one narrow peak; at one sd it may trace a thin ridge."""
            profile = self.profile(log_ratios[0])
            centres = np.full(log_ratios.size, unit)
            return _integrate(
                lambda x: profile.log_density(x) + noise(x) + sd(x + log_ratios.T), centres, _INNER
            )[None]

        return float(_integrate(over_noise, [-reach], _OUTER)[0])


def noise_law(target: Target) -> SdLaw | None:
    """None unless the target is a linear model with Gaussian noise."""
    if target.model.terms and isinstance(target.likelihood, NormalLikelihood):
        return target.likelihood.noise_law()
    return None


def log_evidence(target: Target) -> float | None:
    """In the target's units. None where there is no closed form for the weights."""
    sd = target.prior.common_sd()
    noise = noise_law(target)
    if sd is None or noise is None:
        return None
    return Spectrum.of(target).log_evidence(sd if target.shrunk_shapes else 1.0, noise)


def _integrate(
    log_integrand: Callable[[np.ndarray], np.ndarray], centres: np.ndarray | list[float], count: int
) -> np.ndarray:
    """The log of one integral per centre. The integrand maps a grid with a row for each."""
    low = np.subtract(centres, _REACH)
    high = np.add(centres, _REACH)
    for _ in range(12):
        grid = np.linspace(low, high, _COARSE, axis=1)
        values = log_integrand(grid)
        inside = values >= values.max(1, keepdims=True) - _DEPTH
        first = inside.argmax(1)
        last = _COARSE - 1 - inside[:, ::-1].argmax(1)
        low, high = np.take_along_axis(
            grid, np.stack([first - 1, last + 1], 1).clip(0, _COARSE - 1), 1
        ).T
        if (last - first > _COARSE // 4).all():
            break
    values = log_integrand(np.linspace(low, high, count, axis=1))
    return logsumexp(values, axis=1) + np.log(np.maximum(high - low, 1e-300) / (count - 1))
