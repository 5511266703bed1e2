"""The smallest groups of correlated terms that hold an effect, by a greedy search of the draws."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.selection.exceedance import Exceedance

COVERAGE = 0.95
PURITY = 0.5
_MOST_CANDIDATES = 3000  # the most probable terms
_MOST_JOINED = 12  # terms with no local scales, in one set
_MOST_JOINED_SEEDS = 100
_LEAST_SEED = 0.005  # the probability from which a term may start a set


class CredibleSet(NamedTuple):
    members: list[int]  # the numbers of its terms, the most probable first
    probability: float
    purity: float


def find_sets(found: Exceedance, coverage: float, purity: float) -> list[CredibleSet]:
    """No term is in two. They come in the order of their most probable members."""
    probabilities = found.probabilities
    ranked = np.argsort(-probabilities, kind="stable")
    sure = ranked[probabilities[ranked] >= coverage]
    sets = [CredibleSet([int(number)], float(probabilities[number]), 1.0) for number in sure]
    candidates = ranked[len(sure) : np.count_nonzero(probabilities)][:_MOST_CANDIDATES]
    has_own_sd = found.multiples[candidates] > 0
    if probabilities[candidates].sum() < coverage and not has_own_sd.any():
        return sets
    return sets + list(_Search(found, candidates, coverage, purity).sets())


class _Search:
    """Terms go by their ranks among the candidates, of which the most probable is first."""

    def __init__(
        self, found: Exceedance, candidates: np.ndarray, coverage: float, purity: float
    ) -> None:
        self.found = found
        self.candidates = candidates
        self.coverage = coverage
        directions = found.sizes.directions(candidates)
        self.likeness = np.abs(directions.T @ directions).clip(max=1)
        self.is_alike = self.likeness >= purity
        self.bits = found.bits[candidates]
        self.has_own_sd = found.multiples[candidates] > 0
        self.is_free = np.ones(len(candidates), bool)

    def sets(self) -> Iterator[CredibleSet]:
        for seed in np.flatnonzero(self.found.share(self.bits) >= _LEAST_SEED).tolist():
            grown = self.is_free[seed] and (self._join(seed) or self._grow(seed))
            if grown:
                members = self._trimmed(grown)
                self.is_free[members] = False
                numbers = self.candidates[members].tolist()
                purity = float(self.likeness[np.ix_(members, members)].min())
                yield CredibleSet(numbers, self.found.set_probability(numbers), purity)

    def _grow(self, seed: int) -> list[int]:
        """Add whichever term covers most further draws. Empty if the coverage is out of reach."""
        members = [seed]
        covered = self.bits[seed]
        allowed = np.flatnonzero(self.is_alike[seed] & self.is_free)
        while not self._holds(members):
            further = self.bits[allowed] & ~covered
            gains = self.found.share(further)
            within_reach = self.found.share(np.bitwise_or.reduce(further) | covered)
            if not gains.any() or within_reach < self.coverage:
                return []
            best = allowed[gains.argmax()]
            members.append(best)
            covered = covered | self.bits[best]
            allowed = allowed[self.is_alike[best, allowed] & (gains > 0)]
        return members

    def _join(self, seed: int) -> list[int]:
        """Of terms with no local scale, add the most correlated until their joint effect is clear.

        Empty if it never is.
        """
        if not self.has_own_sd[seed] or seed >= _MOST_JOINED_SEEDS:
            return []
        allowed = np.flatnonzero(self.is_free & self.has_own_sd & self.is_alike[seed])
        nearest = allowed[np.argsort(-self.likeness[seed, allowed], kind="stable")]
        members = [seed]
        for other in nearest[:_MOST_JOINED].tolist():
            if other != seed and self.is_alike[other, members].all():
                members.append(other)
                if self._holds(members):
                    return members
        return []

    def _trimmed(self, members: list[int]) -> list[int]:
        """Without those that later members have made needless, and the most probable first."""
        kept = sorted(members)
        for member in kept[::-1]:
            others = [x for x in kept if x != member]
            if self._holds(others):
                kept = others
        return kept

    def _holds(self, members: list[int]) -> bool:
        if len(members) < 2:  # those that hold an effect alone have been taken
            return False
        found = self.found
        numbers = self.candidates[members].tolist()
        is_short = found.share(found.of_any(numbers)) < self.coverage  # which is quick to tell
        if is_short and not found.is_left_to_the_data(numbers):
            return False
        return found.set_probability(numbers) >= self.coverage
