"""Densities on the real line as tables, fine near their mode and coarse in their far tails."""

from typing import NamedTuple, Self

import numpy as np

from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    HALF,
    NUM_GUIDES,
    PARAMETER,
    SCALE,
    STEP,
    UNIT,
    Prior,
)

OFFSETS = UNIT * np.sinh(STEP * np.arange(-HALF, HALF + 1))
FARTHEST = 45.0  # a log scale beyond this is as good as zero or infinity
IMPOSSIBLE = -1e30  # a log density that can still be interpolated
_SPACING = 0.025  # of the grid on which two densities are convolved


class Table(NamedTuple):
    centre: float
    log_density: np.ndarray  # at centre + OFFSETS

    @classmethod
    def of(cls, places: np.ndarray, log_density: np.ndarray) -> Self:
        """From values at ascending places."""
        usable = np.abs(places) < FARTHEST
        places = places[usable]
        log_density = np.maximum(log_density[usable], IMPOSSIBLE)
        # A density that is flat on one side, as ard's is, has its centre where it turns.
        nearly_highest = places[log_density >= log_density.max() - 1e-4]
        centre = float(nearly_highest[np.abs(nearly_highest).argmin()])
        return cls(centre, np.interp(centre + OFFSETS, places, log_density, *[IMPOSSIBLE] * 2))

    @property
    def nodes(self) -> np.ndarray:
        return self.centre + OFFSETS

    def at(self, places: np.ndarray) -> np.ndarray:
        return np.interp(places - self.centre, OFFSETS, self.log_density, IMPOSSIBLE, IMPOSSIBLE)

    def masses(self) -> np.ndarray:
        """Between neighbouring nodes."""
        return np.diff(OFFSETS) * np.exp((self.log_density[1:] + self.log_density[:-1]) / 2)

    def lowest(self) -> tuple[int, float]:
        """Its first node, and the mass that an exponential tail has below that."""
        first = int(np.argmax(self.log_density > IMPOSSIBLE))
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
        total = _SPACING * np.convolve(densities[0], densities[1])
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


def global_table(prior: Prior, index: int, globals: np.ndarray) -> Table:
    """Of one global variable, given the others."""
    tie = prior["noise_power"] * globals[PARAMETER] if index == SCALE else 0.0
    return Table(prior["centres"][index] + tie, prior["log_densities"][index])


def set_locals(prior: Prior, table: Table) -> None:
    """From the table of log λ. What lies below it is kept at its lowest node."""
    masses = table.masses()
    first, below = table.lowest()
    masses[first] += below
    cumulative = np.concatenate([[0.0], masses.cumsum()])
    prior["has_locals"] = True
    prior["local_centre"] = table.centre
    prior["local_log_density"] = table.log_density - np.log(cumulative[-1])
    prior["cumulative"] = cumulative / cumulative[-1]
    prior["squares"] = np.exp(2 * table.nodes)
    evenly = np.arange(NUM_GUIDES) / NUM_GUIDES
    prior["guide"] = np.searchsorted(prior["cumulative"], evenly, side="right") - 1


def is_in_range(search: Search) -> bool:
    """Whether the tables reach the scales that these data call for, as they do if standardized."""
    expansion = search.best.expansion
    log_errors = -np.log(search.glm.curvature(expansion)) / 2
    log_noise = np.log(expansion.parameters.get("noise", 1.0))
    sizes = np.abs([log_errors, log_errors - log_noise, 0 * log_errors + log_noise])
    return bool(sizes.max() < FARTHEST - 10)
