"""Densities on the real line as tables, fine near their mode and coarse in their far tails."""

from typing import NamedTuple, Self

import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import HALF, STEP, UNIT, LocalLaw

OFFSETS = UNIT * np.sinh(STEP * np.arange(-HALF, HALF + 1))
FARTHEST = 45.0  # a log scale beyond this is as good as zero or infinity
_IMPOSSIBLE = -1e30  # a log density that can still be interpolated
_SPACING = 0.025  # of the grid on which two densities are convolved
_GUIDES = 4096


class Table(NamedTuple):
    centre: float
    log_density: np.ndarray  # at centre + OFFSETS

    @classmethod
    def of(cls, places: np.ndarray, log_density: np.ndarray) -> Self:
        """From values at ascending places."""
        usable = np.abs(places) < FARTHEST
        places = places[usable]
        log_density = np.maximum(log_density[usable], _IMPOSSIBLE)
        # A density that is flat on one side, as ard's is, has its centre where it turns.
        nearly_highest = places[log_density > log_density.max() - 1e-3]
        centre = float(nearly_highest[np.abs(nearly_highest).argmin()])
        return cls(centre, np.interp(centre + OFFSETS, places, log_density, *[_IMPOSSIBLE] * 2))

    @property
    def nodes(self) -> np.ndarray:
        return self.centre + OFFSETS

    def at(self, places: np.ndarray) -> np.ndarray:
        return np.interp(places, self.nodes, self.log_density, _IMPOSSIBLE, _IMPOSSIBLE)

    def masses(self) -> np.ndarray:
        """Between neighbouring nodes."""
        return np.diff(OFFSETS) * np.exp((self.log_density[1:] + self.log_density[:-1]) / 2)

    def lowest(self) -> tuple[int, float]:
        """Its first node, and the mass that an exponential tail has below that."""
        first = int(np.argmax(self.log_density > _IMPOSSIBLE))
        if self.nodes[first] > 2 - FARTHEST:
            return first, 0.0
        slope = np.diff(self.log_density)[first] / np.diff(OFFSETS)[first]
        return first, float(np.exp(self.log_density[first]) / slope) if slope > 0 else np.nan

    def plus(self, other: "Table") -> "Table | None":
        """The law of a sum of independent variables. None if one is too narrow for the grid."""
        grid = _SPACING * np.arange(-round(2 * FARTHEST / _SPACING), round(FARTHEST / _SPACING))
        densities = []
        for table in (self, other):
            density = np.exp(table._extended(grid))
            expected = table.masses().sum()
            if abs(_SPACING * np.exp(table.at(grid)).sum() - expected) > 1e-3 * expected:
                return None
            densities.append(np.where(density > 1e-150, density, 0.0))
        total = _SPACING * np.convolve(*densities)
        places = 2 * grid[0] + _SPACING * np.arange(len(total))
        return Table.of(places[total > 0], np.log(total[total > 0]))

    def _extended(self, places: np.ndarray) -> np.ndarray:
        """With its exponential tail below the first node."""
        first, below = self.lowest()
        values = self.at(places)
        if below > 0:
            slope = np.exp(self.log_density[first]) / below
            tail = self.log_density[first] + slope * (places - self.nodes[first])
            values = np.where(places < self.nodes[first], tail, values)
        return values


NO_TABLE = Table(0.0, np.zeros_like(OFFSETS))


def local_law(table: Table | None) -> LocalLaw:
    """Of log λ; by None, λ is 1. What lies below the table is kept at its lowest node."""
    if table is None:
        return LocalLaw(False, *NO_TABLE, np.ones(1), np.ones(1), np.zeros(1, np.int64))
    masses = table.masses()
    first, below = table.lowest()
    masses[first] += below
    cumulative = np.concatenate([[0.0], masses.cumsum()])
    total = cumulative[-1]
    cumulative /= total
    guide = np.searchsorted(cumulative, np.arange(_GUIDES) / _GUIDES, side="right") - 1
    log_density = table.log_density - np.log(total)
    return LocalLaw(True, table.centre, log_density, cumulative, np.exp(2 * table.nodes), guide)
