"""Strata of the posterior along one hyperparameter, each with sites of its own.

One Gaussian cannot serve all values of a hyperparameter that is poorly determined, as the noise or
the prior's size is on wide data. So the passes are repeated with it held at several values, where
the slope of their evidence is that of its log density. Its quantiles then cut the strata.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from shrinkzoo.inference.approx.ep.cloud import effective_size
from shrinkzoo.inference.approx.ep.draws import COUNT, Proposal, sample
from shrinkzoo.inference.approx.ep.passes import Propagation
from shrinkzoo.inference.approx.ep.sequence import Variates
from shrinkzoo.inference.approx.ep.shrinkage import Window

STRATA = 8
_WIDE_PARAMETER = 0.1  # an sd on the real line, above which it is not taken to be Gaussian
_WIDE_SIZE = 0.2  # likewise for the log of the prior's size
_DEPTH = 6.0  # nats below its mode, to which a density is followed
_MOST_STEPS = 16  # either way
_ON_THE_WAY = 10, 0.05  # the most passes at each value, and their tolerance
_IN_A_STRATUM = 0.03  # the tolerance
_FINE = 2000  # points at which the density is interpolated
_WIDEST_BLUR = 0.15
_FEWEST_EFFECTIVE = 15  # draws, from which their mean ratio is a better guide than the slopes


class Strata:
    """As it is, all have one state."""

    is_open = False  # whether the hyperparameter's density has no end in sight

    def __init__(self, state: Propagation, most_passes: int) -> None:
        self._state = state
        self._most_passes = most_passes

    @cached_property
    def states(self) -> list[Propagation]:
        if not self._state.is_settled:
            self._state.settle(self._most_passes - self._state.passes)
        return [self._state] * STRATA

    def propose(self, number: int, rng: np.random.Generator) -> Proposal:
        return Proposal.gaussian(self.states[number], rng)


class _Stop(NamedTuple):
    """On the way along a hyperparameter."""

    value: float
    state: Propagation
    slope: float  # of the log density
    log_density: float = np.nan  # by importance sampling, where that is to be had

    def rise_to(self, other: "_Stop") -> float:
        sampled = other.log_density - self.log_density
        by_slopes = (other.value - self.value) * (self.slope + other.slope) / 2
        return by_slopes if np.isnan(sampled) else sampled


class _Profiled(Strata, ABC):
    def _profile(self, centre: float, sd: float) -> None:
        first = self._stop(self._state.fork(), centre)
        self._stops = [*self._walk(first, -sd)[::-1], first, *self._walk(first, sd)]
        values = np.array([stop.value for stop in self._stops])
        rises = np.cumsum([0.0, *(x.rise_to(y) for x, y in pairwise(self._stops))])
        self._grid = np.linspace(values[0], values[-1], _FINE)
        slopes = np.interp(self._grid, values, [stop.slope for stop in self._stops])
        smooth = slopes.cumsum() * np.ptp(values) / _FINE
        lacking = rises - np.interp(values, self._grid, smooth)
        log_density = smooth + np.interp(self._grid, values, lacking)
        self._log_density = log_density - log_density.max()
        self.is_open = not self._log_density[-1] < -_DEPTH / 2

    @abstractmethod
    def _stop(self, state: Propagation, value: float) -> _Stop:
        """With the state settled at this value."""

    @abstractmethod
    def _confine(self, state: Propagation, number: int) -> None:
        """To one stratum."""

    @cached_property
    def states(self) -> list[Propagation]:
        states = []
        for number, middle in enumerate(self._quantiles(np.arange(STRATA) + 0.5)):
            nearest = np.argmin([abs(stop.value - middle) for stop in self._stops])
            states.append(self._stops[nearest].state.fork())
            self._confine(states[-1], number)
            states[-1].settle(1 + self._most_passes // 4, _IN_A_STRATUM)
        return states

    def _quantiles(self, strata: np.ndarray) -> np.ndarray:
        """With so many strata below them."""
        cumulative = np.exp(self._log_density).cumsum()
        return np.interp(strata / STRATA, cumulative / cumulative[-1], self._grid)

    def _walk(self, last: _Stop, step: float) -> list[_Stop]:
        """Outward from this one, in steps of about an sd."""
        stops = []
        depth = 0.0
        for _ in range(_MOST_STEPS):
            stop = self._stop(last.state.fork(), last.value + step)
            if not np.isfinite(stop.slope):
                break
            stops.append(stop)
            depth = max(depth - last.rise_to(stop), 0.0)
            if depth > _DEPTH:
                break
            step *= np.clip((abs((stop.slope - last.slope) * step) + 1e-9) ** -0.5, 0.5, 1.4)
            last = stop
        return stops


class _AlongParameter(_Profiled):
    """The likelihood's only one."""

    def __init__(self, state: Propagation, most_passes: int, sd: float) -> None:
        super().__init__(state, most_passes)
        self._profile(state.reals[0], min(sd, 0.5))

    def propose(self, number: int, rng: np.random.Generator) -> Proposal:
        reals = self._quantiles(number + (rng.permutation(COUNT) + rng.random()) / COUNT)
        return Proposal(reals[:, None], np.interp(reals, self._grid, self._log_density))

    def _stop(self, state: Propagation, value: float) -> _Stop:
        state.hold(np.array([value]))
        state.settle(*_ON_THE_WAY)
        return _Stop(value, state, state.belief.slope[0])

    def _confine(self, state: Propagation, number: int) -> None:
        state.hold(self._quantiles(np.array([number + 0.5])))


class _AlongSize(_Profiled):
    """The log of the prior's size, which is a function of its global scales.

    The slope is a sum over all coefficients, in which small errors add up, so draws correct it.
    """

    def __init__(self, state: Propagation, most_passes: int, rng: np.random.Generator) -> None:
        super().__init__(state, most_passes)
        sd = state.size.variance**0.5
        self._blur = min(sd / 2, _WIDEST_BLUR)
        self._rng = rng
        self._profile(state.size.mean, min(sd, 0.4))

    def _stop(self, state: Propagation, value: float) -> _Stop:
        state.confine(Window(value, value + 1e-3 * self._blur, self._blur))
        state.settle(*_ON_THE_WAY)
        (variates,) = Variates.in_batches(len(state.sites.mean), COUNT, 1, self._rng)
        ratios = sample(state, Proposal.gaussian(state, self._rng), variates, self._rng).log_ratio
        log_density = logsumexp(ratios) if effective_size(ratios) > _FEWEST_EFFECTIVE else np.nan
        return _Stop(value, state, (state.size.mean - value) / self._blur**2, log_density)

    def _confine(self, state: Propagation, number: int) -> None:
        edges = [-np.inf, *self._quantiles(np.arange(1, STRATA)), np.inf]
        state.confine(Window(edges[number], edges[number + 1], self._blur))


def stratify(state: Propagation, most_passes: int, rng: np.random.Generator) -> Strata:
    """Along whichever is the less determined, given a state that has had its first passes."""
    size_sd = state.size.variance**0.5
    if len(state.reals) == 1 and not state.is_costly:
        sd = abs(state.belief.root.item())
        is_noise_open = state.is_crowded and "noise" in state.target.likelihood.parameter_names
        if is_noise_open or sd > max(_WIDE_PARAMETER, size_sd):
            return _AlongParameter(state, most_passes, sd)
    if size_sd > (1e-3 if state.is_crowded else _WIDE_SIZE):
        if state.is_costly:  # whose rows will rest
            state.settle(most_passes * (not state.is_settled))
        return _AlongSize(state, most_passes, rng)
    return Strata(state, most_passes)
