"""The draws that a sampler has kept so far."""

from typing import Any

import jax
import numpy as np

from shrinkzoo.inference.base import KEPT_BYTES
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.models.packed import PackedDraws, count_stored, one_after_another

MAX_UNPACKED = 10_000_000  # coefficients × draws
# Small pieces are joined as they come, since the allocator would not give their memory back.
_MAX_LOOSE = 10_000_000  # values
_SINGLE_BYTES = 4  # for one draw of one coefficient
_EFFECT_BYTES = 20  # for one of a group-level effect, with its copies
_SPARSE_BYTES = 60  # for one that is not zero, with all its copies


class Trace:
    """Draws and their statistics on axes (chain, draw), which arrive in chunks.

    If `num_draws` of them would be large, those of a linear model's coefficients and local scales
    are packed as they come: without their zeros under a point mass, and else in float32.
    """

    def __init__(self, target: Target, num_draws: int) -> None:
        self.thin = 1
        self.length = 0  # of each chain, with the draws that were thinned away
        self._packs = _packs(target, num_draws)
        self._is_sparse = bool(target.point_masses)
        self._singles = [  # effects that are kept in float32, as no change of units will mix them
            name
            for name, shape in target.group_shapes.items()
            if shape[1] == 1 and shape[0] * num_draws > MAX_UNPACKED
        ]
        self._structure: Any = None
        self._pieces: list[list[Any]] = []  # for each array
        self._seen = 0  # pieces
        self._joined = 0  # likewise
        self._loose_values = 0  # of the largest array, in the pieces after those

    @property
    def stored_per_draw(self) -> float:
        """How many values a kept draw of the coefficients takes."""
        draws, _ = jax.tree.unflatten(self._structure, self._pieces)
        stored = sum(count_stored(x) for pieces in draws.weights.values() for x in pieces)
        return stored / sum(x.shape[0] * x.shape[1] for x in self._pieces[0])

    def append(self, draws: Draw, statistics: Arrays) -> None:
        count = statistics["diverging"].shape[1]
        first = -self.length % self.thin
        self.length += count
        if first >= count:
            return
        draws, statistics = jax.tree.map(lambda x: x[:, first :: self.thin], (draws, statistics))
        if self._packs:
            draws = draws._replace(
                weights=self._packed(draws.weights), local_scales=self._packed(draws.local_scales)
            )
        singles = {name: draws.weights[name].astype(np.float32) for name in self._singles}
        draws = draws._replace(weights=draws.weights | singles)
        arrays, self._structure = jax.tree.flatten((draws, statistics))
        self._pieces = self._pieces or [[] for _ in arrays]
        for pieces, array in zip(self._pieces, arrays, strict=True):
            pieces.append(array.copy())
        self._loose_values += max(map(count_stored, arrays))
        if self._loose_values > _MAX_LOOSE:
            self._join(self._joined)

    def latest(self) -> Draw | None:
        """The draws that were kept since this or `whole` was last called."""
        if self._seen == len(self._pieces[0]):
            return None
        self._join(self._seen)
        self._seen = self._joined
        return jax.tree.unflatten(self._structure, [pieces[-1] for pieces in self._pieces])[0]

    def whole(self) -> tuple[Draw, Arrays]:
        self._join(0)
        self._seen = 1
        return jax.tree.unflatten(self._structure, [pieces[0] for pieces in self._pieces])

    def halve(self) -> None:
        """Keep every other draw, of those so far and of those to come."""
        self.whole()
        for pieces in self._pieces:
            pieces[0] = pieces[0][:, ::2].copy()
        self.thin *= 2

    def _join(self, start: int) -> None:
        for pieces in self._pieces:  # in turn, so that only one array is ever held twice
            pieces[start:] = [one_after_another(pieces[start:])]
        self._joined = start + 1
        self._loose_values = 0

    def _packed(self, arrays: dict[str, Any]) -> dict[str, Any]:
        if "weight" not in arrays:
            return arrays
        packed = PackedDraws.of(np.asarray(arrays["weight"]), 2, self._is_sparse)
        return arrays | {"weight": packed}


def trace_memory(target: Target, first_draws: int, most_draws: int) -> float:
    """In bytes, with the copies that are made of it."""
    if target.layout.group_terms:
        effects = target.num_weights - target.population.num_weights
        own = _EFFECT_BYTES * effects * first_draws
        return own + trace_memory(target.population, first_draws, most_draws)
    if not _packs(target, first_draws):
        return KEPT_BYTES * target.num_weights * first_draws
    if not target.point_masses:
        # The coefficients in two units, and the local scales: twice, if they must be rearranged.
        copies = 4 if target.layout.unshrunk or target.layout.num_outputs > 1 else 3
        return copies * _SINGLE_BYTES * target.num_weights * most_draws
    # The rows can hardly call for more predictors than there are rows, but a fixed prior can.
    expected = (getattr(target.prior, "inclusion", None) or 0) * target.num_weights
    included = max(expected, len(target.rows) / 2 * target.layout.num_outputs)
    return _SPARSE_BYTES * min(included, target.num_weights) * first_draws


def _packs(target: Target, num_draws: int) -> bool:
    has_coefficients = bool(target.model.terms) and not target.change
    is_large = target.population.num_weights * num_draws > MAX_UNPACKED
    return has_coefficients and is_large and not target.layout.smooths
