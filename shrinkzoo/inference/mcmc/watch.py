"""Whether a run that extends itself may stop, at little cost for each time that it may not."""

from collections.abc import Callable

import numpy as np

from shrinkzoo.inference.base import Quantities
from shrinkzoo.inference.engine.mixing import MAX_R_HAT, MIN_ESS, Mixing, measure_mixing
from shrinkzoo.inference.mcmc.trace import Trace
from shrinkzoo.models.joint import Draw

_GLOBALS = 5  # the last quantities, which include the global variables and are often the slowest
_SUSPECTS = 50
_APART = 1.5  # an R-hat that only chains in different places reach


class Watch:
    """It follows a few quantities: the globals, and the worst of the last full measurement.

    All are measured only once those few have mixed.
    """

    def __init__(self, quantities: Callable[[Draw], Quantities]) -> None:
        self._quantities = quantities
        self._places: np.ndarray | None = None
        self._draws = np.empty(0)  # of the few

    def measure(self, trace: Trace) -> tuple[list[str], Mixing]:
        """The names of all quantities, and their mixing."""
        quantities = self._quantities(trace.whole()[0])
        return quantities.names, measure_mixing(*quantities.parts)

    def check(self, trace: Trace, stop_if_apart: bool) -> tuple[list[str], Mixing] | None:
        """As `measure`, if the run may stop."""
        quantities = None
        if self._places is None:
            quantities = self._quantities(trace.whole()[0])
            self._follow(quantities, np.zeros(0, int))
        else:
            self._extend(trace.latest(), self._places)
        few = measure_mixing(self._draws)
        are_apart = stop_if_apart and np.any(few.r_hat[-_GLOBALS:] > _APART)
        if few.bad.any() and not are_apart:
            return None
        quantities = quantities or self._quantities(trace.whole()[0])
        mixing = measure_mixing(*quantities.parts)
        if mixing.good or are_apart:
            return quantities.names, mixing
        self._follow(quantities, _worst(mixing))
        return None

    def halve(self) -> None:
        """As the trace has been."""
        self._draws = self._draws[:, ::2]

    def _follow(self, quantities: Quantities, suspects: np.ndarray) -> None:
        self._places = np.union1d(suspects, np.arange(len(quantities.names))[-_GLOBALS:])
        self._draws = quantities.take(self._places)

    def _extend(self, draws: Draw | None, places: np.ndarray) -> None:
        if draws is not None:
            self._draws = np.concatenate([self._draws, self._quantities(draws).take(places)], 1)


def _worst(mixing: Mixing) -> np.ndarray:
    """The bad quantities that need the longest run."""
    bad = np.flatnonzero(mixing.bad)
    by_r_hat = (mixing.r_hat[bad] - 1) / (MAX_R_HAT - 1)
    by_ess = MIN_ESS / np.fmin(mixing.ess[bad], mixing.ess_tail[bad])
    return bad[np.argsort(-np.fmax(by_r_hat, by_ess))[:_SUSPECTS]]
