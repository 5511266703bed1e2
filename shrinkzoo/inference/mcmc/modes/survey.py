"""What a sampler knows of a linear model's posterior before it starts."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from shrinkzoo.inference.glm.fitting import Estimate, Glm
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.inference.mcmc.modes.jumps import Mode, Modes
from shrinkzoo.inference.mcmc.modes.places import Place, climb, place_of
from shrinkzoo.models.joint import Target
from shrinkzoo.runtime.parallel import one_blas_thread

_MAX_MODES = 4
_ALL_REDRAWN = 100  # weights, up to which a jump draws them all anew


class Landmarks(NamedTuple):
    starts: Place  # stacked: the best sparse fit, and the least shrunk one
    modes: Modes | None  # if collinear predictors matter together; the last is without them

    def start(self, chain: Any) -> tuple[Any, Place]:
        """Whether this chain has a place to start from, and which.

        Odd chains start heavily shrunk: in the mode that is, or else as their sampler sees fit.
        """
        is_even = chain % 2 == 0
        place = jax.tree.map(lambda stacked: stacked[chain // 2 % 2], self.starts)
        if self.modes is None:
            return is_even, place
        shrunk = jax.tree.map(lambda stacked: stacked[-1], self.modes.each.place)
        return True, optax.tree.where(is_even, place, shrunk)


def has_modes(landmarks: Landmarks | None) -> bool:
    return landmarks is not None and landmarks.modes is not None


@one_blas_thread()
def search_for(target: Target) -> Search | None:
    """None for a network or a hierarchical model, and where an earlier posterior is the prior."""
    is_plain = target.model.terms and not (target.change or target.layout.is_hierarchical)
    return Search(Glm.of(target)) if is_plain else None


@one_blas_thread()
def find_landmarks(target: Target, search: Search | None) -> Landmarks | None:
    if search is None:
        return None
    glm = search.glm
    least_shrunk = search.best if target.point_masses else search.full or search.best
    starts = _stacked([place_of(target, glm, x) for x in (search.best, least_shrunk)])
    ladder = search.ladder()
    if len(ladder) == 1 or target.prior.flat:
        return Landmarks(starts, None)
    kept = np.unique(np.linspace(0, len(ladder) - 1, _MAX_MODES).round().astype(int))
    redrawn = _redrawn(target, search)
    modes = [_mode(target, glm, ladder[rung], redrawn) for rung in kept]
    return Landmarks(starts, Modes(_stacked(modes), redrawn))


def _redrawn(target: Target, search: Search) -> np.ndarray:
    glm = search.glm
    if target.num_weights <= _ALL_REDRAWN:
        return np.arange(glm.matrix.shape[1])
    sizes = [*(target.layout.groups.sizes or [1] * glm.num_shrunk), len(glm.wide)]
    units = np.repeat(np.arange(len(sizes)), sizes)
    return np.flatnonzero(np.isin(units, units[search.best.columns]))


def _mode(target: Target, glm: Glm, start: Estimate, redrawn: np.ndarray) -> Mode:
    place, estimate = climb(target, glm, start)
    expansion = estimate.expansion
    information = glm.information(expansion, redrawn)
    return Mode(place, expansion.parameters, information, glm.curvature(expansion))


def _stacked[T](trees: list[T]) -> T:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
