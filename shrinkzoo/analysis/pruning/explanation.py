"""How the terms that pruning keeps relate to those that the whole posterior selects."""

from shrinkzoo.analysis.diagnostics import diagnose
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection.tables import discoveries
from shrinkzoo.analysis.selection.terms import named_terms
from shrinkzoo.analysis.units import pooled
from shrinkzoo.errors import listing

_MOST_SETS = 5


def explain_choice(before: FitResult, after: FitResult) -> list[str]:
    """Nothing where they are the same, or where the posterior cannot be trusted to select."""
    if not diagnose(before).trusted:
        return []
    found = discoveries(before)
    terms = named_terms(before)
    weights = pooled(after.draws, "weight")
    is_left = weights.any(0).reshape(weights.shape[1], -1).any(1)
    kept = {number for number, term in enumerate(terms) if is_left[term.places].any()}
    selected = set(found.selected().nonzero()[0].tolist())

    def names(numbers: set[int] | list[int]) -> str:
        return listing(repr(found.names[number]) for number in numbers)

    notices: list[str] = []
    lost = selected - kept
    for number, (members, probability, _) in enumerate(found.sets, start=1):
        stand_ins = [member for member in members if member in kept]
        if stand_ins:
            lost -= set(members)
        if len(members) > 1 and stand_ins and len(notices) < _MOST_SETS:
            notices.append(
                f"Kept {names(stand_ins)} for credible set {number}. With probability "
                f"{probability:.2f} one of {names(members)} has an effect, but the data cannot "
                "say which."
            )
        elif len(members) > 1 and not stand_ins:
            lost.add(members[0])
    if lost:
        notices.append(
            f"Dropped {names(sorted(lost))}, where selection() or credible_sets() finds an "
            "effect. This pruning is for prediction, and is no evidence against one."
        )
    backed = selected.union(*(x.members for x in found.sets))
    unbacked = [x for x in sorted(kept - backed) if not found.is_unshrunk[x]]
    if unbacked:
        notices.append(
            f"Kept {names(unbacked)} for prediction, though selection() finds no clear effect "
            "there."
        )
    return notices
