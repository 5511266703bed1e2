"""The smallest groups of correlated terms that hold an effect, by a greedy search of the draws."""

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

    directions = found.sizes.directions(candidates)
    likeness = np.abs(directions.T @ directions).clip(max=1)
    is_alike = likeness >= purity
    bits = found.bits[candidates]
    is_free = np.ones(len(candidates), bool)
    for seed in np.flatnonzero(probabilities[candidates] >= _LEAST_SEED).tolist():
        if not is_free[seed]:
            continue
        grown = []
        if has_own_sd[seed] and seed < _MOST_JOINED_SEEDS:
            allowed = np.flatnonzero(is_free & has_own_sd & is_alike[seed])
            nearest = allowed[np.argsort(-likeness[seed, allowed], kind="stable")][:_MOST_JOINED]
            grown = _join(found, candidates, seed, nearest, is_alike, coverage)
        grown = grown or _grow(found, candidates, bits, seed, is_alike, is_free, coverage)
        if grown:
            members = _trimmed(found, candidates, grown, coverage)
            is_free[members] = False
            numbers = candidates[members].tolist()
            least = float(likeness[np.ix_(members, members)].min())
            sets.append(CredibleSet(numbers, found.set_probability(numbers), least))
    return sets


def _grow(
    found: Exceedance,
    candidates: np.ndarray,
    bits: np.ndarray,
    seed: int,
    is_alike: np.ndarray,
    is_free: np.ndarray,
    coverage: float,
) -> list[int]:
    """Add whichever term covers most further draws. Empty if the coverage is out of reach."""
    members = [seed]
    covered = bits[seed]
    allowed = np.flatnonzero(is_alike[seed] & is_free)
    while not _holds(found, candidates[members], coverage):
        further = bits[allowed] & ~covered
        gains = found.share(further)
        if not gains.any() or found.share(np.bitwise_or.reduce(further) | covered) < coverage:
            return []
        best = allowed[gains.argmax()]
        members.append(best)
        covered = covered | bits[best]
        allowed = allowed[is_alike[best, allowed] & (gains > 0)]
    return members


def _join(
    found: Exceedance,
    candidates: np.ndarray,
    seed: int,
    nearest: np.ndarray,
    is_alike: np.ndarray,
    coverage: float,
) -> list[int]:
    """Add the most correlated term until their joint effect is clear. Empty if it never is."""
    members = [seed]
    for other in nearest.tolist():
        if other != seed and is_alike[other, members].all():
            members.append(other)
            if _holds(found, candidates[members], coverage):
                return members
    return []


def _trimmed(
    found: Exceedance, candidates: np.ndarray, members: list[int], coverage: float
) -> list[int]:
    """Without those that later members have made needless, and the most probable first."""
    kept = sorted(members)
    for member in kept[::-1]:
        others = [x for x in kept if x != member]
        if _holds(found, candidates[others], coverage):
            kept = others
    return kept


def _holds(found: Exceedance, members: np.ndarray, coverage: float) -> bool:
    numbers = members.tolist()
    if len(numbers) < 2:  # those that hold an effect alone have been taken
        return False
    if not found.is_left_to_the_data(numbers) and found.share(found.of_any(numbers)) < coverage:
        return False  # which is quick to tell
    return found.set_probability(numbers) >= coverage
