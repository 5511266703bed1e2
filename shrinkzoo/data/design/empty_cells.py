"""Combinations of an interaction's levels that no training row has."""

from dataclasses import dataclass
from functools import cache
from itertools import islice, product
from math import prod

import numpy as np

from shrinkzoo.data.design.factors import CATEGORICAL, Factors, Term
from shrinkzoo.errors import listing

_SHOWN = 3


@dataclass(frozen=True)
class Cells:
    """Of an interaction of categories or two-valued numbers, in which some cell is empty."""

    factors: Term
    seen: list[list[float]]  # the `Factors.codes` of each combination that occurred

    def notice(self, factors: Factors) -> str:
        seen = set(map(tuple, self.seen))
        empty = (cell for cell in product(*self._values) if cell not in seen)
        count = prod(map(len, self._values)) - len(seen)
        shown = self._listing(factors, list(islice(empty, _SHOWN)), count)
        return (
            f"The interaction {':'.join(self.factors)} has {count:,} empty "
            f"{'cell' if count == 1 else 'cells'}, as no row has {shown}. The data say nothing "
            "about the effect there, and a term that only such a cell would have is left out."
        )

    def warning(self, factors: Factors) -> str | None:
        """If any of these rows is in an empty cell."""
        codes = np.column_stack([factors.codes(*factor) for factor in self.factors.items()])
        known = np.all([np.isin(x, y) for x, y in zip(codes.T, self._values, strict=True)], axis=0)
        seen = set(map(tuple, self.seen))
        empty = [cell for cell in map(tuple, np.unique(codes[known], axis=0)) if cell not in seen]
        if not empty:
            return None
        shown = self._listing(factors, empty[:_SHOWN], len(empty))
        return (
            f"No training row had {shown}. Predictions for such an empty cell of an interaction "
            "are extrapolated, and their intervals may be far too narrow."
        )

    @property
    def _values(self) -> list[list[float]]:
        return [sorted(set(codes)) for codes in zip(*self.seen, strict=True)]

    def _listing(self, factors: Factors, cells: list[tuple[float, ...]], count: int) -> str:
        def describe(cell: tuple[float, ...]) -> str:
            both = zip(self.factors.items(), cell, strict=True)
            return " with ".join(factors.label(*factor, code) for factor, code in both)

        more = [f"{count - len(cells):,} more"] * (count > len(cells))
        return listing([*map(describe, cells), *more]).replace(" and ", " or ")


def find_empty_cells(terms: list[Term], factors: Factors, weights: np.ndarray) -> list[Cells]:
    @cache
    def is_discrete(name: str, role: str) -> bool:
        codes = factors.codes(name, role)[weights > 0]
        return role in CATEGORICAL or len(np.unique(codes[~np.isnan(codes)])) == 2

    found = {}
    for term in terms:
        if len(term) < 2:
            continue
        discrete = {x: role for x, role in term.items() if is_discrete(x, role)}
        if len(discrete) < 2 or frozenset(discrete) in found:
            continue
        codes = np.column_stack([factors.codes(*factor) for factor in discrete.items()])
        seen = np.unique(codes[(weights > 0) & ~np.isnan(codes).any(1)], axis=0)
        if len(seen) < prod(len(np.unique(column)) for column in seen.T):
            found[frozenset(discrete)] = Cells(discrete, seen.tolist())
    return list(found.values())
