"""R-hat and the effective sample size of many series at once, as NumPyro estimates them.

Geyer's sum of autocorrelations mostly ends within a few lags, so those are computed one by one.
"""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpyro.diagnostics import effective_sample_size

_DIRECT_PAIRS = 32  # of lags, beyond which a Fourier transform is quicker
_FOURIER_CELLS = 500_000  # that are transformed at once


class Series(ABC):
    """Values on axes (quantity, chain, draw), in two chains or more."""

    shape: tuple[int, ...]
    means: np.ndarray  # (quantity, chain)

    @abstractmethod
    def lagged_products(self, lag: int) -> np.ndarray:
        """For each quantity, the sum over all chains of the products of deviations `lag` apart."""

    @abstractmethod
    def take(self, chosen: np.ndarray) -> Self:
        """The quantities that a mask marks."""

    @abstractmethod
    def to_dense(self) -> np.ndarray: ...

    def r_hat(self) -> np.ndarray:
        within, total = self._variances()
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.sqrt(total / within)

    def ess(self) -> np.ndarray:
        """NaN for a constant."""
        _, chains, length = self.shape
        count = chains * length
        most = count * np.log10(count)  # antithetic chains overshoot
        with np.errstate(divide="ignore", invalid="ignore"):
            ess = count / self._autocorrelation_times()
        return np.where((ess <= 0) | (ess > most), most, ess)

    def _variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Within the chains, and in all."""
        _, chains, length = self.shape
        within = self.lagged_products(0) / (chains * (length - 1))
        return within, within * (length - 1) / length + self.means.var(1, ddof=1)

    def _autocorrelation_times(self) -> np.ndarray:
        """By Geyer's initial monotone sequence, of the sums of pairs of autocorrelations."""
        quantities, chains, length = self.shape
        within, total = self._variances()
        series = self
        places = np.arange(quantities)  # of those that are left in `series`

        def autocorrelation(lag: int) -> np.ndarray:
            covariance = series.lagged_products(lag) / (chains * length)
            return 1 - (within[places] - covariance) / total[places]

        times = np.where(total > 0, 1 + 2 * autocorrelation(1), np.nan)
        least = np.where(total > 0, np.inf, 0.0)
        for pair in range(1, min(length // 2, _DIRECT_PAIRS)):
            going = least > 0
            if not going.any():
                return times
            if going.mean() <= 0.5:
                series = series.take(going)
                places = places[going]
                least = least[going]
            both = autocorrelation(2 * pair) + autocorrelation(2 * pair + 1)
            least = np.fmin(least, np.maximum(both, 0))
            times[places] += 2 * least
        slow = np.flatnonzero(least > 0)
        size = max(1, _FOURIER_CELLS // (chains * length))
        for start in range(0, len(slow), size):
            chosen = np.isin(np.arange(len(places)), slow[start : start + size])
            values = np.moveaxis(series.take(chosen).to_dense(), 0, 2)
            times[places[chosen]] = chains * length / effective_sample_size(values)
        return times


class DenseSeries(Series):
    def __init__(self, deviations: np.ndarray, means: np.ndarray) -> None:
        self.shape = deviations.shape
        self.means = means
        self._deviations = deviations

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """It takes the array over."""
        means = values.mean(2)
        values -= means[..., None]
        return cls(values, means)

    def lagged_products(self, lag: int) -> np.ndarray:
        earlier = self._deviations[..., : self.shape[2] - lag]
        return np.vecdot(earlier, self._deviations[..., lag:]).sum(1)

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(self._deviations[chosen], self.means[chosen])

    def to_dense(self) -> np.ndarray:
        return self._deviations + self.means[..., None]


class SparseSeries(Series):
    """Zero but for `values`, at ascending `places` in the flattened array."""

    def __init__(self, shape: tuple[int, ...], places: np.ndarray, values: np.ndarray) -> None:
        self.shape = shape
        self._places = places
        self._values = values
        self._chain, self._draw = np.divmod(places, shape[2])
        self.means = self._by_chain(values) / shape[2]

    def lagged_products(self, lag: int) -> np.ndarray:
        length = self.shape[2]
        has_later = self._draw < length - lag
        has_earlier = self._draw >= lag
        later = self._places.searchsorted(self._places + lag).clip(max=len(self._places) - 1)
        is_paired = has_later & (self._places[later] == self._places + lag)
        products = self._by_chain(self._values * self._values[later] * is_paired)
        sums = self._by_chain(self._values * has_later + self._values * has_earlier)
        return np.sum(products - self.means * sums + (length - lag) * self.means**2, axis=1)

    def take(self, chosen: np.ndarray) -> Self:
        _, chains, length = self.shape
        quantity = self._chain // chains
        kept = chosen[quantity]
        dropped_before = np.cumsum(~chosen)[quantity[kept]]
        places = self._places[kept] - dropped_before * chains * length
        return type(self)((int(chosen.sum()), chains, length), places, self._values[kept])

    def to_dense(self) -> np.ndarray:
        values = np.zeros(self.shape)
        values.flat[self._places] = self._values
        return values

    def _by_chain(self, values: np.ndarray) -> np.ndarray:
        quantities, chains, _ = self.shape
        return np.bincount(self._chain, values, quantities * chains).reshape(quantities, chains)
