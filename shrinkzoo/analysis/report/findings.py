"""The plain sentences with which a report opens."""

from collections import defaultdict
from typing import NamedTuple

from shrinkzoo.analysis.assessment import Assessment
from shrinkzoo.errors import listing

_MOST = 12
_CLEAR_GAP = 4.0  # smaller differences in elpd have unreliable standard errors


class Findings(NamedTuple):
    columns: list[str]
    trust: list[str]
    advice: list[tuple[str, str]]  # which fits, and what to do about them


def write_findings(items: list[Assessment]) -> Findings:
    by_advice = defaultdict(list)
    for item in items:
        if advice := _advice(item):
            by_advice[advice].append(item.label)
    grouped = [(listing(labels, _MOST), advice) for advice, labels in by_advice.items()]
    return Findings(_columns(items), [*_trust(items), *_ranking(items)], grouped)


def witnesses(items: list[Assessment]) -> list[Assessment]:
    """The fits that speak for the columns: the ground truths, or else the best there is."""
    references = [item for item in items if item.verdict == "reference"]
    return references or [item for item in items if item.fit.diagnostics.converged] or items


def _columns(items: list[Assessment]) -> list[str]:
    basis, sentences = witnesses(items), []
    labels = [item.label for item in basis]
    if basis[0].verdict != "reference":
        sentences.append("No converged nuts fit backs what follows, so treat it as provisional.")
    where = defaultdict(list)
    for item in basis:
        for name in item.selection.columns:
            where[name].append(item.label)
    always = [name for name, found in where.items() if found == labels]
    source = f"in {listing(labels, 4)}"
    if always:
        verb = (
            "matters: its 90% interval excludes"
            if len(always) == 1
            else ("matter: their 90% intervals exclude")
        )
        sentences.append(f"{listing(always, _MOST)} {verb} zero {source}.")
    else:
        every = "every one of " if len(labels) > 1 else ""
        sentences.append(f"No single column is clearly non-zero in {every}{listing(labels, 4)}.")
    sometimes = [
        f"{name} (only in {listing(found, 3)})" for name, found in where.items() if found != labels
    ]
    if sometimes:
        sentences.append(f"The answer depends on the choice of fit for {listing(sometimes)}.")
    elif always and len(basis) > 1:
        sentences.append("That list is the same in each of these fits.")
    groups = {frozenset(group): (group, item) for item in basis for group in item.selection.groups}
    for group, item in list(groups.values())[:3]:
        sentences.append(
            f"{listing(group)} are so alike that {item.label} finds an effect among them, but "
            "cannot say whose it is."
        )
    others = {name for item in basis for name in item.selection.sizes} - where.keys()
    if others:
        count = "1 column" if len(others) == 1 else f"{len(others):,} columns"
        sentences.append(
            f"For {count} the interval includes zero. That does not show there is no effect: it "
            "may be small, or shared with a correlated column."
        )
    return sentences


def _trust(items: list[Assessment]) -> list[str]:
    def having(verdict: str) -> str:
        return listing((item.label for item in items if item.verdict == verdict), _MOST)

    phrases = {
        "reference": "Trust {}: converged NUTS is the ground truth for its prior.",
        "agrees": "In agreement with the ground truth on every mean and sd: {}.",
        "disagrees": "The ground truth contradicts {}: do not report those coefficients.",
        "unchecked": "There is no converged ground truth to vouch for {}.",
    }
    sentences = [phrase.format(having(key)) for key, phrase in phrases.items() if having(key)]
    if tempered := [item.label for item in items if item.fit._setup.likelihood_weight != 1]:
        sentences.append(
            f"The likelihood is tempered in {listing(tempered)}: intervals are not calibrated."
        )
    return sentences


def _ranking(items: list[Assessment]) -> list[str]:
    ranked = sorted((item.standing, item.label) for item in items if item.standing)
    if len(items) == 1:
        return []
    if len(ranked) < 2:
        return ["Too few fits have a reliable leave-one-out score to say which predicts best."]
    worse = [x for s, x in ranked if -s.elpd_diff > max(_CLEAR_GAP, 2 * s.elpd_diff_se)]
    if not worse:
        labels = listing((label for _, label in ranked), _MOST)
        return [f"By leave-one-out, there is no clear difference in prediction between {labels}."]
    return [
        f"By leave-one-out, {ranked[0][1]} predicts best, and clearly better than {listing(worse)}."
    ]


def _advice(item: Assessment) -> str | None:
    checks, agreement = item.fit.diagnostics, item.agreement
    if not checks.converged:
        return " ".join(["Not converged.", *checks.problems])
    if item.verdict == "unchecked":
        own = "passes" if checks.trusted else "fails"
        return f"The k-hat check {own}. To be sure, add a converged nuts fit with the same prior."
    if agreement is None or agreement.agrees:
        return None
    uses = {
        "point predictions": agreement.same_predictions,
        "choosing columns": agreement.same_columns,
    }
    usable = listing(use for use, holds in uses.items() if holds)
    lead = (
        f"Still usable for {usable}." if usable else "Neither the columns nor the predictions hold."
    )
    return f"{lead} Take everything else from {item.reference}."
